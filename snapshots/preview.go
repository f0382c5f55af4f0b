package snapshots

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const maxRows = 10_000

type (
	// Row is a map of values by column name, in forms that survive any JSON reader. Decimals, NaN,
	// infinities and integers past 2^53 are strings. Dates and times are ISO 8601, and bytes are hex.
	Row = tablerows.Row

	// Column has the Name and Type of a top-level column.
	Column = tablerows.Column
)

// PreviewRequest asks for a table's rows at a moment, or with no selector, now.
type PreviewRequest struct {
	Table Name   `json:"table" names:"table" arg:"TABLE" help:"The table, such as sales.orders"`
	ID    string `json:"id,omitempty" help:"Read the dropped table that had the name and has this id, from the dropped action"`
	Selector
	Limit    int  `json:"limit,omitempty" help:"How many rows to show (default 100, at most 10000)"`
	Estimate bool `json:"estimate,omitempty" help:"Read no rows, and count the files, bytes and rows of a full read"`

	Where string `json:"where,omitempty" help:"Only the rows that match, such as region = 'eu'"`
}

// Preview is a table at one moment, with the columns that it had then.
type Preview struct {
	Table   Name     `json:"table"`
	At      Point    `json:"at"`
	Columns []Column `json:"columns"`
	// Rows are in no particular order. They are nil with Estimate.
	Rows []Row `json:"rows,omitzero"`
	// More says that the table had rows beyond these.
	More     bool      `json:"more,omitempty"`
	Estimate *Estimate `json:"estimate,omitempty"`
	Warnings []string  `json:"warnings"`
	// EarlierTableID is set if the state is of a table that had the name before a rebuild. At has that one's version.
	EarlierTableID string `json:"earlier_table_id,omitempty"`
}

// Estimate is what reading all of a table would cost. Files and Bytes include delete files.
type Estimate struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	Rows  int64 `json:"rows"`
	// RowsExact is false where delete files make Rows an upper bound.
	RowsExact bool `json:"rows_exact"`
}

// Preview returns a table's first rows as they were, or what reading them all would cost.
func (s *Service) Preview(ctx context.Context, request PreviewRequest) (*Preview, error) {
	limit, err := action.Limit(request.Limit, defaultLimit, maxRows)
	if err != nil {
		return nil, err
	}
	if request.Estimate && request.Where != "" {
		return nil, problem.BadRequest.Errorf("an estimate is of a full read, so it can't go with where").
			Hintf("Leave one of them out.")
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	var at tableAt
	if request.ID == "" {
		at, err = s.resolve(ctx, catalog, request.Table, request.Selector, timeline.Now(s.w, catalog))
	} else {
		at, err = s.resolveDropped(ctx, catalog, request)
	}
	if err != nil {
		return nil, err
	}
	var preview *Preview
	err = at.withItsSpecs(ctx, func() (err error) {
		preview, err = s.preview(ctx, at, limit, request)
		return err
	})
	return preview, err
}

func (s *Service) preview(ctx context.Context, at tableAt, limit int, request PreviewRequest) (*Preview, error) {
	preview := &Preview{Table: at.name, At: at.state.Point, Warnings: append([]string{}, at.state.Warnings...)}
	if !at.table.Live() || !at.table.Name().Equal(at.name) {
		preview.EarlierTableID = at.table.ID
	}
	if request.Estimate {
		size, err := tablefiles.Estimate(ctx, s.w.Files(), at.files)
		if err != nil {
			return nil, at.explain(ctx, err)
		}
		preview.Estimate = new(Estimate(size))
		preview.Columns, err = tablerows.Columns(at.files)
		return preview, err
	}
	maxBytes := cmp.Or(s.MaxDiffBytes, DefaultMaxDiffBytes)
	first, err := tablerows.ReadWhere(ctx, s.w.Files(), at.files, limit, request.Where, maxBytes)
	if err != nil {
		return nil, at.explain(ctx, err)
	}
	preview.Warnings = append(preview.Warnings, at.table.FoundWarnings()...)
	preview.Columns = first.Columns
	preview.Rows = first.Rows
	preview.More = first.More
	if first.Unsearched {
		preview.Warnings = append(preview.Warnings, "The search stopped at the server's max-diff-size, so other rows "+
			"may match too. Narrow it by a partition column, or use an engine.")
	}
	if first.More && len(first.Rows) < limit {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("Only %d rows fit in the %d MiB of a result. "+
			"Read more with an engine.", len(first.Rows), tablerows.MaxRowBytes>>20))
	}
	return preview, nil
}

// tableAt is a table at a moment, ready to be read.
type tableAt struct {
	// name is the one that was asked for. After a rebuild, table has another.
	name  Name
	table *timeline.Table
	state *timeline.State
	files tablefiles.State
}

func (s *Service) resolve(
	ctx context.Context, catalog *warehouse.State, name Name, selector Selector, now time.Time,
) (r tableAt, err error) {
	if len(name) == 0 {
		return r, problem.BadRequest.Errorf("the request names no table").Hintf(`Send "table": "sales.orders".`)
	}
	moment, err := timeline.Parse(selector, now, true)
	if err != nil {
		return r, err
	}
	o, err := timeline.Find(catalog, name)
	if err != nil {
		return r, err
	}
	if r.table, err = timeline.LoadToRecover(ctx, s.w, o); err != nil {
		return r, err
	}
	load := func(ctx context.Context, o *record.Object) (*timeline.Table, error) {
		return timeline.LoadToRecover(ctx, s.w, o)
	}
	r.name = o.Name()
	if r.table, r.state, err = r.table.ResolveName(ctx, catalog, moment, metadata.MainBranch, load); err != nil {
		return r, err
	}
	r.files, err = r.table.Files(r.state)
	return r, err
}

// withItsSpecs is timeline's WithItsSpecs, with files kept up to date.
func (r *tableAt) withItsSpecs(ctx context.Context, read func() error) error {
	return r.table.WithItsSpecs(ctx, r.state, func() (err error) {
		if r.files, err = r.table.Files(r.state); err != nil {
			return err
		}
		return read()
	})
}

// explain classifies a failure to read the state's files.
func (r tableAt) explain(ctx context.Context, err error) error {
	return problem.Unavailable(r.table.Explain(ctx, r.state, err))
}
