// Package erased is the record of what has been erased from one table: which files hold the rows, and where in them.
// It has no row value. It has no path either, since a path can spell out a partition's value.
package erased

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
)

// Record names the data and delete files that hold erased rows, and the manifests and manifest lists that lead to
// them. A nil Record is an empty one. It must not be changed once it is shared.
type Record struct {
	// prefix is the warehouse's root with a slash. Names leave it out, so that they hold in a restored warehouse.
	prefix string
	// files has the positions of a data file's erased rows, and nil for any other file.
	files map[string]*roaring64.Bitmap
	// givenUp has the files that an erasure was told to delete.
	givenUp map[string]bool
}

// New returns an empty record for the warehouse at a canonical root.
func New(root string) *Record {
	return &Record{
		prefix: strings.TrimSuffix(root, "/") + "/", files: map[string]*roaring64.Bitmap{}, givenUp: map[string]bool{},
	}
}

func (r *Record) nameOf(location string) string {
	location = objstore.CanonicalOrAsIs(location)
	relative, inside := strings.CutPrefix(location, r.prefix)
	if !inside {
		relative = OutsidePath(location)
	}
	sum := sha256.Sum256([]byte(relative))
	return hex.EncodeToString(sum[:16])
}

// OutsidePath is where, below the new root, a restore puts a file from outside the old one. A record names the file by
// that path, so that it holds there too. No namespace's folder starts with _.
func OutsidePath(canonical string) string {
	scheme, path, _ := strings.Cut(canonical, "://")
	return "_outside/" + scheme + "/" + strings.TrimPrefix(path, "/")
}

// Empty reports whether the record names no file.
func (r *Record) Empty() bool { return r == nil || len(r.files) == 0 }

// Add records a file. rows is nil unless it is a data file.
func (r *Record) Add(location string, rows *roaring64.Bitmap) { r.add(r.nameOf(location), rows) }

func (r *Record) add(name string, rows *roaring64.Bitmap) {
	switch known := r.files[name]; {
	case known == nil:
		r.files[name] = rows
	case rows != nil:
		r.files[name] = roaring64.Or(known, rows)
	}
}

// GiveUp marks every file of the record as one that is deleted.
func (r *Record) GiveUp() {
	for name := range r.files {
		r.givenUp[name] = true
	}
}

// Merge adds all that another record has.
func (r *Record) Merge(other *Record) {
	if other == nil {
		return
	}
	for name, rows := range other.files {
		r.add(name, rows)
		if other.givenUp[name] {
			r.givenUp[name] = true
		}
	}
}

// Has reports whether a file holds erased rows, or leads to one that does.
func (r *Record) Has(location string) bool {
	if r.Empty() {
		return false
	}
	_, found := r.files[r.nameOf(location)]
	return found
}

// HasSnapshot reports whether a snapshot leads to a file of the record. It is only known of those that existed at the
// erasure, but no later one is let in that does.
func (r *Record) HasSnapshot(s *metadata.Snapshot) bool {
	if r.Empty() {
		return false
	}
	return r.Has(s.ManifestList) || s.ManifestList == "" && slices.ContainsFunc(s.Manifests(), r.Has)
}

// Rows returns the positions of a data file's erased rows, or nil. They must not be changed.
func (r *Record) Rows(location string) *roaring64.Bitmap {
	if r.Empty() {
		return nil
	}
	return r.files[r.nameOf(location)]
}

// GivenUp reports whether an erasure was told to delete a file. Nothing may bring such a file back.
func (r *Record) GivenUp(location string) bool {
	return r != nil && len(r.givenUp) > 0 && r.givenUp[r.nameOf(location)]
}

// Readable returns the record with no file given up, for reading those that still exist.
func (r *Record) Readable() *Record { return &Record{prefix: r.prefix, files: r.files} }

// Covers reports whether merging another record would add nothing.
func (r *Record) Covers(other *Record) bool {
	if r.Empty() {
		return other.Empty()
	}
	for name, rows := range other.files {
		known, found := r.files[name]
		if !found || other.givenUp[name] && !r.givenUp[name] {
			return false
		}
		if rows != nil && (known == nil || !roaring64.AndNot(rows, known).IsEmpty()) {
			return false
		}
	}
	return true
}
