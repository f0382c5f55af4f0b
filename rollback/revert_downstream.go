package rollback

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// revertDownstream lists the tables that were built from what a revert takes out. If asked, it takes out of each
// the writes that carried the bad rows there.
func (p *plan) revertDownstream(ctx context.Context, request RevertRequest) error {
	if request.Branch != metadata.MainBranch {
		return nil
	}
	tables, err := p.traceBadRows(ctx)
	if err != nil && !request.Downstream {
		p.warnf("The tables downstream could not be listed: %v.", err)
		return nil
	} else if err != nil {
		return err
	}
	seen := func(t *reached) bool { return auth.Sees(ctx, p.w, t.object) && auth.Sees(ctx, p.w, t.input) }
	if request.Downstream && len(tables) > 0 {
		if slices.ContainsFunc(tables, func(t *reached) bool { return !seen(t) }) {
			return errHiddenDownstream
		}
		if err := p.addEach(ctx, len(tables),
			func(ctx context.Context, i int) (*step, error) { return p.revertReached(ctx, tables[i]) }); err != nil {
			return err
		}
	}
	passOnRebuilds(tables)
	for _, t := range tables {
		if !seen(t) {
			continue
		}
		p.downstream = append(p.downstream, Downstream{
			Table: t.object.Name(), Input: t.input.Name(), FirstVersion: t.firstBad(), Included: t.included,
			Rebuild: t.rebuild,
		})
		if t.rebuild != "" {
			p.warnf("%s must be rebuilt: %s.", t.object.Name(), t.rebuild)
		}
	}
	return nil
}

// revertReached plans the revert of a table's bad writes. One that can't be done leaves the table to be rebuilt,
// and holds up no other.
func (p *plan) revertReached(ctx context.Context, t *reached) (*step, error) {
	if err := auth.Require(ctx, p.w, auth.Recover, t.object); err != nil {
		return nil, err
	}
	if t.stuck {
		return leftAlone(t.object, "no write of it can be taken out for the bad rows"), nil
	}
	var numbers []string
	for _, version := range slices.Sorted(maps.Keys(t.bad)) {
		numbers = append(numbers, strconv.FormatInt(version, 10))
	}
	subject := "version " + strings.Join(numbers, ", ")
	// After a race, other writes may be the bad ones.
	if earlier := p.merges.swap(t.object.ID, nil); earlier != nil && earlier.subject == subject {
		p.merges.swap(t.object.ID, earlier)
	} else if earlier != nil {
		p.merges.discard(earlier.rows)
	}
	s, err := p.tryRevert(ctx, t.object, func(r *reversal) error {
		r.subject = subject
		return r.take(ctx, t.firstBad(), func(v *record.Version) bool { return t.bad[v.Version] })
	})
	switch {
	case err == nil:
		t.included = true
		if t.rebuild == "" && t.kept > 0 {
			s.warnf("%s keeps %s since the bad change. Rebuild it if its job reads all of its input each time.",
				s.Table, plural(t.kept, "other write", "other writes"))
		}
		return s, nil
	case !problem.IsRefusal(err):
		return nil, err
	case problem.From(err).Conflicts != nil:
		t.rebuild = "later writes changed the rows that were built from the bad ones"
	default:
		t.rebuild = "its bad writes can't be taken out here"
	}
	return leftAlone(t.object, fmt.Sprintf("revert its version %d by itself to see why", t.firstBad())), nil
}

// tryRevert plans a revert on main that is part of a larger recovery, which may go on if this is refused.
func (p *plan) tryRevert(ctx context.Context, o *record.Object, choose func(*reversal) error) (*step, error) {
	table, err := p.load(ctx, o)
	if err != nil {
		return nil, err
	}
	s, _, err := p.merge(ctx, table, metadata.MainBranch, func(m *merge) error {
		r := p.newReversal(m, table, RevertRequest{})
		if err := choose(r); err != nil {
			return err
		}
		return r.start(ctx)
	})
	if err != nil {
		// The next attempt must not carry on with a merge that was refused.
		if refused := p.merges.swap(o.ID, nil); refused != nil {
			p.merges.discard(refused.rows)
		}
	}
	return s, err
}

// passOnRebuilds marks each table that is built from one which must be rebuilt.
func passOnRebuilds(tables []*reached) {
	for marked := true; marked; {
		marked = false
		for _, t := range tables {
			if t.rebuild == "" && slices.ContainsFunc(t.sources, func(s *reached) bool { return s.rebuild != "" }) {
				t.rebuild = "it is built from a table that must be rebuilt first"
				marked = true
			}
		}
	}
}
