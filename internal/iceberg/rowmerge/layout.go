package rowmerge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/predicate"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
)

// maxBoundedColumns limits the memory that each file's bounds take.
const maxBoundedColumns = 32

// layout is a request bound to the columns that are written. The rows of every state are read with those.
type layout struct {
	schema  *metadata.Schema
	columns []iceberg.NestedField
	// key has the path to each of its cells. With none, rows go by their ids if byRowID, or else as a whole.
	key      [][]int
	keyIDs   []int
	keyNames []string
	byRowID  bool
	// selected, if set, marks the only columns to put back.
	selected []bool
	where    *predicate.Bound
	// whereAt has the paths to the cells that where takes.
	whereAt [][]int
	// bounded has the indexes of the columns whose bounds decide which files are read.
	bounded []int
	// dropped has the fields that come back, and absent, for each state, those of them that it lacks.
	dropped fieldSet
	absent  []fieldSet
	// present has the fields of each state's schema.
	present []fieldSet
	// newlyRequired says that some state allowed a null where the schema to write doesn't.
	newlyRequired bool
}

func newLayout(request Request, changes []Change) (*layout, error) {
	l := &layout{schema: cmp.Or(request.Schema, request.Head.RowSchema())}
	parsed, err := cell.ParseSchema(l.schema.JSON())
	if err != nil {
		return nil, err
	}
	// A column of the type unknown is always null, and no file stores it.
	l.columns = slices.DeleteFunc(parsed.Fields(), func(column iceberg.NestedField) bool {
		return column.Type.Equals(iceberg.UnknownType{})
	})
	parsed = iceberg.NewSchema(0, l.columns...)
	if err := l.readSchemas(statesOf(changes, request.Head)); err != nil {
		return nil, err
	}
	l.findDropped(changes)
	if err := l.bindKey(parsed, request.Key); err != nil {
		return nil, err
	}
	l.byRowID = !l.keyed() && request.Head.Table.FormatVersion() >= 3
	if err := l.bindColumns(parsed, request.Columns); err != nil {
		return nil, err
	}
	for i, column := range l.columns {
		_, primitive := column.Type.(iceberg.PrimitiveType)
		inKey := slices.ContainsFunc(l.key, func(path []int) bool { return path[0] == i })
		if primitive && !l.dropped[column.ID] && inKey == l.keyed() && len(l.bounded) < maxBoundedColumns {
			l.bounded = append(l.bounded, i)
		}
	}
	return l, l.bindWhere(parsed, request.Where)
}

func (l *layout) keyed() bool { return len(l.key) > 0 }

func (l *layout) bindKey(schema *iceberg.Schema, names []string) error {
	var ids []int
	for _, name := range names {
		id, err := findColumn(schema, name, "key")
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		ids = l.schema.IdentifierFieldIDs
	}
	for _, id := range ids {
		name, _ := schema.FindColumnName(id)
		path := tablerows.PathTo(l.columns, id)
		if path == nil || l.dropped[id] || l.dropped[l.columns[path[0]].ID] {
			return problem.BadRequest.Errorf(
				"The column %q cannot be in a key: it was dropped, or lies in a list or map.",
				name).Hintf("Name columns that the table had before the change and still has.")
		}
		l.key = append(l.key, path)
		l.keyIDs = append(l.keyIDs, id)
		l.keyNames = append(l.keyNames, name)
	}
	return nil
}

func (l *layout) bindColumns(schema *iceberg.Schema, names []string) error {
	if len(names) == 0 {
		return nil
	}
	if !l.keyed() && !l.byRowID {
		return problem.BadRequest.Errorf("Putting back only some columns takes a key, and the table has none.").
			Hintf("Send key with the columns that identify a row.")
	}
	l.selected = make([]bool, len(l.columns))
	for _, name := range names {
		id, err := findColumn(schema, name, "columns")
		if err != nil {
			return err
		}
		path := tablerows.PathTo(l.columns, id)
		if len(path) != 1 {
			return problem.BadRequest.Errorf("%q is part of a column, and a column goes back only as a whole.", name).
				Hintf("Name the top-level column.")
		}
		l.selected[path[0]] = true
	}
	return nil
}

func (l *layout) bindWhere(schema *iceberg.Schema, where string) error {
	if where == "" {
		return nil
	}
	var err error
	if l.where, err = predicate.Where(where, schema); err != nil {
		return err
	}
	for _, column := range l.where.Columns {
		l.whereAt = append(l.whereAt, tablerows.PathTo(l.columns, column.ID))
	}
	return nil
}

// findColumn prefers the name as it is written, and otherwise ignores case, as SQL does.
func findColumn(schema *iceberg.Schema, name, option string) (id int, err error) {
	if field, found := schema.FindFieldByName(name); found {
		return field.ID, nil
	}
	if field, found := schema.FindFieldByNameCaseInsensitive(name); found {
		return field.ID, nil
	}
	var names []string
	for _, column := range schema.Fields() {
		names = append(names, column.Name)
	}
	return 0, problem.BadRequest.Errorf("The table has no column %.80q, which %s names.", name, option).
		Hintf("Its columns are %.1000s.", strings.Join(names, ", "))
}

func (l *layout) matches(row cell.Encoded) bool {
	if l.where == nil {
		return true
	}
	cells := make([]any, len(l.whereAt))
	for i, path := range l.whereAt {
		cells[i], _ = row.At(path).Decode(l.where.Columns[i].Type)
	}
	return l.where.Matches(cells)
}

// appendKey appends what a row's group has in common. It appends nothing if that is the row itself.
func (l *layout) appendKey(to []byte, row cell.Encoded, rowID int64) []byte {
	switch {
	case l.keyed():
		for _, path := range l.key {
			to = append(to, row.At(path)...)
		}
	case l.byRowID && rowID >= 0:
		to = cell.AppendInt(append(to, '#'), rowID) // no cell begins with this mark
	case len(l.dropped) > 0:
		to, _ = l.dropped.blank(to, row, l.columns)
	}
	return to
}
