package rollback

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Rollback puts one table, several, or a namespace back as they were, in one commit.
func (s *Service) Rollback(ctx context.Context, request Request) (*Result, error) {
	request.Mode = Mode(strings.ToLower(string(request.Mode)))
	if err := cmp.Or(request.checkPart(), request.InSpark.check(request.narrows())); err != nil {
		return nil, err
	}
	request.Mode = cmp.Or(request.Mode, Pointer)
	request.Branch = cmp.Or(request.Branch, metadata.MainBranch)
	if request.Mode != Pointer && request.Mode != Overwrite {
		return nil, problem.BadRequest.Errorf("there is no mode %.80q", request.Mode).Hintf("Use pointer or overwrite.")
	}
	// A run knows its own tables.
	if request.RunID == "" || !request.empty() {
		if err := request.Scope.check(); err != nil {
			return nil, err
		}
	}
	change := action.NewChange(record.OpRollback, request)
	markersSeen := map[[2]string]string{}
	return s.run(ctx, record.OpRollback, change, func(ctx context.Context, p *plan) error {
		p.includeExpired = request.IncludeExpired
		p.inSpark = request.InSpark
		p.replaceNewer = request.ReplaceNewer
		moment, err := timeline.Parse(request.Selector, p.now, false)
		p.selector = moment.Selector
		switch {
		case err != nil:
			return err
		case request.narrows():
			return p.rollBackOne(ctx, request, moment)
		case len(request.Table) > 0, len(request.Tables) == 1 && (moment.OfOneTable() || request.given()):
			err = p.rollBackOne(ctx, request, moment)
		case request.given():
			return errExpectationOfSeveral
		case moment.RunID != "":
			err = p.rollBackRun(ctx, request, moment)
		default:
			err = p.rollBackSeveral(ctx, request, moment)
		}
		if err != nil {
			return err
		}
		if err := p.followDownstream(ctx, request); err != nil {
			return err
		}
		return p.checkRewinds(request.RewindWriters, markersSeen)
	})
}

func (p *plan) rollBackOne(ctx context.Context, request Request, moment timeline.Moment) error {
	table, err := p.loadExpected(ctx, request.names()[0], request.Branch, request.Expectation)
	if err != nil {
		return err
	}
	if request.narrows() {
		return p.rollBackPart(ctx, request, moment, table)
	}
	o := table.Object
	owner, target, err := p.resolveName(ctx, table, moment, request.Branch)
	switch {
	case err != nil || owner == table:
	case moment.RunID != "" && moment.Before:
		return p.rollBackRun(ctx, request, moment)
	default:
		return p.bringBack(ctx, request, o, owner, target)
	}
	unresolved := err
	var span timeline.RunChanges
	if moment.RunID != "" && moment.Before {
		span, err = timeline.ChangesOfRun(ctx, p.w, p.catalog, o, moment.RunID, request.Branch)
		if err = cmp.Or(err, checkOnlyRun(o, span)); err != nil {
			return err
		}
	}
	if unresolved != nil {
		return unresolved
	}
	p.target = describeTarget(table, target.Snapshot)
	s, err := p.restore(ctx, request.restoring(table, target))
	if err != nil {
		return err
	}
	p.add(s)
	if span.First == nil {
		return nil
	}
	return p.reportStays(ctx, s, span)
}

func describeTarget(table *timeline.Table, snapshot *metadata.Snapshot) string {
	if snapshot == nil {
		return fmt.Sprintf("the %s with the id %s", table.Kind, table.ID)
	}
	return fmt.Sprintf("snapshot %d of the table with the id %s", snapshot.ID, table.ID)
}

// resolveName returns the state that a moment selects in the past of a table's name, and the table that it is of.
func (p *plan) resolveName(
	ctx context.Context, table *timeline.Table, moment timeline.Moment, branch string,
) (*timeline.Table, *timeline.State, error) {
	other, err := p.otherHolder(ctx, table, moment)
	switch {
	case err != nil:
		return nil, nil, err
	case other == nil:
		return table.ResolveName(ctx, p.catalog, moment, branch, p.load)
	}
	earlier, err := p.load(ctx, other.Object)
	if err != nil {
		return nil, nil, err
	}
	state, err := other.state(ctx, earlier, moment, branch)
	return earlier, state, err
}

// otherHolder returns what had a table's name at a time, and lost it in some other way than a rebuild, such as a swap.
// Without replace_newer it refuses such a time. The name's readers never saw this table's rows of that time,
// which may be those of a half-built staging table.
func (p *plan) otherHolder(ctx context.Context, o *timeline.Table, moment timeline.Moment) (*member, error) {
	if !moment.IsTime() || len(o.StampedAt(moment)) > 0 {
		return nil, nil
	}
	cut, err := moment.Cut(ctx, p.w, p.catalog, nil)
	if err != nil || o.MovedMs <= cut.TimeMs {
		return nil, err
	}
	members, err := p.members(ctx, Scope{Table: o.Name()}.matcher(), cut.TimeMs, "")
	if err != nil {
		return nil, err
	}
	tenures, err := p.catalog.Tenures(o.Object)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(members, func(m *member) bool {
		return m.was && !slices.ContainsFunc(tenures, func(t warehouse.Tenure) bool { return t.Table.ID == m.ID })
	})
	if at < 0 {
		return nil, nil
	}
	other := members[at]
	if p.replaceNewer {
		return other, nil
	}
	refusal := problem.Conflict
	if !slices.ContainsFunc(members, func(m *member) bool { return m.ID == o.ID && m.then != nil }) {
		refusal = problem.NoSuchMoment
	}
	if !other.Live() {
		return nil, refusal.Errorf("at %s, %s was another table, which has since been dropped",
			timeline.InstantOf(cut.TimeMs), o.Name()).
			Hintf("%s To keep both, undrop the id %s with as. To roll this one back instead, select by version.",
				replaceNewerHint, other.ID)
	}
	return nil, refusal.Errorf("at %s, %s was another table, now called %s", timeline.InstantOf(cut.TimeMs), o.Name(),
		other.Name()).
		Hintf("To put that one back under the name, swap the two, give the name in tables instead of table, or send " +
			"replace_newer to drop this one. To roll this one back instead, select by version.")
}

// restoring is what the request asks for one table.
func (r Request) restoring(table *timeline.Table, target *timeline.State) restoration {
	return restoration{
		table: table, target: target, name: table.Name(), branch: r.Branch, mode: r.Mode,
		layout: !r.KeepSchema, properties: r.RestoreProperties, verifyAll: r.VerifyAll, rewind: r.RewindWriters,
	}
}
