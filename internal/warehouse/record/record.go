package record

import (
	"hash/crc32"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
)

// RootID is the id of the nameless namespace that holds the warehouse's own properties.
const RootID = "warehouse"

// Kind is what an object is.
type Kind string

// The kinds of object.
const (
	KindNamespace Kind = "namespace"
	KindTable     Kind = "table"
	KindView      Kind = "view"
)

// Record is all that the catalog needs to serve an object. Each change carries it whole, so a lost
// entry costs no more than its own changes.
type Record struct {
	// ID is the object's identity. Names are reused, and so are UUIDs.
	ID      string `json:"id"`
	Kind    Kind   `json:"kind"`
	Version int64  `json:"version"`
	// Parts holds the name, as a plain list because the log must not depend on how names are typed.
	Parts []string `json:"name"`
	// Dropped is empty for an object that exists.
	Dropped DropMode `json:"dropped,omitempty"`

	// Properties are a namespace's. Those of a table or view are in its metadata.
	Properties map[string]string `json:"properties,omitempty"`

	UUID     string `json:"uuid,omitempty"`
	Location string `json:"location,omitempty"`
	File     File   `json:"file,omitzero"`
	Head     Head   `json:"head,omitzero"`
	// OtherFolders are earlier locations, and those that its path properties have named.
	OtherFolders []string `json:"other_folders,omitempty"`
	// Retention and GCLocked repeat what its properties say, so that a policy needs no metadata file.
	Retention RetentionPolicy `json:"rules,omitzero"`
	GCLocked  bool            `json:"gc_locked,omitempty"`
	// RetentionAtDrop is the policy that was in force when it was dropped.
	RetentionAtDrop RetentionPolicy `json:"rules_at_drop,omitzero"`
	// DroppedFrom is the id of the namespace that it was dropped from. A later one of that name has no say over it.
	DroppedFrom string `json:"dropped_from,omitempty"`
	// Inputs repeats InputsProperty, so that lineage needs no metadata file.
	Inputs string `json:"inputs,omitempty"`
	// Sources are the ids of the tables whose files a clone shares.
	Sources []string `json:"sources,omitempty"`
	// DropAtMs is when a clone's time to live ends. 0 is never.
	DropAtMs int64 `json:"drop_at_ms,omitempty"`
	// CopiedAt is the last version that added files which Backfloe copied. Copies are named by it, so
	// interrupted work finds its own again and committed work never does.
	CopiedAt int64 `json:"copied_at,omitempty"`
	// Streak needs format 2.
	Streak Streak `json:"streak,omitzero"`
	// DefinedAt finds the object's Definition in the log.
	DefinedAt DefinedAt `json:"defined_at,omitzero"`
}

// Name is the object's full name.
func (r *Record) Name() ident.Name { return r.Parts }

// Live reports whether the object exists, as opposed to being dropped.
func (r *Record) Live() bool { return r.Dropped == "" }

// OwnsFiles is false once vacuum has ended the object, or it was given to another catalog.
func (r *Record) OwnsFiles() bool { return r.Dropped != DropErased && r.Dropped != DropRelease }

// DroppedID is the id of an object that is dropped, and empty for one that is not.
func (r *Record) DroppedID() string {
	if r.Live() {
		return ""
	}
	return r.ID
}

// Moves reports whether next has another name, or is dropped or brought back.
func (r *Record) Moves(next *Record) bool {
	return r.Live() != next.Live() || !r.Name().Equal(next.Name())
}

// DropMode says what may become of a dropped object's files.
type DropMode string

// The ways to be dropped.
const (
	// DropKeep leaves the files until someone purges them.
	DropKeep DropMode = "keep"
	// DropPurge hands the files to vacuum.
	DropPurge DropMode = "purge"
	// DropRelease says that the files now belong to another table or catalog.
	DropRelease DropMode = "release"
	// DropErased says that vacuum has condemned the files, so that there is no way back.
	DropErased DropMode = "erased"
)

// File is an object in the store, with what it takes to notice damage.
type File struct {
	Location string `json:"location"`
	// Bytes and CRC32C are those of the JSON, after any decompression.
	Bytes  int64  `json:"bytes"`
	CRC32C uint32 `json:"crc32c"`
}

// Head is what a reader of a table's main branch sees.
type Head struct {
	SnapshotID *int64 `json:"snapshot_id,omitempty"`
	SchemaID   int    `json:"schema_id,omitempty"`
	// Rows is nil when the snapshot's writer recorded no count.
	Rows       *int64 `json:"rows,omitempty"`
	HasDeletes bool   `json:"has_deletes,omitempty"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// FileOf describes the file at a location that holds data.
func FileOf(location string, data []byte) File {
	return File{Location: location, Bytes: int64(len(data)), CRC32C: crc32.Checksum(data, castagnoli)}
}

// Matches reports whether a document is, byte for byte, the one that was committed as this file.
func (f File) Matches(d Document) bool { return FileOf(f.Location, d.JSON()) == f }

// Definition is what a recovery needs of a past version, since engines delete old metadata files.
type Definition struct {
	Layout     metadata.Layout   `json:"layout,omitzero"`
	Properties map[string]string `json:"properties,omitempty"`
	// Branches are the heads of the branches other than main.
	Branches map[string]int64 `json:"branches,omitempty"`
}

// Folders are the canonical locations under which an object has ever been told to write.
func (r *Record) Folders() []string {
	if home, err := objstore.Canonical(r.Location); err == nil {
		return append([]string{home}, r.OtherFolders...)
	}
	return r.OtherFolders
}
