package manifest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
)

// List returns a snapshot's manifests. A nil snapshot has none.
func List(
	ctx context.Context, store objstore.Store, snapshot *metadata.Snapshot,
) (manifests []iceberg.ManifestFile, err error) {
	if snapshot == nil {
		return nil, nil
	}
	if snapshot.ManifestList == "" {
		return listInline(ctx, store, snapshot)
	}
	entries, err := readList(ctx, store, snapshot)
	return filesOf(entries, formatVersionOf(snapshot)), err
}

func filesOf(entries []listEntry, formatVersion int) (manifests []iceberg.ManifestFile) {
	for _, entry := range entries {
		manifests = append(manifests, entry.file(formatVersion))
	}
	return manifests
}

func readList(
	ctx context.Context,
	store objstore.Store,
	snapshot *metadata.Snapshot,
) (manifests []listEntry, err error) {
	content, err := store.Get(ctx, snapshot.ManifestList, maxBytes)
	if err != nil {
		return nil, err
	}
	defer asCorrupt(snapshot.ManifestList, &err)
	if manifests, err = decodeList(content); err != nil {
		return nil, err
	}
	// Avro has no end mark: a list cut off after its header reads as an empty one.
	if files, _ := strconv.ParseInt(snapshot.Summary()["total-data-files"], 10, 64); len(manifests) == 0 && files > 0 {
		return nil, fmt.Errorf("it is empty, but the snapshot has %d data files", files)
	}
	return manifests, nil
}

// formatVersionOf is the table's format when a snapshot was made. The list's header may lack it, or be wrong.
func formatVersionOf(snapshot *metadata.Snapshot) int {
	switch {
	case snapshot.FirstRowID != nil:
		return 3
	case snapshot.SequenceNumber > 0:
		return 2
	}
	return 1
}

// listEntry is a record of a manifest list of any format. Where a field is null or absent, zero is what Java
// takes it for, unless the field is a pointer.
type listEntry struct {
	Path          string                  `avro:"manifest_path"`
	Length        int64                   `avro:"manifest_length"`
	SpecID        int32                   `avro:"partition_spec_id"`
	Content       int32                   `avro:"content"`
	Sequence      int64                   `avro:"sequence_number"`
	MinSequence   int64                   `avro:"min_sequence_number"`
	SnapshotID    *int64                  `avro:"added_snapshot_id"`
	AddedFiles    *int32                  `avro:"added_files_count"`
	ExistingFiles *int32                  `avro:"existing_files_count"`
	DeletedFiles  *int32                  `avro:"deleted_files_count"`
	AddedRows     *int64                  `avro:"added_rows_count"`
	ExistingRows  *int64                  `avro:"existing_rows_count"`
	DeletedRows   *int64                  `avro:"deleted_rows_count"`
	Partitions    *[]iceberg.FieldSummary `avro:"partitions"`
	KeyMetadata   []byte                  `avro:"key_metadata"`
	FirstRowID    *int64                  `avro:"first_row_id"`
}

func decodeList(content []byte) (manifests []listEntry, err error) {
	file, err := makeRegular(content, listRecord)
	if err != nil {
		return nil, err
	}
	schema, err := file.schema.parsed()
	if err != nil {
		return nil, err
	}
	err = avrofile.EachRecord(file.header, file.records, schema, func(entry listEntry) error {
		if entry.Path == "" {
			return errors.New("one of its records names no manifest")
		}
		manifests = append(manifests, entry)
		return nil
	})
	return manifests, err
}

func (e listEntry) file(formatVersion int) iceberg.ManifestFile {
	builder := iceberg.NewManifestFile(formatVersion, e.Path, e.Length, e.SpecID, orUnknown(e.SnapshotID)).
		Content(iceberg.ManifestContent(e.Content)).SequenceNum(e.Sequence, e.MinSequence).KeyMetadata(e.KeyMetadata).
		AddedFiles(orUnknown(e.AddedFiles)).AddedRows(orUnknown(e.AddedRows)).
		ExistingFiles(orUnknown(e.ExistingFiles)).ExistingRows(orUnknown(e.ExistingRows)).
		DeletedFiles(orUnknown(e.DeletedFiles)).DeletedRows(orUnknown(e.DeletedRows))
	if e.Partitions != nil {
		builder.Partitions(append([]iceberg.FieldSummary{}, *e.Partitions...))
	}
	file := builder.Build()
	if e.FirstRowID != nil { // The builder has no method for it.
		reflect.ValueOf(file).Elem().FieldByName("FirstRowIDValue").Set(reflect.ValueOf(e.FirstRowID))
	}
	return file
}

func orUnknown[T int32 | int64](value *T) T {
	if value == nil {
		return -1
	}
	return *value
}

// listInline describes the manifests of an early format 1 snapshot, which names them itself.
func listInline(
	ctx context.Context, store objstore.Store, snapshot *metadata.Snapshot,
) ([]iceberg.ManifestFile, error) {
	var manifests []iceberg.ManifestFile
	for _, location := range snapshot.Manifests() {
		m, err := fetch(ctx, store, location)
		if err != nil {
			return nil, err
		}
		entry := listEntry{Path: location, Length: m.size, SpecID: m.Layout.specID, SnapshotID: &snapshot.ID}
		manifests = append(manifests, entry.file(1))
	}
	return manifests, nil
}

// Unlisted describes a manifest that no list names. Any other file is ErrCorrupt.
func Unlisted(ctx context.Context, store objstore.Store, location string) (iceberg.ManifestFile, error) {
	// The header is enough to tell, and a data file can be large.
	info, err := store.Stat(ctx, location)
	if err != nil {
		return nil, err
	}
	file, err := avrofile.Open(ctx, store, location, info.Size, avrofile.UnknownRows)
	if errors.Is(err, avrofile.ErrCorrupt) || err == nil && file.Header()["partition-spec"] == nil {
		return nil, fmt.Errorf("%s: %w", location, ErrCorrupt)
	} else if err != nil {
		return nil, err
	}
	specID, _ := strconv.ParseInt(string(file.Header()["partition-spec-id"]), 10, 32)
	entry := listEntry{Path: location, Length: info.Size, SpecID: int32(specID), SnapshotID: new(int64(0))}
	if string(file.Header()["content"]) == iceberg.ManifestContentDeletes.String() {
		entry.Content = int32(iceberg.ManifestContentDeletes)
	}
	return entry.file(2), nil
}
