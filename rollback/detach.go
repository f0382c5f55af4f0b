package rollback

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

// DetachRequest asks to make a clone an ordinary table.
type DetachRequest struct {
	Table snapshots.Name `json:"table" names:"table" arg:"TABLE" help:"The clone"`
	Expectation
	Options
}

// Detach gives a clone its own copies of the files that it shares, and frees its source.
// The clone's earlier snapshots go, since expiring them later would delete the source's files.
func (s *Service) Detach(ctx context.Context, request DetachRequest) (*Result, error) {
	change := action.NewChange(record.OpDetach, request)
	return s.run(ctx, record.OpDetach, change, func(ctx context.Context, p *plan) error {
		o, err := p.findExpected(request.Table, request.Expectation)
		if err != nil {
			return err
		}
		if len(o.Sources) == 0 {
			p.add(newStep(o, actionUnchanged))
			return nil
		}
		clone, err := p.load(ctx, o)
		if err != nil {
			return err
		}
		s, err := p.detach(ctx, clone)
		if err != nil {
			return naming(o.Name(), err)
		}
		p.add(s)
		return nil
	})
}

func (p *plan) detach(ctx context.Context, clone *timeline.Table) (*step, error) {
	s, present := newStep(clone.Object, p.action), clone.Present(metadata.MainBranch)
	s.From = &present.Point
	updates, err := p.dropSharedPast(s, clone)
	if err != nil {
		return nil, err
	}
	head, err := clone.Files(present)
	if err != nil {
		return nil, err
	}
	pending := &pendingSnapshot{}
	if head.Snapshot != nil {
		explain := func(ctx context.Context, err error) error { return clone.Explain(ctx, present, err) }
		overwrite, err := tablefiles.PlanCopy(ctx, p.w.Files(), head, head)
		if err == nil {
			err = overwrite.Verify(ctx, false)
		}
		if err != nil {
			return nil, explain(ctx, err)
		}
		s.count(&overwrite.Delta)
		pending = p.copy(s, overwrite, tablefiles.WriteOptions{
			OperationID: warehouse.Digest(clone.ID, clone.CopiedAt, p.action, head.Snapshot.ID),
			SchemaID:    head.Schema.ID,
		}, explain)
	}
	if _, err := p.keepWhole(ctx, s, clone, nil); err != nil {
		return nil, err
	}
	pinned := map[string][]*timeline.Table{}
	for _, id := range clone.Sources {
		if tag := p.catalog.Object(id).HoldFor(clone.ID); tag != "" {
			source, err := p.loadSource(ctx, p.catalog.Object(id))
			if err != nil {
				return nil, err
			}
			pinned[tag] = append(pinned[tag], source)
		}
	}
	s.stage = func(tx *warehouse.Tx) error {
		for tag, sources := range pinned {
			for _, source := range sources {
				if err := p.releaseCloneHold(tx, source, tag); err != nil {
					return err
				}
			}
		}
		edit := tx.Edit(clone.Object)
		edit.SetSources(nil)
		edit.Describe(func(summary *record.Summary) {
			summary.Operation = p.action
			summary.RowsAdded = 0
			summary.RowsRemoved = 0
		})
		// A dry run has no new head. It removes the old one all the same, to meet any refusal of that.
		newHead := []metadata.Update{metadata.RemoveRef(metadata.MainBranch)}
		if !p.options.DryRun {
			newHead = pending.stage(edit, head.Table, metadata.MainBranch)
		}
		_, err := edit.Apply(clone.Current, slices.Concat(newHead, updates)...)
		return err
	}
	s.cancelTTL()
	return s, nil
}

// dropSharedPast returns the updates that leave a clone with no earlier snapshot, and with cleanup on.
// It refuses if someone has asked to keep one of them.
func (p *plan) dropSharedPast(s *step, clone *timeline.Table) ([]metadata.Update, error) {
	table := clone.Current.Table
	for _, dependent := range p.tx.CloneHolds(clone.Object) {
		return nil, problem.Conflict.Errorf("%s has a clone of its own, %s", clone.Name(), dependent.Name()).
			Hintf("Detach or drop that one first.")
	}
	pins, err := p.tx.Pins(clone.ID)
	if err != nil {
		return nil, err
	}
	if len(pins) > 0 {
		return nil, problem.Conflict.Errorf(
			"a detach replaces every snapshot of %s, and these readers have pinned one: %s",
			clone.Name(), strings.Join(slices.Sorted(maps.Keys(pins)), ", ")).
			Hintf("Release those pins first. The readers must then start again from the new snapshot.")
	}
	var updates []metadata.Update
	if !clone.GCLocked {
		updates = append(updates, metadata.RemoveProperties(warehouse.GCProperty))
	}
	for _, name := range slices.Sorted(maps.Keys(table.Refs())) {
		if _, held := clone.Holds[name]; held && strings.HasPrefix(name, record.OwnTagPrefix) {
			updates = append(updates, metadata.RemoveRef(name))
		} else if name != metadata.MainBranch {
			return nil, problem.Conflict.Errorf("the %s %s of %s still needs the files that it shares",
				table.Refs()[name].Type, name, clone.Name()).
				Hintf("Drop that %s first. To keep its rows, make a deep clone of it by ref.", table.Refs()[name].Type)
		}
	}
	var earlier []int64
	for snapshot := range table.Snapshots() {
		earlier = append(earlier, snapshot.ID)
	}
	if len(earlier) > 1 {
		s.warnf("%s keeps its present rows, but its %d earlier snapshots are expired: "+
			"they may share files with its source.", clone.Name(), len(earlier)-1)
	}
	return append(updates, metadata.RemoveSnapshots(earlier...)), nil
}
