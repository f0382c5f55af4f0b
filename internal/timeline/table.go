// Package timeline finds past states of a table: it reads selectors, and resolves them against history.
package timeline

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// RestoresKey, in a snapshot's summary, names the snapshot whose rows it has. Their paths no longer show it.
const RestoresKey = tablefiles.RestoresKey

// Table is a table or view with its current metadata. Its methods find its past states.
type Table struct {
	*record.Object
	Current record.Document

	// IncludeExpired lets a state have an expired snapshot that is past the window.
	IncludeExpired bool
	// NoHints spares the search for the nearest restorable version when an expired snapshot is refused.
	NoHints bool
	// NoListCheck spares the look for an expired snapshot's manifest list, for a caller who reads that list anyway.
	NoListCheck bool

	w    *warehouse.Warehouse
	lost *lostFiles
	// askedAs is the name that a request gave, if that belongs to a newer table now.
	askedAs ident.Name
	// findsLostFiles is set by LoadToRecover.
	findsLostFiles bool
	// recalled is nil until Recall finds a snapshot.
	recalled *metadata.Table
	// mu guards start and inWindow, which are each worked out when first needed.
	mu       sync.Mutex
	start    *windowStart
	inWindow map[int64]bool
}

func newTable(w *warehouse.Warehouse, o *record.Object, current record.Document) *Table {
	t := &Table{Object: o, Current: current, w: w}
	t.lost = newLostFiles(t)
	return t
}

// Load reads the current metadata of a table or view, for a caller who may read it.
func Load(ctx context.Context, w *warehouse.Warehouse, o *record.Object) (*Table, error) {
	t := newTable(w, o, record.Document{})
	err := auth.Require(ctx, w, auth.Read, o)
	if err == nil {
		t.Current, err = w.ReadDocument(ctx, o)
	}
	return t, err
}

// Now is the catalog's time in a state. It is ahead of this machine's clock if another replica's is.
func Now(w *warehouse.Warehouse, state *warehouse.State) time.Time {
	return time.UnixMilli(max(w.Now().UnixMilli(), state.At().TimeMs))
}

// Find returns the live table or view with a name.
func Find(state *warehouse.State, name ident.Name) (*record.Object, error) {
	if err := name.CheckTable(); err != nil {
		return nil, err
	}
	if o := state.Holder(record.KindTable, name); o != nil && o.Name().Equal(name) {
		return o, nil
	}
	return nil, Missing(state, record.KindTable, name)
}

// FindOrDropped is Find, falling back on what was last dropped under that name.
func FindOrDropped(state *warehouse.State, name ident.Name) (*record.Object, error) {
	o, err := Find(state, name)
	if err != nil {
		if dropped := DroppedAs(state, record.KindTable, name); len(dropped) > 0 {
			return dropped[0], nil
		}
	}
	return o, err
}

// DroppedAs returns what was dropped under a name, newest first. KindTable covers views.
func DroppedAs(state *warehouse.State, kind record.Kind, name ident.Name) []*record.Object {
	return state.Dropped(func(o *record.Object) bool { return sharesNames(o, kind) && o.Name().Equal(name) })
}

func sharesNames(o *record.Object, kind record.Kind) bool {
	return (o.Kind == record.KindNamespace) == (kind == record.KindNamespace)
}

// Missing is the error for a name that nothing live has, with what the caller may have meant.
func Missing(state *warehouse.State, kind record.Kind, name ident.Name) error {
	missing := warehouse.NoSuch(kind, name)
	if dropped := DroppedAs(state, kind, name); len(dropped) > 0 {
		return missing.Hintf("It was dropped at %s. The undrop action brings it back.", InstantOf(dropped[0].MovedMs))
	}
	dotted := name.Dotted()
	for o := range state.Objects() {
		// This also finds a name with a catalog in front, as SQL has it, or with a dot inside one part.
		if o.Live() && sharesNames(o, kind) &&
			(strings.EqualFold(o.Name().Dotted(), dotted) || len(name) > 1 && o.Name().Equal(name[1:])) {
			return missing.Hintf("Did you mean %s?", o.Name())
		}
	}
	return missing.Hintf("Check the name. The history action, with no table, lists recent changes, renames too.")
}

// State is a table or view at one moment.
type State struct {
	// Version is the one that it first appeared in, or nil for a state from before the table came here.
	Version *record.Record
	// Snapshot is nil for a table with no data, and for a view.
	Snapshot *metadata.Snapshot
	// Definition is partial without a Version: only the schema is known.
	Definition record.Definition
	Point      Point
	// Whole is false if Snapshot was not the branch's head at Version: it was one of several in that commit,
	// or on another branch.
	Whole bool
	// OldMetadata is the table's document at Version.
	// It is set only if Snapshot needs a partition spec that is gone since.
	OldMetadata *metadata.Table
	Warnings    []string
}

// Present is the state of a branch now.
func (t *Table) Present(branch string) *State {
	state := &State{Version: &t.Record, Definition: t.Current.Definition(), Whole: true}
	if t.Current.Table != nil {
		state.Snapshot = t.Current.Table.Head(branch)
	}
	state.describe(t.Head.SchemaID, t.Updated.TimeMs)
	return state
}

func (s *State) describe(schemaID int, timeMs int64) {
	s.Point = PointOf(record.HeadOf(s.Snapshot, schemaID), timeMs)
	if s.Version == nil {
		return
	}
	s.Point.Version = new(s.Version.Version)
	if s.Version.Kind == record.KindView {
		s.Point.Rows, s.Point.RowsExact = nil, false
	}
}

// PointOf describes a head, with no version.
func PointOf(head record.Head, timeMs int64) Point {
	return Point{
		SnapshotID: (*ID)(head.SnapshotID), SchemaID: head.SchemaID,
		Rows: head.Rows, RowsExact: head.Rows != nil && !head.HasDeletes, Timestamp: InstantOf(timeMs),
	}
}

// Files is a table's state as the readers of its files need it, with the schema it had then.
func (t *Table) Files(s *State) (tablefiles.State, error) {
	if t.Current.Table == nil {
		return tablefiles.State{}, problem.BadRequest.Errorf("%s is a view, which has no rows of its own", t.Name()).
			Hintf("Name a table.")
	}
	schema, err := metadata.ParseSchema(s.Definition.Layout.Schema)
	return tablefiles.State{
		Table: cmp.Or(s.OldMetadata, t.Current.Table), Snapshot: s.Snapshot, Schema: schema, Finder: t.stateFinder(),
	}, err
}

// PropertiesToFork returns a state's properties for another table that starts from it, without Backfloe's own.
func (t *Table) PropertiesToFork(s *State) map[string]string {
	properties := map[string]string{}
	if s.Version != nil {
		maps.Copy(properties, s.Definition.Properties)
	} else {
		maps.Copy(properties, t.Current.Properties())
	}
	// A table that wrote where this one does would lose its files to this one's orphan removal.
	maps.DeleteFunc(properties, func(key, _ string) bool {
		setsPath := slices.Contains(record.PathProperties, key) || key == "write.location-provider.impl"
		return setsPath || strings.HasPrefix(key, record.OwnPropertyPrefix)
	})
	return properties
}

// RefNames lists a table's branches or tags, for a hint.
func (t *Table) RefNames(branchesOnly bool) string {
	const most = 20
	var names []string
	if t.Current.Table != nil {
		for name, ref := range t.Current.Table.Refs() {
			if ref.IsBranch() || !branchesOnly {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return "none"
	}
	slices.Sort(names)
	return strings.Join(names[:min(len(names), most)], ", ")
}
