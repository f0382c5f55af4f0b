package tablerows

import (
	"context"
	"iter"

	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/predicate"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
)

// filesPerBatch is how many files' statistics are held at once.
const filesPerBatch = 10_000

// ReadWhere is Read for the rows that match a condition on the state's own columns, or with none, for all.
// A search skips the files whose partition or statistics rule out a match, and reads at most maxBytes of the others.
func ReadWhere(
	ctx context.Context, store objstore.Store, state tablefiles.State, limit int, condition string, maxBytes int64,
) (*Preview, error) {
	if condition == "" {
		return Read(ctx, store, state, limit)
	}
	schema, err := cell.ParseSchema(state.RowSchema().JSON())
	if err != nil {
		return nil, err
	}
	bound, err := predicate.Where(condition, schema)
	if err != nil {
		return nil, err
	}
	filter, err := (&Where{bound, schema}).filterFor(state)
	if err != nil {
		return nil, err
	}
	fields := schema.Fields()
	found := &Preview{Columns: describe(fields)}
	first := page{rows: []Row{}, maxRows: limit, maxBytes: MaxRowBytes}
	for file, err := range filter.candidates(ctx, store, state) {
		if err != nil {
			return nil, err
		}
		maxBytes -= readCost(tablefiles.Cost([]tablefiles.DataFile{file}))
		if maxBytes < 0 {
			found.Unsearched = true
			break
		}
		err = filter.scan(ctx, file, fields, func(_ int64, row []any) bool {
			found.More = !first.add(cell.RowToJSON(fields, row))
			return !found.More
		})
		if err != nil {
			return nil, err
		}
		if found.More {
			break
		}
	}
	found.Rows = first.rows
	return found, nil
}

// candidates yields the state's files that may hold a matching row.
func (f *rowFilter) candidates(
	ctx context.Context, store objstore.Store, state tablefiles.State,
) iter.Seq2[tablefiles.DataFile, error] {
	return func(yield func(tablefiles.DataFile, error) bool) {
		var batch []tablefiles.DataFile
		flush := func() bool {
			kept, err := f.mayMatch(ctx, batch)
			batch = nil
			if err != nil {
				yield(tablefiles.DataFile{}, err)
				return false
			}
			for _, file := range kept {
				if !yield(file, nil) {
					return false
				}
			}
			return true
		}
		for file, err := range tablefiles.DataFiles(ctx, store, state) {
			if err != nil {
				yield(file, err)
				return
			}
			batch = append(batch, file)
			if len(batch) == filesPerBatch && !flush() {
				return
			}
		}
		flush()
	}
}
