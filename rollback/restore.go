package rollback

import (
	"context"
	"slices"
	"strconv"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// restoration says how to put one table or view back. Rollback, undo and undrop each make one.
type restoration struct {
	table  *timeline.Table
	target *timeline.State
	// name is the one to have afterwards. A dropped table comes back under it.
	name   ident.Name
	branch string
	mode   Mode

	layout, properties, verifyAll bool
	// rewind has the ids of the streaming writers whose markers go back with the rows.
	rewind []string
	// also are further updates for the same commit.
	also []metadata.Update
}

// restoreStep is a restoration being planned.
type restoreStep struct {
	*step
	restoration
	p       *plan
	present *timeline.State

	updates []metadata.Update
	// withLayout is the table with the layout that it has afterwards.
	withLayout *metadata.Table
	// changesLayout and movesRows say which kinds of earlier change the step takes out.
	changesLayout, movesRows bool
	// lastKeptVersion is the newest version whose change the target holds whole, if that is known.
	lastKeptVersion *int64
	rows            rowChange
	pending         *pendingSnapshot
}

func (p *plan) restore(ctx context.Context, r restoration) (s *step, err error) {
	err = r.table.WithItsSpecs(ctx, r.target, func() (err error) {
		s, err = p.planRestore(ctx, r)
		return err
	})
	return s, err
}

// restoreAsItIs plans to give a table or view a name, with the rows that it has. A dropped one comes back.
func (p *plan) restoreAsItIs(ctx context.Context, o *record.Object, name ident.Name) (*step, error) {
	table, err := p.load(ctx, o)
	if err != nil {
		return nil, err
	}
	return p.restore(ctx, restoration{
		table: table, target: table.Present(metadata.MainBranch), name: name, branch: metadata.MainBranch,
		mode: Pointer,
	})
}

func (p *plan) planRestore(ctx context.Context, r restoration) (*step, error) {
	table := r.table
	s := &restoreStep{step: newStep(table.Object, p.action), restoration: r, p: p, present: table.Present(r.branch)}
	s.Table = r.name
	s.From = &s.present.Point
	s.To = &r.target.Point
	s.CurrentSnapshotID = s.present.Point.SnapshotID
	s.warnings = slices.Clone(r.target.Warnings)

	var err error
	if table.Current.View != nil {
		err = s.planView()
	} else {
		if table.Expired(r.target) && r.mode != Overwrite {
			s.mode = Overwrite
			s.warnf("%s goes back in overwrite mode: its snapshot has been expired, "+
				"so its files may be deleted at any moment, and are copied.", s.Table)
		}
		if err := s.avoidErased(ctx); err != nil {
			return nil, err
		}
		s.Mode, s.Branch = s.mode, r.branch
		if err = s.planLayout(); err == nil {
			err = s.planRows(ctx)
		}
	}
	if err != nil {
		return nil, naming(table.Name(), table.ExplainOverwrite(ctx, r.target, r.branch, err))
	}
	if s.lastKeptVersion, err = table.LastWholeIn(ctx, r.target, r.branch); err != nil {
		return nil, err
	}
	if err := s.findDiscards(ctx); err != nil {
		return nil, err
	}
	s.planProperties()
	s.updates = append(s.updates, r.also...)

	renames := !r.name.Equal(table.Name())
	if renames {
		s.Source = table.Name()
	}
	switch {
	case !table.Live():
		s.Action = record.OpUndrop
		if err := s.checkUndrop(ctx); err != nil {
			return nil, err
		}
	case len(s.updates) > 0 || s.pending != nil:
	case renames:
		s.Action = record.OpRename
	default:
		s.Action = actionUnchanged
		return s.step, nil
	}
	s.stage = s.stageRestore
	if !table.Live() {
		s.cancelTTL()
	}
	return s.step, nil
}

// avoidErased turns to overwrite mode, which can leave rows out, if the target's files hold erased ones.
func (s *restoreStep) avoidErased(ctx context.Context) error {
	holds, err := s.table.HoldsErased(ctx, s.target)
	if holds && s.mode != Overwrite {
		s.mode = Overwrite
		s.warnf("%s goes back in overwrite mode: the files of that state hold erased rows, "+
			"so they are written again without them.", s.Table)
	}
	return err
}

func (s *restoreStep) planView() (err error) {
	if s.branch != metadata.MainBranch {
		return problem.BadRequest.Errorf("%s is a view, which has no branches", s.table.Name()).
			Hintf("Leave out branch.")
	}
	s.updates, err = s.table.Current.View.RestoreLayout(s.target.Definition.Layout, s.p.tx.NowMs())
	s.changesLayout = len(s.updates) > 0
	return err
}

func (s *restoreStep) stageRestore(tx *warehouse.Tx) error {
	edit := tx.Edit(s.table.Object)
	edit.Move(s.name)
	updates := s.updates
	if s.pending != nil {
		updates = append(slices.Clip(updates), s.pending.stage(edit, s.table.Current.Table, s.branch)...)
	}
	if s.AbandonedTag != "" {
		edit.SetHold(s.AbandonedTag, s.p.tx.HoldForWindow(s.table.Object))
	}
	edit.Describe(s.describe)
	if len(updates) == 0 {
		return nil
	}
	_, err := edit.Apply(s.table.Current, updates...)
	return err
}

func (s *restoreStep) describe(summary *record.Summary) {
	if s.p.action == record.OpUndo || s.Action != record.OpUndrop {
		summary.Operation = s.p.action
	}
	if !s.movesRows && !s.changesLayout && len(s.Changes.Properties) == 0 {
		return
	}
	summary.Set("mode", string(s.Mode))
	if s.pending != nil {
		summary.QueryID = "" // A Flink marker would pass for the job's own commit.
	}
	var rewound []string
	for _, w := range s.namedWriters {
		rewound = append(rewound, w.ID)
	}
	summary.Set("rewind_writers", rewound...)
	summary.Recovery = &record.Recovery{Branch: s.branch, Mode: string(s.Mode), Layout: s.changesLayout}
	summary.Recovery.ToSnapshot = (*int64)(s.To.SnapshotID)
	summary.Recovery.ToVersion = s.lastKeptVersion
	summary.RowsAdded, summary.RowsRemoved = s.rows.added, s.rows.removed
	describeTo(summary, s.To)
}

func describeTo(summary *record.Summary, to *timeline.Point) {
	if to.SnapshotID != nil {
		summary.Set("to_snapshot_id", to.SnapshotID.String())
	}
	if to.Version != nil {
		summary.Set("to_version", strconv.FormatInt(*to.Version, 10))
	}
}
