package snapshots

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
	"github.com/backfloe/backfloe/internal/timeline"
)

// comparison is a diff being worked out.
type comparison struct {
	*Service
	request  DiffRequest
	from, to tableAt
	pairing  *tablerows.Pairing
	result   *Diff
}

// Diff compares two states from their metadata, and with Rows, from the files that differ.
func (s *Service) Diff(ctx context.Context, request DiffRequest) (*Diff, error) {
	c, err := s.compare(ctx, request)
	if err != nil {
		return nil, err
	}
	if request.Rows {
		if err := c.sample(ctx); err != nil {
			return nil, c.explain(ctx, err)
		}
	}
	found := slices.Concat(c.from.table.FoundWarnings(), c.to.table.FoundWarnings())
	c.result.Warnings = append(c.result.Warnings, slices.Compact(found)...)
	return c.result, nil
}

// compare fills in all that metadata tells.
func (s *Service) compare(ctx context.Context, request DiffRequest) (c *comparison, err error) {
	if request.Limit, err = action.Limit(request.Limit, defaultLimit, maxRows); err != nil {
		return nil, err
	}
	if request.MaxBytes, err = s.readLimit(request.MaxBytes); err != nil {
		return nil, err
	}
	c = &comparison{Service: s, request: request}
	if err := c.resolveSides(ctx); err != nil {
		return nil, err
	}
	c.result = &Diff{
		From: TablePoint{c.from.name, c.from.state.Point}, To: TablePoint{c.to.name, c.to.state.Point},
		Partitions: []PartitionChanges{},
		Warnings:   append([]string{}, slices.Concat(c.from.state.Warnings, c.to.state.Warnings)...),
	}
	if c.pairing, err = tablerows.Pair(c.from.files, c.to.files); err != nil {
		return nil, err
	}
	if c.result.Schema, err = c.pairing.SchemaDiff(); err != nil {
		return nil, err
	}
	c.compareSpecs()
	return c, c.from.withItsSpecs(ctx, func() error {
		return c.to.withItsSpecs(ctx, func() error { return c.compareFiles(ctx) })
	})
}

func (c *comparison) resolveSides(ctx context.Context) (err error) {
	from, to := c.request.From, c.request.To
	for _, side := range []*Side{&from, &to} {
		if len(side.Table) == 0 {
			side.Table = c.request.Table
		} else if len(side.Table) == 1 {
			side.Table = c.request.Table.Parent().Child(side.Table...)
		}
	}
	if len(from.Table) > 0 && from.Table.Equal(to.Table) && from.Selector == (Selector{Timezone: from.Timezone}) {
		return problem.BadRequest.Errorf("the request does not say what to compare %s with", from.Table).
			Hintf(`Give from a selector, such as "from": {"ago": "1h"} or --from-ago 1h, or give to another table.`)
	}
	catalog, err := c.w.Read(ctx)
	if err != nil {
		return err
	}
	now := timeline.Now(c.w, catalog)
	if c.from, err = c.resolve(ctx, catalog, from.Table, from.Selector, now); err == nil {
		c.to, err = c.resolve(ctx, catalog, to.Table, to.Selector, now)
	}
	return err
}

func (c *comparison) warnf(format string, args ...any) {
	c.result.Warnings = append(c.result.Warnings, fmt.Sprintf(format, args...))
}

func (c *comparison) compareSpecs() {
	oneTable := c.from.table.ID == c.to.table.ID
	from, to := c.from.specFields(), c.to.specFields()
	change := &SpecChange{describeSpec(from, c.from.files.Schema), describeSpec(to, c.to.files.Schema)}
	// Within a table, a source column that was renamed is still the same.
	same := slices.Equal(change.From, change.To) || oneTable && slices.Equal(from, to)
	if from != nil && to != nil && !same {
		c.result.PartitionSpec = change
	}
}

type specField struct {
	SourceID  int    `json:"source-id"`
	Transform string `json:"transform"`
}

// specFields is nil for a state whose spec is not known, such as one from before the table was registered.
func (r tableAt) specFields() []specField {
	var spec struct{ Fields []specField }
	if json.Unmarshal(r.state.Definition.Layout.Spec, &spec) != nil {
		return nil
	}
	return slices.DeleteFunc(spec.Fields, func(field specField) bool { return field.Transform == "void" })
}

func describeSpec(fields []specField, schema *metadata.Schema) []string {
	described, columns := []string{}, schema.Columns()
	for _, field := range fields {
		source := fmt.Sprintf("column %d", field.SourceID)
		if i := slices.IndexFunc(columns,
			func(column metadata.Column) bool { return column.ID == field.SourceID }); i >= 0 {
			source = columns[i].Name
		}
		if field.Transform != "identity" {
			source = field.Transform + "(" + source + ")"
		}
		described = append(described, source)
	}
	return described
}

func (c *comparison) compareFiles(ctx context.Context) error {
	delta, err := tablefiles.Compare(ctx, c.w.Files(), c.from.files, c.to.files)
	if err != nil {
		return c.to.explain(ctx, err)
	}
	// A rollback puts up with damage to the state that it leaves. A diff would be wrong.
	if len(delta.Warnings) > 0 {
		if _, err := tablefiles.Compare(ctx, c.w.Files(), c.to.files, c.from.files); err != nil {
			return c.from.explain(ctx, err)
		}
		c.result.Warnings = append(c.result.Warnings, delta.Warnings...)
	}
	c.result.Files = FileChanges{FileStats(delta.Removed), FileStats(delta.Restored)}
	if len(delta.Partitions) == 1 && delta.Partitions[0].Partition == "" {
		return nil
	}
	c.result.PartitionsChanged = len(delta.Partitions)
	const mostBytes, bytesBesideName = 1 << 20, 256
	size := 0
	for _, p := range delta.Partitions[:min(len(delta.Partitions), c.request.Limit)] {
		size += len(p.Partition) + bytesBesideName
		if size > mostBytes {
			break
		}
		c.result.Partitions = append(c.result.Partitions,
			PartitionChanges{p.Partition, FileChanges{FileStats(p.Removed), FileStats(p.Restored)}})
	}
	return nil
}

// explain classifies a failure to read rows, and finds which state lacks a file.
func (c *comparison) explain(ctx context.Context, err error) error {
	missing, ok := errors.AsType[*tablefiles.MissingError](err)
	if !ok {
		return problem.Unavailable(tablefiles.ExplainArchived(err))
	}
	for _, pair := range [][2]tableAt{{c.to, c.from}, {c.from, c.to}} {
		_, err := timeline.CheckFiles(ctx, c.w, pair[0].files, pair[1].files, false)
		if _, lacks := errors.AsType[*tablefiles.MissingError](err); lacks {
			return pair[1].explain(ctx, err)
		}
	}
	return problem.NotRestorable.Errorf("the rows of %s can't be compared: %v", c.from.table.Name(), missing).
		Hintf("%s Or pick other versions from history.", missing.Hint())
}
