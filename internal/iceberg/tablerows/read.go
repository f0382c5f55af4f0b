// Package tablerows reads, compares and writes a table's rows.
package tablerows

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
)

// Row holds values by column name, in forms that survive any JSON reader. Decimals, NaN, infinities and
// integers past 2^53 are strings. Dates and times are ISO 8601, in UTC if they have a zone. Bytes are hex.
// Structs and maps are objects, and a variant is its JSON.
type Row = map[string]any

// Column describes one top-level column.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Preview is the first rows of a state.
type Preview struct {
	Columns []Column
	Rows    []Row
	// More says that the state has rows beyond these.
	More bool
	// Unsearched says that ReadWhere stopped before files that may hold matching rows.
	Unsearched bool
}

// MaxRowBytes bounds the JSON of the rows in one result, which must fit in the 6 MB that Lambda can return.
const MaxRowBytes = 4 << 20

// page gathers rows within two limits.
type page struct {
	rows            []Row
	maxRows         int
	bytes, maxBytes int
}

// add reports whether the row fitted.
func (p *page) add(row Row) bool {
	size := len(cell.Text(row))
	if len(p.rows) >= p.maxRows || p.bytes+size > p.maxBytes {
		return false
	}
	p.rows, p.bytes = append(p.rows, row), p.bytes+size
	return true
}

// Read returns at most limit rows and MaxRowBytes, and reads no more files than that takes. A file that
// is gone or corrupt is a *tablefiles.MissingError.
func Read(ctx context.Context, store objstore.Store, state tablefiles.State, limit int) (*Preview, error) {
	fields, err := fieldsOf(state)
	if err != nil {
		return nil, err
	}
	first, more := page{rows: []Row{}, maxRows: limit, maxBytes: MaxRowBytes}, false
	for file, err := range tablefiles.DataFiles(ctx, store, state) {
		if err != nil {
			return nil, err
		}
		err = file.Scan(ctx, fields, func(_ int64, row []any) bool {
			more = !first.add(cell.RowToJSON(fields, row))
			return !more
		})
		if err != nil {
			return nil, err
		}
		if more {
			break
		}
	}
	return &Preview{Columns: describe(fields), Rows: first.rows, More: more}, nil
}

// Columns describes a state's top-level columns.
func Columns(state tablefiles.State) ([]Column, error) {
	fields, err := fieldsOf(state)
	return describe(fields), err
}

func fieldsOf(state tablefiles.State) ([]iceberg.NestedField, error) {
	schema, err := cell.ParseSchema(state.RowSchema().JSON())
	if err != nil {
		return nil, err
	}
	return schema.Fields(), nil
}

func describe(fields []iceberg.NestedField) []Column {
	columns := make([]Column, len(fields))
	for i, field := range fields {
		columns[i] = Column{field.Name, typeName(field.Type)}
	}
	return columns
}

// typeName leaves out the ids and flags that iceberg-go prints for nested types.
func typeName(typ iceberg.Type) string {
	switch t := typ.(type) {
	case *iceberg.ListType:
		return "list<" + typeName(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + typeName(t.KeyType) + ", " + typeName(t.ValueType) + ">"
	case *iceberg.StructType:
		name, separator := "struct<", ""
		for _, field := range t.FieldList {
			name, separator = name+separator+field.Name+": "+typeName(field.Type), ", "
		}
		return name + ">"
	}
	return typ.String()
}
