package rowmerge

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
)

const expiredSnapshot = "it needs a snapshot that has been expired"

func (p *Plan) addStates(ctx context.Context, h *HandOver) error {
	for i, state := range statesOf(p.changes, p.request.Head) {
		h.States = append(h.States, tablerows.MergeState{State: state, Absent: p.layout.absent[i]})
	}
	if !p.changes[0].Appended {
		return nil
	}
	// The expired parent of an append is the append without the files that it added.
	added := filter(p.sources, func(f *source) bool { return f.from == stateAfter(0) })
	paths, entries := pathsOf(added), 0
	for file, err := range tablefiles.DataFiles(ctx, p.store, p.changes[0].After) {
		if err != nil {
			return err
		}
		if paths[file.Path()] {
			entries++
		}
	}
	if entries > len(added) || len(paths) > maxListedFiles {
		return notForSpark(expiredSnapshot, "")
	}
	h.States[0].State = p.changes[0].After
	h.States[0].Except = slices.Sorted(maps.Keys(paths))
	return nil
}

// nameStates finds the names under which Spark sees all that it needs of each state.
func (p *Plan) nameStates(ctx context.Context, h *HandOver, expired ExpiredSuffix) (err error) {
	var states []*tablerows.MergeState
	for i := range h.States {
		states = append(states, &h.States[i])
	}
	for i := range h.Steps {
		states = append(states, &h.Steps[i].Before, &h.Steps[i].After)
	}
	head := p.request.Head
	needsColumns := len(p.layout.dropped) > 0 || !p.layout.schema.Equal(head.RowSchema())
	for _, state := range states {
		if state.Snapshot == nil {
			continue
		}
		if holds, err := tablefiles.HoldsErased(ctx, p.store, state.State); err != nil {
			return err
		} else if holds {
			return notForSpark("it needs a state whose files hold erased rows, which Spark would bring back", "")
		}
		hidden, err := p.hidesCells(state.State)
		if err != nil {
			return err
		}
		if head.Table.Lists(state.Snapshot.ID) {
			needsColumns = needsColumns || hidden
			continue
		}
		if state.Suffix, err = expired(state.Snapshot); err != nil {
			return err
		}
		if state.Suffix == "" || hidden {
			return notForSpark(expiredSnapshot, "")
		}
	}
	if needsColumns {
		err = p.showDroppedColumns(h)
	}
	if err == nil && hasFileColumn(p.layout.columns) {
		err = notForSpark("a column is called _file, as Spark calls a row's file", "")
	}
	return err
}

func hasFileColumn(columns []iceberg.NestedField) bool {
	_, found := iceberg.NewSchema(0, columns...).FindFieldByNameCaseInsensitive("_file")
	return found
}

// showDroppedColumns makes Spark use the name under which the table has the columns that come back.
func (p *Plan) showDroppedColumns(h *HandOver) error {
	lost := notForSpark("the table's metadata no longer has the schemas from around the drop of a column", "")
	var drops metadata.Drops
	for _, change := range slices.Backward(p.changes) {
		if before, after := change.Before.RowSchema(), change.After.RowSchema(); !before.Equal(after) {
			drops = append(drops, [2]int{before.ID, after.ID})
		}
	}
	if p.layout.schema.Equal(p.request.Head.RowSchema()) {
		drops = nil
	}
	schema, err := p.request.Head.Table.SchemaWithout(drops)
	if err != nil {
		return lost
	}
	shown, err := cell.ParseSchema(schema.JSON())
	if err != nil {
		return err
	}
	for _, column := range p.layout.columns {
		if same, _ := shown.FindFieldByID(column.ID); same.Name != column.Name || !column.Type.Equals(same.Type) {
			return lost
		}
	}
	h.Suffix, h.Shown = drops.Suffix(), shown.Fields()
	return nil
}

// hidesCells reports whether Spark can't see all that it needs of a state. It reads a snapshot with the schema
// that it was written under, and its files may have values for a column that was away then.
func (p *Plan) hidesCells(state tablefiles.State) (bool, error) {
	if state.Snapshot.SchemaID == nil {
		return false, nil
	}
	own, earlier, shown := *state.Snapshot.SchemaID, fieldSet{}, fieldSet{}
	for id := range own + 1 {
		schema := state.Table.Schema(id)
		if schema == nil {
			continue
		}
		parsed, err := cell.ParseSchema(schema.JSON())
		if err != nil {
			return false, err
		}
		earlier.add(parsed.Fields())
		if id != own {
			continue
		}
		shown.add(parsed.Fields())
		if hasFileColumn(parsed.Fields()) {
			return true, nil
		}
	}
	written := fieldSet{}
	written.add(p.layout.columns)
	for id := range written {
		if earlier[id] && !shown[id] {
			return true, nil
		}
	}
	return false, nil
}
