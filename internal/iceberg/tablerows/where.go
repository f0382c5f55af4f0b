package tablerows

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/predicate"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
)

// Where limits diffs of one table to the rows that match a condition. It follows its columns by field id.
type Where struct {
	bound  *predicate.Bound
	schema *iceberg.Schema
}

// ParseWhere reads a condition with a table's present columns or, if it names one that is gone, with the newest
// schema that has them all.
func ParseWhere(text string, table *metadata.Table) (*Where, error) {
	var first error
	for _, document := range slices.Backward(append(table.Schemas(), table.CurrentSchema())) {
		schema, err := cell.ParseSchema(document.JSON())
		if err != nil {
			return nil, err
		}
		bound, err := predicate.Where(text, schema)
		if !errors.Is(err, predicate.ErrNoColumn) {
			return &Where{bound, schema}, err
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// PlanDiffFrom is the package's PlanDiff, without the files whose partition or statistics rule out a match.
// from may be another table's state, and ofFrom is the same condition for that table.
func (w *Where) PlanDiffFrom(
	ctx context.Context, store objstore.Store, ofFrom *Where, from, to tablefiles.State,
) (*DiffPlan, error) {
	pairing, files, err := differing(ctx, store, from, to)
	if err != nil {
		return nil, err
	}
	return planWhere(ctx, [2]*Where{fromSide: ofFrom, toSide: w}, pairing, files)
}

// PlanAppend plans the diff for a state whose snapshot is an append. It does not need the state before.
func (w *Where) PlanAppend(ctx context.Context, store objstore.Store, state tablefiles.State) (*DiffPlan, error) {
	pairing, err := Pair(state, state)
	if err != nil {
		return nil, err
	}
	added, err := tablefiles.AddedBy(ctx, store, state)
	if err != nil {
		return nil, err
	}
	return planWhere(ctx, [2]*Where{toSide: w}, pairing, [2][]tablefiles.DataFile{toSide: added})
}

func planWhere(
	ctx context.Context, wheres [2]*Where, pairing *Pairing, files [2][]tablefiles.DataFile,
) (*DiffPlan, error) {
	var filters [2]*rowFilter
	for side, state := range pairing.states {
		if len(files[side]) == 0 {
			continue
		}
		var err error
		if filters[side], err = wheres[side].filterFor(state); err != nil {
			return nil, err
		}
		if files[side], err = filters[side].mayMatch(ctx, files[side]); err != nil {
			return nil, err
		}
	}
	plan, err := newPlan(pairing, files)
	if err != nil {
		return nil, err
	}
	plan.filters = filters
	return plan, nil
}

// rowFilter is a Where for the files of one state.
type rowFilter struct {
	bound *predicate.Bound
	// columns are those that bound reads. One that the state lacks is null, or has its default, whatever files hold.
	columns []iceberg.NestedField
	// present has the ids of the condition's fields that the state has, and nulls those that are null in it.
	present, nulls []int
}

func (w *Where) filterFor(state tablefiles.State) (*rowFilter, error) {
	own, err := cell.ParseSchema(state.RowSchema().JSON())
	if err != nil {
		return nil, err
	}
	f := &rowFilter{bound: w.bound, columns: hideAbsent(w.bound.Columns, own)}
	for _, id := range w.bound.FieldIDs {
		field, _ := w.schema.FindFieldByID(id)
		then, present := own.FindFieldByID(id)
		_, nested := field.Type.(iceberg.NestedType)
		switch {
		case present && !nested && !widens(then.Type, field.Type):
			return nil, problem.BadRequest.Errorf("the column %s was a %s then", field.Name, typeName(then.Type)).
				Hintf("Leave that column out of where.")
		case present:
			f.present = append(f.present, id)
		case field.InitialDefault == nil && slices.ContainsFunc(w.bound.Columns,
			func(column iceberg.NestedField) bool { return column.ID == id }):
			f.nulls = append(f.nulls, id)
		}
	}
	return f, nil
}

// hideAbsent gives absentID to the fields that a schema lacks. A dropped column's values stay in the old files and
// leave the rewritten ones, so reading them would make a rewrite look like a change.
func hideAbsent(fields []iceberg.NestedField, schema *iceberg.Schema) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i, field := range fields {
		fields[i].Required = false
		if _, present := schema.FindFieldByID(field.ID); !present {
			fields[i].ID = absentID
		} else if record, nested := field.Type.(*iceberg.StructType); nested {
			fields[i].Type = &iceberg.StructType{FieldList: hideAbsent(record.FieldList, schema)}
		}
	}
	return fields
}

// mayMatch returns the files that may hold a matching row. It reads only manifests.
func (f *rowFilter) mayMatch(ctx context.Context, files []tablefiles.DataFile) ([]tablefiles.DataFile, error) {
	files = slices.DeleteFunc(files, func(file tablefiles.DataFile) bool {
		return !f.bound.MayMatchPartition(slices.DeleteFunc(file.PartitionValues(),
			func(value tablefiles.PartitionValue) bool { return !slices.Contains(f.present, value.SourceID) }))
	})
	ruledOut := make([]bool, len(files))
	err := tablefiles.Describe(ctx, files, f.present, func(i int, d tablefiles.Description) {
		rows, _ := files[i].Rows()
		for _, id := range f.nulls {
			d.Metrics[id] = tablefiles.ColumnMetrics{Nulls: &rows}
		}
		may, _ := f.bound.MayMatch(rows, d.Metrics)
		ruledOut[i] = !may
	})
	var kept []tablefiles.DataFile
	for i, file := range files {
		if !ruledOut[i] {
			kept = append(kept, file)
		}
	}
	return kept, err
}

// scan is the file's Scan for the matching rows, or with a nil filter for all. It reads the other columns only of
// a file that has a match.
func (f *rowFilter) scan(
	ctx context.Context, file tablefiles.DataFile, columns []iceberg.NestedField,
	visit func(position int64, row []any) bool,
) error {
	if f == nil {
		return file.Scan(ctx, columns, visit)
	}
	matching := roaring64.New()
	err := file.Scan(ctx, f.columns, func(position int64, row []any) bool {
		if f.bound.Matches(row) {
			matching.Add(uint64(position))
		}
		return true
	})
	if err != nil || matching.IsEmpty() {
		return err
	}
	last := int64(matching.Maximum())
	return file.Scan(ctx, columns, func(position int64, row []any) bool {
		return !matching.Contains(uint64(position)) || visit(position, row) && position < last
	})
}

// Columns are those of the diff's rows, after _change.
func (p *DiffPlan) Columns() []Column { return p.pairing.Columns() }
