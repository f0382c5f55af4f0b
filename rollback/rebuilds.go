package rollback

import (
	"context"
	"slices"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// A recovery across a rebuild copies no rows. It gives the name back to the table that had it, and drops the newer one.

const replaceNewerHint = "Send replace_newer (--replace-newer, or REPLACE NEWER in SQL) to drop the newer one in " +
	"the same commit. Undo reverses that."

// takeNames is reserveNames for a rollback. With replace_newer it first drops what has a name that the plan needs.
func (p *plan) takeNames(ctx context.Context) error {
	if !p.replaceNewer {
		return p.reserveNames(ctx)
	}
	arrivals, leaving := p.moves()
	for _, s := range arrivals {
		holder := p.tx.Holder(record.Kind(s.Kind), s.Table)
		if holder == nil || holder.Kind == record.KindNamespace || leaving[holder.ID] != nil {
			continue
		}
		drop, err := p.dropNewer(ctx, holder)
		if err != nil {
			return err
		}
		p.steps = slices.DeleteFunc(p.steps, func(other *step) bool {
			return other.Action == actionLeftAlone && other.Table.Equal(holder.Name()) ||
				other.object != nil && other.object.ID == holder.ID
		})
		p.add(drop)
	}
	return p.reserveNames(ctx)
}

// dropNewer drops a table or view whose name goes back to an earlier one.
func (p *plan) dropNewer(ctx context.Context, o *record.Object) (*step, error) {
	if err := auth.Require(ctx, p.w, auth.Recover, o); err != nil {
		return nil, err
	}
	s := p.dropStep(o, record.DropKeep)
	s.warnf("The %s that is %s now is dropped, and keeps its files. Its id is %s.", o.Kind, o.Name(), o.ID)
	return s, p.discardAll(ctx, s)
}

// continuePast keeps a name's past in one piece when a step gives it back to a table that had it before a rebuild.
// leaving is the step of the table that has it now.
func (p *plan) continuePast(ctx context.Context, s, leaving *step) error {
	holder := leaving.object
	tenures, err := p.catalog.Tenures(holder)
	hadName := func(t warehouse.Tenure) bool { return !s.creates && t.Table.ID == s.object.ID }
	if err != nil || !slices.ContainsFunc(tenures, hadName) {
		return err
	}
	s.From = pointOf(holder)
	stage := s.stage
	s.stage = func(tx *warehouse.Tx) error {
		if err := stage(tx); err != nil {
			return err
		}
		return tx.Edit(s.object).Replace(ctx, warehouse.Replacement{
			Table: holder, Version: holder.Version, Dropped: leaving.Action == record.OpDrop, Recovery: true,
		})
	}
	return nil
}

// bringBack plans the rollback of one name to a state of the table that had it before present.
func (p *plan) bringBack(
	ctx context.Context, request Request, present *record.Object, earlier *timeline.Table, target *timeline.State,
) error {
	switch {
	case earlier.Dropped == record.DropRelease:
		return problem.Conflict.Errorf("%s was another table then, which was unregistered, and may belong to another "+
			"catalog now", present.Name()).
			Hintf("If it does not, undrop the id %s with as, and swap the two.", earlier.ID)
	case !p.replaceNewer:
		return problem.Conflict.Errorf("%s has been rebuilt since, and was another table then", present.Name()).
			Hintf("Nothing was changed. " + replaceNewerHint)
	}
	p.target = describeTarget(earlier, target.Snapshot)
	r := request.restoring(earlier, target)
	r.name = present.Name()
	s, err := p.restore(ctx, r)
	if err != nil {
		return err
	}
	p.add(s)
	return p.takeNames(ctx)
}

// errPartOfEarlier refuses where and columns across a rebuild.
func errPartOfEarlier(present, earlier *timeline.Table) error {
	return problem.Conflict.Errorf("%s has been rebuilt since, and rows can't be merged from the table with the id %s",
		present.Name(), earlier.ID).
		Hintf("Roll all of it back with replace_newer. Or clone it at that moment, and copy the rows with an engine.")
}

// checkNotRebuiltBy refuses to revert the run that built a table and put it in another's place. To take out
// that run's rows would leave the name empty, and not as the run found it.
func (p *plan) checkNotRebuiltBy(o *record.Object, span timeline.RunChanges) error {
	tenures, err := p.catalog.Tenures(o)
	if err != nil {
		return err
	}
	if rebuild := tenures[0].Rebuild; rebuild == nil || rebuild.Recovery || span.First.Version > rebuild.Version {
		return nil
	}
	return problem.Conflict.Errorf("the run rebuilt %s, and revert can't merge rows from the table that it replaced",
		o.Name()).
		Hintf("Use rollback with the run_id and before, which brings that table back.")
}

// undoRebuild plans the undo of a rename that was a rebuild: the new table goes, and the old one gets the name.
// It reports false for any other commit.
func (p *plan) undoRebuild(ctx context.Context, v *record.Version) (bool, error) {
	if v.Summary.Operation != record.OpRename || v.Summary.Parameters[record.Replaces] == "" {
		return false, nil
	}
	o, replaced := p.catalog.Object(v.ID), p.catalog.Object(v.Summary.Parameters[record.Replaces])
	// A table that has taken another's name since, as in a swap by three renames, is in use there.
	if replaced == nil || p.catalog.BackupOf(replaced) == nil || replaced.Dropped == record.DropRelease {
		return false, nil
	}
	drop, err := p.dropNewer(ctx, o)
	if err != nil {
		return true, err
	}
	if err := p.checkLatest(ctx, o, v); err != nil {
		return true, err
	}
	if err := auth.Require(ctx, p.w, auth.Recover, replaced); err != nil {
		return true, err
	}
	s, err := p.restoreAsItIs(ctx, replaced, o.Name())
	if err == nil {
		p.add(s, drop)
	}
	return true, err
}

// withReplacedInRun adds to a run's objects the earlier tables of their names that the run changed. Those are under
// a backup's name by now, so no scope finds them.
func (p *plan) withReplacedInRun(ctx context.Context, objects []*record.Object) ([]*record.Object, error) {
	run := p.selector.RunID
	// This is empty for a run that is not on record, and then only history tells.
	written := p.catalog.WrittenBy(run)
	listed := map[string]bool{}
	for _, o := range objects {
		listed[o.ID] = true
	}
	earlier := make([][]*record.Object, len(objects))
	err := parallel.Each(ctx, len(objects), parallel.Width, func(ctx context.Context, i int) error {
		tenures, err := p.catalog.Tenures(objects[i])
		if err != nil {
			return err
		}
		for _, tenure := range tenures[1:min(len(tenures), timeline.MaxTenuresSearched)] {
			o := tenure.Table
			if listed[o.ID] || len(written) > 0 && !slices.Contains(written, o) {
				continue
			}
			span, err := timeline.ChangesOfRun(ctx, p.w, p.catalog, o, run, metadata.MainBranch)
			if err != nil {
				return err
			}
			if span.First != nil {
				earlier[i] = append(earlier[i], o)
			}
		}
		return nil
	})
	for _, o := range slices.Concat(earlier...) {
		if !listed[o.ID] {
			listed[o.ID] = true
			objects = append(objects, o)
		}
	}
	return objects, err
}

// lastGoodBefore returns the member for the newest earlier table of a name that has a good version, or nil.
func (p *plan) lastGoodBefore(ctx context.Context, o *record.Object, moment timeline.Moment) (*member, error) {
	tenures, err := p.catalog.Tenures(o)
	if err != nil {
		return nil, err
	}
	for _, tenure := range tenures[1:min(len(tenures), timeline.MaxTenuresSearched)] {
		earlier := tenure.Table
		if tenure.RolledBack || earlier.Dropped == record.DropErased || !auth.Sees(ctx, p.w, earlier) {
			continue
		}
		n, err := moment.VersionOf(ctx, p.w, p.catalog, earlier)
		if err != nil {
			return nil, err
		}
		if n >= 0 {
			then := earlier.Record
			then.Version = n
			then.Parts = o.Parts
			return &member{Object: earlier, then: &then, was: true}, nil
		}
	}
	return nil, nil
}
