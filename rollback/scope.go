package rollback

import (
	"context"
	"fmt"
	"slices"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

func (s Scope) check() error {
	given := 0
	for _, parts := range []int{len(s.Table), len(s.Tables), len(s.Namespace)} {
		given += min(parts, 1)
	}
	if given != 1 {
		return problem.BadRequest.Errorf("the request must name exactly one of table, tables and namespace").
			Hintf(`For one table, send "table": "sales.orders".`)
	}
	if len(s.Namespace) > 0 {
		return s.Namespace.CheckNamespace()
	}
	if err := warehouse.CheckCommitSize(len(s.Tables)); err != nil {
		return err
	}
	for _, name := range s.names() {
		if err := name.CheckTable(); err != nil {
			return err
		}
	}
	return nil
}

func (s Scope) empty() bool { return len(s.Table)+len(s.Tables)+len(s.Namespace) == 0 }

func (s Scope) names() []ident.Name {
	if len(s.Table) > 0 {
		return []ident.Name{s.Table}
	}
	return s.Tables
}

// matcher returns a test of whether the scope covers an object under a name. A namespace covers those below it.
func (s Scope) matcher() func(*record.Record) bool {
	named := map[string]bool{}
	for _, name := range s.names() {
		named[name.String()] = true
	}
	return func(r *record.Record) bool {
		switch {
		case len(s.Namespace) == 0:
			return r.Kind != record.KindNamespace && named[r.Name().String()]
		case r.Kind == record.KindNamespace:
			return r.Name().Within(s.Namespace)
		}
		return r.Name().Parent().Within(s.Namespace)
	}
}

// live returns the tables and views that are in scope now, and with a namespace, it and those below it.
func (s Scope) live(catalog *warehouse.State) ([]*record.Object, error) {
	if len(s.Namespace) > 0 {
		root := catalog.Find(record.KindNamespace, s.Namespace)
		if root == nil {
			return nil, timeline.Missing(catalog, record.KindNamespace, s.Namespace)
		}
		objects := []*record.Object{root}
		for i := 0; i < len(objects); i++ {
			if objects[i].Kind == record.KindNamespace {
				objects = slices.AppendSeq(objects, catalog.Contents(objects[i].Name()))
			}
		}
		return objects, nil
	}
	var objects []*record.Object
	seen := map[string]bool{}
	for _, name := range s.names() {
		o, err := timeline.Find(catalog, name)
		if err != nil {
			return nil, err
		}
		if !seen[o.ID] {
			objects, seen[o.ID] = append(objects, o), true
		}
	}
	return objects, nil
}

// liveTables is live without the namespaces.
func (s Scope) liveTables(catalog *warehouse.State) ([]*record.Object, error) {
	objects, err := s.live(catalog)
	return slices.DeleteFunc(objects, func(o *record.Object) bool { return o.Kind == record.KindNamespace }), err
}

// findExpected returns the table or view with a name, if it is where the caller last saw it.
func (p *plan) findExpected(name ident.Name, expected Expectation) (*record.Object, error) {
	o, err := timeline.Find(p.catalog, name)
	if err != nil {
		return nil, err
	}
	return o, expected.check(o, (*timeline.ID)(o.Head.SnapshotID))
}

// loadExpected loads the table or view with a name, if its branch is where the caller last saw it.
func (p *plan) loadExpected(
	ctx context.Context, name ident.Name, branch string, expected Expectation,
) (*timeline.Table, error) {
	o, err := timeline.Find(p.catalog, name)
	if err != nil {
		return nil, err
	}
	table, err := p.load(ctx, o)
	if err != nil {
		return nil, err
	}
	return table, expected.check(o, table.Present(branch).Point.SnapshotID)
}

func (e Expectation) given() bool { return e.ExpectSnapshotID != nil || e.ExpectVersion != nil }

// check refuses a table that is not where the caller last saw it. head is the branch's, or nil.
func (e Expectation) check(o *record.Object, head *timeline.ID) error {
	const noData = timeline.ID(-1)
	at := noData
	if head != nil {
		at = *head
	}
	var moved string
	switch {
	case e.ExpectVersion != nil && *e.ExpectVersion != o.Version:
		moved = fmt.Sprintf("version %d, not %d", o.Version, *e.ExpectVersion)
	case e.ExpectSnapshotID != nil && *e.ExpectSnapshotID != at:
		moved = fmt.Sprintf("snapshot %d, not %d", at, *e.ExpectSnapshotID)
	default:
		return nil
	}
	return problem.Conflict.Errorf("%s has moved: it is at %s", o.Name(), moved).
		Hintf("Nothing was changed. Look at its history, then send the request again with what you expect now.")
}

var errExpectationOfSeveral = problem.BadRequest.Errorf("expect_snapshot_id and expect_version go only with one table").
	Hintf("For several, do a dry run and send its plan_id as expect_plan.")
