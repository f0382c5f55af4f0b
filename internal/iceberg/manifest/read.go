// Package manifest reads and writes manifests and manifest lists, and drafts new snapshots.
package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/objstore"
)

// ErrCorrupt means that the store answered, but not with a readable manifest or manifest list.
var ErrCorrupt = errors.New("not a readable manifest or manifest list")

// maxBytes is over a hundred times the size that engines aim for.
const maxBytes = 1 << 30

// Counted reports whether the list says how much a manifest holds. Not every list does.
func Counted(file iceberg.ManifestFile) bool {
	return min(file.AddedDataFiles(), file.ExistingDataFiles(), file.DeletedDataFiles()) >= 0 &&
		min(file.AddedRows(), file.ExistingRows(), file.DeletedRows()) >= 0
}

// LiveFiles is the number of files in a Counted manifest.
func LiveFiles(file iceberg.ManifestFile) int64 {
	return int64(file.AddedDataFiles()) + int64(file.ExistingDataFiles())
}

// LiveRows is the number of rows in a Counted manifest's files.
func LiveRows(file iceberg.ManifestFile) int64 { return file.AddedRows() + file.ExistingRows() }

// Empty reports whether a manifest is known to hold no live file.
func Empty(file iceberg.ManifestFile) bool { return !file.HasAddedFiles() && !file.HasExistingFiles() }

// Format returns a file's format in capitals: the specification allows any case.
func Format(file iceberg.DataFile) iceberg.FileFormat {
	if format, err := iceberg.FileFormatFromString(string(file.FileFormat())); err == nil {
		return format
	}
	return file.FileFormat()
}

// Detail is how much of each entry to decode.
type Detail int

const (
	// Brief leaves out the column metrics, which are most of the cost.
	Brief Detail = iota
	// Whole is needed to write an entry again.
	Whole
)

// Manifest is a fetched manifest.
type Manifest struct {
	file    iceberg.ManifestFile
	content regularFile
	// size is the length in the store.
	size   int64
	Layout Layout
}

// Open fetches a manifest.
func Open(ctx context.Context, store objstore.Store, file iceberg.ManifestFile) (*Manifest, error) {
	m, err := fetch(ctx, store, file.FilePath())
	if err != nil {
		return nil, err
	}
	m.listedAs(file)
	return m, nil
}

func (m *Manifest) listedAs(file iceberg.ManifestFile) {
	m.file = file
	// As in Java, the list says what a manifest holds. The decoder reads every format alike, and would only use
	// the header's to refuse.
	m.content.header["content"] = []byte(file.ManifestContent().String())
	delete(m.content.header, "format-version")
	// For format 1 it would build the schema's whole tree, only to find this out.
	if file.Version() >= 2 && m.content.schema.optionalSnapshotID {
		m.content.header["format-version"] = []byte("2")
	}
}

func fetch(ctx context.Context, store objstore.Store, location string) (m *Manifest, err error) {
	content, err := store.Get(ctx, location, maxBytes)
	if err != nil {
		return nil, err
	}
	defer asCorrupt(location, &err)
	regular, err := makeRegular(content, entryRecord)
	if err != nil {
		return nil, err
	}
	return &Manifest{content: regular, size: int64(len(content)), Layout: layoutOf(regular)}, nil
}

// Live yields the entries that are not deleted, with what they inherit from the list filled in.
func (m *Manifest) Live(detail Detail) iter.Seq2[iceberg.ManifestEntry, error] {
	return m.entries(detail, false)
}

// All is Live with the deleted entries too.
func (m *Manifest) All(detail Detail) iter.Seq2[iceberg.ManifestEntry, error] {
	return m.entries(detail, true)
}

func (m *Manifest) entries(detail Detail, withDeleted bool) iter.Seq2[iceberg.ManifestEntry, error] {
	return func(yield func(iceberg.ManifestEntry, error) bool) {
		reader, err := m.reader(detail)
		if err != nil {
			yield(nil, err)
			return
		}
		defer reader.Close()
		for live := int64(0); ; {
			entry, err := m.next(reader, live)
			if err == nil && entry == nil {
				return
			}
			if err == nil && entry.Status() == iceberg.EntryStatusDELETED && !withDeleted {
				continue
			}
			if !yield(entry, err) || err != nil {
				return
			}
			live++
		}
	}
}

func (m *Manifest) reader(detail Detail) (_ *iceberg.ManifestReader, err error) {
	defer asCorrupt(m.file.FilePath(), &err)
	if detail == Whole {
		return iceberg.NewManifestReader(m.file, m.content.reader())
	}
	return iceberg.NewManifestReaderWithProjection(m.file, m.content.reader(),
		iceberg.ManifestEntryProjection{})
}

// next returns nil at the end.
func (m *Manifest) next(reader *iceberg.ManifestReader, liveSoFar int64) (entry iceberg.ManifestEntry, err error) {
	defer asCorrupt(m.file.FilePath(), &err)
	entry, err = reader.ReadEntry()
	if !errors.Is(err, io.EOF) {
		return entry, err
	}
	// Some tools leave a wrong length or a wrong count in the list, so it takes both to prove a cut.
	if m.size < m.file.Length() && liveSoFar < LiveFiles(m.file) {
		return nil, fmt.Errorf("it ends after %d of its %d files", liveSoFar, LiveFiles(m.file))
	}
	return nil, nil
}

// asCorrupt, when deferred, turns a decoder's error or panic into ErrCorrupt.
func asCorrupt(location string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w: %w", location, ErrCorrupt, *err)
	}
}
