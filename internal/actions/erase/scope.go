package erase

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// scope returns the tables that the request names, dropped ones too, with the tables that they replaced and their
// clones. denied counts the further ones on which the caller is no admin.
func (r *run) scope(ctx context.Context, catalog *warehouse.State) (tables []*record.Object, denied int, _ error) {
	named, err := action.FindOrDropped(catalog, r.request.Scope)
	if err != nil {
		return nil, 0, err
	}
	if named.Kind == record.KindView {
		return nil, 0, problem.BadRequest.Errorf("%s is a view, which has no rows of its own", named.Name()).
			Hintf("Erase the rows from the tables that it reads.")
	}
	clones, err := r.clonesOf(ctx, catalog)
	if err != nil {
		return nil, 0, err
	}
	var queue []*record.Object
	for o := range catalog.Objects() {
		if o.Kind == record.KindTable && action.Covers(r.request.Scope, o.Name()) {
			queue = append(queue, o)
		}
	}
	seen := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		o := queue[0]
		if seen[o.ID] || o.Kind != record.KindTable {
			continue
		}
		seen[o.ID] = true
		if auth.Require(ctx, r.w, auth.Admin, o) != nil {
			denied++
			continue
		}
		tables = append(tables, o)
		tenures, err := catalog.Tenures(o)
		if err != nil {
			return nil, 0, err
		}
		for _, tenure := range tenures {
			queue = append(queue, tenure.Table)
		}
		queue = append(queue, clones[o.ID]...)
	}
	slices.SortFunc(tables, func(a, b *record.Object) int {
		return cmp.Or(cmp.Compare(a.Name().Dotted(), b.Name().Dotted()), cmp.Compare(a.ID, b.ID))
	})
	return tables, denied, nil
}

// clonesOf returns the clones of each table by its id, deep and detached ones too.
func (r *run) clonesOf(ctx context.Context, catalog *warehouse.State) (map[string][]*record.Object, error) {
	clones := map[string][]*record.Object{}
	for o := range catalog.Objects() {
		for _, id := range o.Sources {
			clones[id] = append(clones[id], o)
		}
		// Only a clone has a UUID that is made from a name, which spares reading every other table's history.
		if id, err := uuid.Parse(o.UUID); err != nil || id.Version() != 5 || len(o.Sources) > 0 {
			continue
		}
		source, known := r.sources[o.ID]
		if !known {
			first, err := r.w.Version(ctx, o, 0)
			if err != nil {
				return nil, err
			}
			if source, err = r.sourceByName(ctx, catalog, first); err != nil {
				return nil, err
			}
			r.sources[o.ID] = source
		}
		clones[source] = append(clones[source], o)
	}
	return clones, nil
}

// sourceByName finds the table that had a clone's source's name when the clone was made, or returns "".
func (r *run) sourceByName(ctx context.Context, catalog *warehouse.State, first *record.Version) (string, error) {
	name := first.Summary.Parameters["source"]
	if first.Summary.Operation != record.OpClone {
		return "", nil
	}
	if parsed, err := ident.Parse(name); err == nil {
		if o := catalog.Find(record.KindTable, parsed); o != nil && o.MovedMs <= first.TimeMs {
			return o.ID, nil
		}
	}
	for o := range catalog.Objects() {
		if o.Kind != record.KindTable {
			continue
		}
		then := &o.Record
		if o.MovedMs > first.TimeMs {
			var err error
			if then, err = timeline.RecordAsOf(ctx, r.w, o, first.TimeMs); err != nil {
				return "", err
			}
		}
		if then != nil && then.Live() && then.Name().String() == name {
			return o.ID, nil
		}
	}
	return "", nil
}
