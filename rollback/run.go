package rollback

import (
	"context"
	"slices"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// rollBackRun puts each table that a run changed where the run left it, or with before, where the run found it.
func (p *plan) rollBackRun(ctx context.Context, request Request, moment timeline.Moment) error {
	objects, err := p.objectsOfRun(request.Scope)
	if err == nil && moment.Before {
		objects, err = p.withReplacedInRun(ctx, objects)
	}
	if err != nil {
		return err
	}
	if err := p.addEach(ctx, len(objects), func(ctx context.Context, i int) (*step, error) {
		return p.rollBackFlow(ctx, request, moment, objects[i])
	}); err != nil {
		return err
	}
	if len(p.steps) == 0 {
		return errNoCommitOfRun(moment.RunID)
	}
	return p.takeNames(ctx)
}

// objectsOfRun returns the tables and views in scope that the selected run may have changed.
func (p *plan) objectsOfRun(scope Scope) ([]*record.Object, error) {
	objects := p.catalog.WrittenBy(p.selector.RunID)
	if !scope.empty() {
		named, err := scope.liveTables(p.catalog)
		if err != nil {
			return nil, err
		}
		covers := scope.matcher()
		dropped := slices.DeleteFunc(objects, func(o *record.Object) bool { return o.Live() || !covers(&o.Record) })
		objects = slices.Concat(dropped, named)
	}
	return objects, warehouse.CheckCommitSize(len(objects))
}

func errNoCommitOfRun(run string) error {
	return problem.NoSuchMoment.Errorf("no commit in scope was made by the run %.300q", run).
		Hintf("Copy a run_id from runs or from history. For a run that runs does not list, " +
			"name its tables or their namespace.")
}

// rollBackFlow returns nil for an object that the run did not change.
func (p *plan) rollBackFlow(
	ctx context.Context, request Request, moment timeline.Moment, o *record.Object,
) (*step, error) {
	if err := auth.Require(ctx, p.w, auth.Read, o); err != nil {
		return nil, err
	}
	span, err := timeline.ChangesOfRun(ctx, p.w, p.catalog, o, moment.RunID, request.Branch)
	switch {
	case err != nil:
		return nil, err
	case span.First == nil && len(request.Tables) > 0:
		return leftAlone(o, "the run did not change it"), nil
	case span.First == nil:
		return nil, nil
	case moment.Before && !o.Live() && (!span.InEffect || span.First.Version == 0):
		return newStep(o, actionUnchanged), nil
	case moment.Before && !span.InEffect:
		s := newStep(o, actionUnchanged)
		return s, p.reportStays(ctx, s, span)
	case !o.Live() && (!moment.Before || span.Last.Live() || o.Dropped == record.DropRelease):
		s := leftAlone(o, "it is dropped")
		if moment.Before {
			s.Stays = []string{"the dropped " + string(o.Kind)}
		}
		return s, nil
	}
	then := span.Last
	if moment.Before {
		if span.Other != nil && span.Other.Summary.AltersMain() && request.Branch == metadata.MainBranch &&
			o.Live() && o.Kind == record.KindTable {
			return p.revertAroundOthers(ctx, o, span)
		}
		if err := checkOnlyRun(o, span); err != nil {
			return nil, err
		}
		if span.First.Version == 0 {
			s := p.dropStep(o, record.DropKeep)
			return s, p.discardAll(ctx, s)
		}
		if then, err = p.w.Version(ctx, o, span.First.Version-1); err != nil {
			return nil, err
		}
		if !then.Live() {
			return p.dropStep(o, then.Dropped), nil
		}
	}
	table, err := p.load(ctx, o)
	if err != nil {
		return nil, err
	}
	target, err := table.AtVersion(ctx, then.Version, request.Branch, false)
	if err != nil {
		return nil, err
	}
	r := request.restoring(table, target)
	// A name that someone else has given it since stays.
	if span.Last.Name().Equal(o.Name()) {
		r.name = then.Name()
	}
	s, err := p.restore(ctx, r)
	if err != nil || !moment.Before {
		return s, err
	}
	return s, p.reportStays(ctx, s, span)
}

// revertAroundOthers takes a run's rows out of a table that someone else has written since, and keeps their writes.
func (p *plan) revertAroundOthers(ctx context.Context, o *record.Object, span timeline.RunChanges) (*step, error) {
	s, err := p.tryRevert(ctx, o, func(r *reversal) error {
		_, err := r.chooseRun(ctx)
		return err
	})
	if problem.IsRefusal(err) {
		return nil, checkOnlyRun(o, span)
	} else if err != nil {
		return nil, err
	}
	if s.Action == p.action {
		s.Action = record.OpRevert
	}
	s.warnf("%s keeps version %d (%s by %s), which is not part of the run, so the run's writes are reverted.",
		o.Name(), span.Other.Version, span.Other.Summary.Operation, span.Other.User)
	if span.Reshaped {
		s.Stays = append(s.Stays, timeline.StaysLayout)
	}
	if span.First.Version == 0 {
		s.Stays = append(s.Stays, timeline.StaysCreated)
		return s, nil
	}
	found, err := p.w.Version(ctx, o, span.First.Version-1)
	switch {
	case err != nil:
		return nil, err
	case !found.Live():
		s.Stays = append(s.Stays, timeline.StaysCreated)
	case !found.Name().Equal(o.Name()) && span.Last.Name().Equal(o.Name()):
		s.Stays = append(s.Stays, timeline.StaysName)
	}
	return s, nil
}

// checkOnlyRun refuses to undo a run where that would take out someone else's commit with it.
func checkOnlyRun(o *record.Object, span timeline.RunChanges) error {
	if span.Other == nil {
		return nil
	}
	return problem.Conflict.Errorf(
		"undoing the run would also take out version %d of %s (%s by %s), which is not part of it",
		span.Other.Version, o.Name(), span.Other.Summary.Operation, span.Other.User).
		Hintf("To keep that change, use revert with the run_id. To lose it, roll %s back with version %d and before.",
			o.Name(), span.First.Version)
}
