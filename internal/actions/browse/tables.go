// Package browse answers what the catalog holds now: which tables there are, and what one looks like.
package browse

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const defaultLimit, maxLimit = 100, 1000

// TablesAction declares the action tables.
func TablesAction(w *warehouse.Warehouse) action.Action {
	return action.Reads("tables", auth.Needs(auth.Read).Filtered(),
		"List or search the tables and views, the clones or the namespaces", action.On(w, tables),
		"--search orders", "--namespace sales --kind clone")
}

// TablesRequest asks for the tables and views that exist, or for the namespaces.
type TablesRequest struct {
	Namespace ident.Name `json:"namespace,omitempty" names:"namespace" help:"Only what is in this namespace, at any depth"`
	Search    string     `json:"search,omitempty" help:"Only full names that hold each of these words, in any case"`
	Kind      string     `json:"kind,omitempty" enum:"table,view,clone,namespace" help:"List only this kind (default: tables and views)"`
	Limit     int        `json:"limit,omitempty" help:"How many to list (default 100, at most 1000)"`
	PageToken string     `json:"page_token,omitempty" help:"The next_page_token of the page before"`
}

// Tables is one page, by name.
type Tables struct {
	Tables []Entry `json:"tables"`
	// Total counts the matches on all pages.
	Total         int    `json:"total"`
	NextPageToken string `json:"next_page_token,omitempty"`
}

// Entry is what the catalog knows of a table, view or namespace without reading a file.
type Entry struct {
	Table   ident.Name       `json:"table"`
	Kind    string           `json:"kind"`
	Version int64            `json:"version"`
	Updated timeline.Instant `json:"updated"`
	// UpdatedBy is only in a listing of clones, since it takes a read of the log.
	UpdatedBy string `json:"updated_by,omitempty"`
	// Rows is nil when the writer recorded no count. RowsExact is false where delete files make it an upper bound.
	Rows      *int64 `json:"rows"`
	RowsExact bool   `json:"rows_exact"`
	// Clone says that it shares another table's files.
	// Source is that table, unless it was dropped or the caller may not read it.
	Clone  bool              `json:"clone"`
	Source ident.Name        `json:"source,omitempty"`
	DropAt *timeline.Instant `json:"drop_at,omitempty"`
}

// tables reads no table's files, and sorts no more than one page.
func tables(ctx context.Context, w *warehouse.Warehouse, request TablesRequest) (*Tables, error) {
	limit, err := action.Limit(request.Limit, defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	after, err := request.after()
	if err != nil {
		return nil, err
	}
	catalog, err := w.Read(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := action.Find(catalog, action.Scope{Namespace: request.Namespace}); err != nil {
		return nil, err
	}

	list := &Tables{Tables: []Entry{}}
	words := strings.Fields(strings.ToLower(request.Search))
	// first has the page in order, and one more if there is a next page.
	var first []*record.Object
	for o := range catalog.Objects() {
		if !request.covers(o) || !holdsAll(o.Name(), words) || !auth.Sees(ctx, w, o) {
			continue
		}
		list.Total++
		if slices.Compare(o.Name(), after) <= 0 || len(first) > limit && byName(o, first[limit]) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(first, o, byName)
		first = slices.Insert(first[:min(len(first), limit)], at, o)
	}
	if len(first) > limit {
		first = first[:limit]
		last, _ := json.Marshal(first[limit-1].Parts) // Text always encodes.
		list.NextPageToken = base64.RawURLEncoding.EncodeToString(last)
	}
	for _, o := range first {
		list.Tables = append(list.Tables, entryOf(ctx, w, catalog, o))
	}
	if request.Kind == "clone" {
		return list, addUpdatedBy(ctx, w, first, list.Tables)
	}
	return list, nil
}

func addUpdatedBy(ctx context.Context, w *warehouse.Warehouse, objects []*record.Object, entries []Entry) error {
	return parallel.Each(ctx, len(objects), parallel.Width, func(ctx context.Context, i int) error {
		latest, err := w.Version(ctx, objects[i], objects[i].Version)
		if err != nil {
			return problem.Unavailable(err)
		}
		entries[i].UpdatedBy = latest.User
		return nil
	})
}

// after is the last name of the page before, so what is created or dropped between pages shifts nothing.
func (r TablesRequest) after() (name []string, _ error) {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(r.PageToken))
	if err != nil || len(data) > 0 && json.Unmarshal(data, &name) != nil {
		return nil, problem.BadRequest.Errorf("the page_token is not one that this listing gave").
			Hintf("Send the next_page_token of the page before, or leave it out.")
	}
	return name, nil
}

func (r TablesRequest) covers(o *record.Object) bool {
	switch {
	case !o.Live() || o.ID == record.RootID || !o.Name().Parent().Within(r.Namespace):
		return false
	case r.Kind == "":
		return o.Kind != record.KindNamespace
	case r.Kind == "clone":
		return len(o.Sources) > 0
	}
	return string(o.Kind) == r.Kind
}

func holdsAll(name ident.Name, words []string) bool {
	if len(words) == 0 {
		return true // A listing of a large catalog should not build every name.
	}
	// A name is listed with quotes where it needs them, and people also type it without.
	text := strings.ToLower(name.Dotted() + " " + name.String())
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func byName(a, b *record.Object) int { return slices.Compare(a.Parts, b.Parts) }

func entryOf(ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, o *record.Object) Entry {
	entry := Entry{
		Table: o.Name(), Kind: string(o.Kind), Version: o.Version, Updated: timeline.InstantOf(o.Updated.TimeMs),
		Rows: o.Head.Rows, RowsExact: !o.Head.HasDeletes, Clone: len(o.Sources) > 0,
	}
	if entry.Clone {
		if source := catalog.Object(o.Sources[0]); source != nil && source.Live() && auth.Sees(ctx, w, source) {
			entry.Source = source.Name()
		}
	}
	if o.DropAtMs != 0 {
		entry.DropAt = new(timeline.InstantOf(o.DropAtMs))
	}
	return entry
}
