package rollback

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/rowmerge"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

// OnConflict says what a revert does with a row that a later write changed too.
type OnConflict string

const (
	// Refuse changes nothing, and returns an error with the Conflicts. It is the default.
	Refuse OnConflict = "refuse"
	// KeepLater leaves what the later write did.
	KeepLater OnConflict = "keep_later"
	// Restore puts back what was there before the change.
	Restore OnConflict = "restore"
)

// Part narrows a recovery to some rows or columns, and says how to tell rows apart.
type Part struct {
	Key     []string `json:"key,omitempty" help:"The columns that identify a row (default: the table's identifier fields)"`
	Where   string   `json:"where,omitempty" help:"Only the rows that match, such as region = 'eu'"`
	Columns []string `json:"columns,omitempty" help:"Only these columns, which takes a key"`
}

func (p Part) narrows() bool { return p.Where != "" || len(p.Columns) > 0 }

// RevertRequest asks to take out one change, or one pipeline run, and keep the later ones.
type RevertRequest struct {
	Table snapshots.Name `json:"table,omitempty" names:"table" arg:"TABLE" help:"The table, such as sales.orders"`
	snapshots.Selector
	Branch string `json:"branch,omitempty" help:"The branch (default main)"`
	Expectation
	Options

	Tables    []snapshots.Name `json:"tables,omitempty" names:"table" help:"With run_id: only these of the run's tables"`
	Namespace snapshots.Name   `json:"namespace,omitempty" names:"namespace" help:"With run_id: only the run's tables in this namespace"`
	Part
	OnConflict     OnConflict `json:"on_conflict,omitempty" enum:"refuse,keep_later,restore" help:"Where a later write changed the same cell: refuse (the default), keep_later or restore"`
	IncludeExpired bool       `json:"include_expired,omitempty" help:"Also read expired snapshots that are past the window, if their files remain"`
	InSpark
	Downstream bool `json:"downstream,omitempty" help:"Also take out of other tables the writes that were built from this change"`
}

func (r RevertRequest) scope() Scope { return Scope{r.Table, r.Tables, r.Namespace} }

func (r RevertRequest) check() error {
	switch {
	case r.Before || r.LastGood:
		return problem.BadRequest.Errorf("before and last_good select a state, and revert takes out a change").
			Hintf("Select the bad change itself, by version, commit_id or run_id.")
	case !slices.Contains([]OnConflict{"", Refuse, KeepLater, Restore}, r.OnConflict):
		return problem.BadRequest.Errorf("on_conflict can't be %.80q", r.OnConflict).
			Hintf("Use refuse, keep_later or restore.")
	case r.Downstream && r.narrows():
		return problem.BadRequest.Errorf("downstream takes out whole writes, so it can't go with where or columns").
			Hintf("Leave it out, and rebuild the tables that the result lists.")
	case len(r.Table) > 0:
	case r.RunID == "":
		return problem.BadRequest.Errorf("the request names no table").
			Hintf(`Send "table": "sales.orders" and the bad version, or a run_id for all that a run wrote.`)
	case r.given():
		return errExpectationOfSeveral
	case r.narrows():
		return errPartOfSeveral
	case r.scope().empty():
		return nil
	}
	return r.scope().check()
}

var errPartOfSeveral = problem.BadRequest.Errorf("where and columns go only with one table").
	Hintf(`Name it, as in "table": "sales.orders".`)

// Revert takes a change out of a table and keeps the later ones, in one commit. Where a later write changed the same
// cells, it refuses with a Conflict error whose Conflicts show the rows, unless OnConflict settles them.
func (s *Service) Revert(ctx context.Context, request RevertRequest) (*Result, error) {
	request.Branch = cmp.Or(request.Branch, metadata.MainBranch)
	if err := cmp.Or(request.check(), request.InSpark.check(true)); err != nil {
		return nil, err
	}
	change := action.NewChange(record.OpRevert, request)
	return s.run(ctx, record.OpRevert, change, func(ctx context.Context, p *plan) error {
		p.includeExpired = request.IncludeExpired
		p.inSpark = request.InSpark
		moment, err := timeline.Parse(request.Selector, p.now, false)
		if err != nil {
			return err
		}
		p.selector = moment.Selector
		if len(request.Table) == 0 {
			err = p.revertRun(ctx, request)
		} else {
			err = p.revertOne(ctx, request, moment)
		}
		if err != nil {
			return err
		}
		return p.revertDownstream(ctx, request)
	})
}

func (p *plan) revertOne(ctx context.Context, request RevertRequest, moment timeline.Moment) error {
	table, err := p.loadExpected(ctx, request.Table, request.Branch, request.Expectation)
	if err != nil {
		return err
	}
	s, m, err := p.merge(ctx, table, request.Branch, func(m *merge) error {
		r := p.newReversal(m, table, request)
		if err := r.choose(ctx, moment); err != nil {
			return err
		}
		return r.start(ctx)
	})
	if err != nil {
		return err
	}
	p.target = m.subject + " of " + describeTarget(table, nil)
	p.reverses = m.reverses
	p.add(s)
	return p.checkAllStaged()
}

// reversal is the revert of one table, while it finds what to take out.
type reversal struct {
	*merge
	p     *plan
	table *timeline.Table

	// changes are oldest first. With none there is nothing to do.
	changes []rowmerge.Change
	// versions are those whose whole change to the branch is among them, oldest first.
	versions []int64
	// next is the version after the last change.
	next int64
	// partReverted says that an earlier revert took out a part of these versions.
	partReverted bool
	// run is the one whose writes are chosen, if any.
	run string
}

func (p *plan) newReversal(m *merge, table *timeline.Table, request RevertRequest) *reversal {
	m.request.Key = request.Key
	m.request.Where = request.Where
	m.request.Columns = request.Columns
	m.request.OnConflict = rowmerge.OnConflict(request.OnConflict)
	m.chosen = map[int64]bool{}
	m.chosenInPart = request.narrows()
	return &reversal{merge: m, p: p, table: table}
}

func (r *reversal) whole() bool { return r.request.Where == "" && len(r.request.Columns) == 0 }

// start plans the merge of the chosen changes.
func (r *reversal) start(ctx context.Context) (err error) {
	if len(r.changes) == 0 {
		return nil
	}
	for _, change := range slices.Backward(r.changes) {
		if err := r.restoreColumns(change); err != nil {
			return err
		}
	}
	r.basis = r.versions
	r.markers = markersBefore(r.table.Known(), r.changes...)
	r.request.InEffect = len(r.versions) > 0
	r.describe = r.describeRevert
	if ids := snapshotsIn(r.changes); ids != "" && r.whole() {
		r.summary = map[string]string{rowmerge.RevertsKey: ids}
	}
	if r.request.OnConflict == rowmerge.Restore {
		r.overwritten = r.p.writesNear(r.request, r.changes, r.next)
	}
	if r.rows, err = rowmerge.Revert(ctx, r.p.w.Files(), r.request, r.changes...); err != nil {
		return err
	}
	r.afterPart = r.partReverted && len(r.blind.listed) == 0
	if err := r.p.chooseWorker(ctx, r.merge, r.table); err != nil {
		return err
	}
	return r.passOverPartsReverted(ctx)
}

// passOverPartsReverted lets a revert follow one that took out a part of the same change. Without a key, the rows
// which that one removed look as if a later write had changed them. If none can have, they are no conflict.
func (r *reversal) passOverPartsReverted(ctx context.Context) (err error) {
	if !r.afterPart {
		return nil
	}
	_, err = r.p.merges.run(ctx, r.rows)
	conflict, refused := errors.AsType[*rowmerge.ConflictError](err)
	if !refused || conflict.Reasons[rowmerge.Gone] < conflict.Count {
		return err
	}
	r.p.merges.discard(r.rows)
	r.goneIsReverted = true
	request := r.request
	request.OnConflict = rowmerge.KeepLater
	r.rows, err = rowmerge.Revert(ctx, r.p.w.Files(), request, r.changes...)
	return err
}

func (r *reversal) describeRevert(summary *record.Summary) {
	last := r.changes[len(r.changes)-1]
	if last.After.Snapshot != nil && snapshotText(last.After.Snapshot) != snapshotText(last.Before.Snapshot) {
		summary.Set("reverted_snapshot_id", snapshotText(last.After.Snapshot))
	}
	summary.Operation = record.OpRevert
	summary.Set("reverted_run_id", r.run)
	var versions []string
	for _, version := range r.versions {
		versions = append(versions, strconv.FormatInt(version, 10))
	}
	if !r.whole() {
		summary.Set(timeline.RevertedPartParameter, versions...)
	} else if len(versions) > 0 {
		summary.Set("reverted_version", versions...)
		summary.Recovery.Reverts = &r.versions[0]
		summary.Recovery.AlsoReverts = r.versions[1:]
	}
}
