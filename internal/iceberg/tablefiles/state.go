// Package tablefiles works on what lies below a table's metadata document: manifests, data files and
// delete files. It writes new files, but never commits and never deletes.
//
// It follows whatever locations the manifests name, so give it a store that is confined to what the
// caller may read.
package tablefiles

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/finder"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
)

// How many calls of each kind run at once. A rewrite holds tens of megabytes; the others mostly wait on the store.
const (
	manifestWorkers = 8
	requestWorkers  = 32
	rewriteWorkers  = 2
)

// State is a table's contents at one moment.
type State struct {
	// Table supplies partition specs, the name mapping and earlier schemas. It need not list Snapshot.
	Table *metadata.Table
	// Snapshot is nil for a table with no data yet.
	Snapshot *metadata.Snapshot
	// Schema is the one to read the rows with. Nil means the table's current one.
	Schema *metadata.Schema
	// Finder, if set, gets the files that are not in their place from the bucket's versions. Leave it nil to see the
	// state as an engine would.
	Finder *finder.Finder
}

// RowSchema is the schema to read the rows with.
func (s State) RowSchema() *metadata.Schema { return cmp.Or(s.Schema, s.Table.CurrentSchema()) }

// Stats counts files of one state.
type Stats struct {
	DataFiles   int64
	DeleteFiles int64
	// Rows are those stored in the data files, and DeleteRows the entries in the delete files.
	Rows       int64
	DeleteRows int64
	Bytes      int64
}

// Files counts data and delete files together.
func (s Stats) Files() int64 { return s.DataFiles + s.DeleteFiles }

func (s *Stats) count(f *file) {
	s.Bytes += f.contentBytes()
	if f.isData() {
		s.DataFiles++
		s.Rows += f.rows
	} else {
		s.DeleteFiles++
		s.DeleteRows += f.rows
	}
}

// countListed takes the manifest list's word, which gives no bytes.
func (s *Stats) countListed(l *manifestRef) {
	if l.holdsData() {
		s.DataFiles += manifest.LiveFiles(l)
		s.Rows += manifest.LiveRows(l)
	} else {
		s.DeleteFiles += manifest.LiveFiles(l)
		s.DeleteRows += manifest.LiveRows(l)
	}
}

// Encrypted reports whether a table's manifests are beyond Backfloe's reading.
func Encrypted(table *metadata.Table) bool { return table.Properties()["encryption.key-id"] != "" }

func (s State) encrypted() bool { return s.Snapshot != nil && Encrypted(s.Table) }

func (s State) nameMapping() (iceberg.NameMapping, error) {
	var mapping iceberg.NameMapping
	if text := s.Table.Properties()["schema.name-mapping.default"]; text != "" {
		if err := json.Unmarshal([]byte(text), &mapping); err != nil {
			return nil, problem.BadRequest.Errorf("The table's name mapping cannot be read: %w", err).
				Hintf("Correct or remove the property schema.name-mapping.default.")
		}
	}
	return mapping, nil
}

// inParallel is parallel.Each over a slice.
func inParallel[T any](ctx context.Context, workers int, items []T, work func(context.Context, int, T) error) error {
	err := parallel.Each(ctx, len(items), workers, func(ctx context.Context, i int) (err error) {
		defer parallel.RecoverInto(&err)
		return work(ctx, i, items[i])
	})
	return cmp.Or(err, ctx.Err())
}
