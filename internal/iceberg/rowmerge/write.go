package rowmerge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/parquetfile"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
)

// Write stores the files and the manifests of the snapshot, for the head that the plan last saw. After a failure,
// what it wrote is left for the next try, by this plan or another.
func (p *Plan) Write(ctx context.Context, options tablefiles.WriteOptions) (tablefiles.Written, error) {
	if _, err := p.Run(ctx); err != nil {
		return tablefiles.Written{}, err
	}
	if err := p.replacement.Begin(ctx, options.OperationID); err != nil {
		return tablefiles.Written{}, err
	}
	if p.ByRows {
		err := p.writeRows(ctx, options.OperationID)
		if errors.Is(err, parquetfile.ErrRequired) {
			err = cannotPutBack(err)
		}
		if err != nil {
			return tablefiles.Written{}, err
		}
	}
	return p.replacement.Write(ctx, p.added, p.layout.schema, options)
}

// output is a data file to write.
type output struct {
	partition *partition
	contents
	// origin, together with contents, decides what rows it has.
	origin string
	// order is a hash of the files that its rows come from, in turn.
	order uint64
	// each calls put with its rows, in order.
	each func(ctx context.Context, put func(edit) error) error
}

func (p *Plan) writeRows(ctx context.Context, operationID string) error {
	edited := p.editedFiles()
	if err := p.refreshLineage(ctx, edited); err != nil || p.addedAs == operationID {
		return err
	}
	format, err := p.format()
	if err != nil {
		return err
	}
	edited = filter(edited, func(f *source) bool { return p.rowsLeft(f) > 0 })
	replaced := spill[arrival]{summed: true}
	defer replaced.close()
	partitions, err := p.placeAnew(ctx, filter(edited, func(f *source) bool { return f.partition == nil }), &replaced)
	if err != nil {
		return err
	}
	outputs := p.arrivalOutputs(partitions, format.TargetBytes(), &p.outcome.arrivals, &replaced)
	for _, f := range edited {
		if f.partition != nil {
			outputs = append(outputs, p.rewriteOutput(f))
		}
	}
	added := make([]iceberg.DataFile, len(outputs))
	advance := progress.Start(ctx, progress.WritingFiles, int64(len(outputs)))
	err = inWorkers(ctx, 0, len(outputs), func(ctx context.Context, indexes func(func(int) bool)) (err error) {
		for i := range indexes {
			if added[i], err = p.replacement.Store(ctx, p.newFile(ctx, outputs[i], format)); err != nil {
				return err
			}
			advance(1)
		}
		return nil
	})
	if err == nil {
		p.added, p.addedAs = added, operationID
	}
	return err
}

// refreshLineage finds the row ids that files from before format 3 have been given since they became sources.
func (p *Plan) refreshLineage(ctx context.Context, edited []*source) error {
	if p.request.Head.Table.FormatVersion() < 3 ||
		!slices.ContainsFunc(edited, func(f *source) bool { return f.first.RowID == tablefiles.Unassigned }) {
		return nil
	}
	p.addedAs = ""
	return tablefiles.Describe(ctx, p.replacement.Located, nil, func(i int, d tablefiles.Description) {
		edited[i].first = d.First
	})
}

func (p *Plan) newFile(ctx context.Context, o output, format *parquetfile.Format) tablefiles.NewFile {
	hasLineage := p.request.Head.Table.FormatVersion() >= 3
	// An update of a key looks like a delete and an insert, and the inserted row may still have the id.
	returnsKeepIDs := p.layout.byRowID || !p.outcome.idsMoved && p.layout.where == nil
	// The name covers all that decides the bytes: a slower run of the same request may store the file again
	// after this one has committed its size.
	settings := maps.Clone(p.request.Head.Table.Properties())
	maps.DeleteFunc(settings, func(key, _ string) bool { return !strings.HasPrefix(key, "write.parquet.") })
	name := sha256.Sum256(fmt.Appendf(nil, "%q %d %q %v %s %t %t %q", o.origin, o.order, o.partition.key, o.contents,
		p.layout.schema.JSON(), hasLineage, returnsKeepIDs, settings))
	return tablefiles.NewFile{
		Name: fmt.Sprintf("%x.parquet", name[:16]), Rows: o.entries, Spec: p.partitioner.spec,
		Partition: o.partition.values, Format: format,
		Fill: func(writer *parquetfile.EncodedWriter) error {
			var lineage []byte
			return o.each(ctx, func(e edit) error {
				if e.kind == returnRow && !returnsKeepIDs {
					e.lineage.RowID = tablefiles.Unassigned
				}
				if hasLineage {
					lineage = appendAssigned(appendAssigned(lineage[:0], e.lineage.RowID), e.lineage.Sequence)
				}
				return writer.Write(e.row, lineage)
			})
		},
	}
}

func appendAssigned(to []byte, value int64) []byte {
	if value == tablefiles.Unassigned {
		return cell.AppendNull(to)
	}
	return cell.AppendInt(to, value)
}
