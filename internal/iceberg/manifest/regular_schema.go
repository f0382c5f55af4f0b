package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/avro"

	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
)

// recordFields has the names of the fields of each record, by id. A record goes by the field that holds it.
var recordFields = map[string]map[int]string{
	entryRecord: {0: "status", 1: "snapshot_id", 2: "data_file", 3: "sequence_number", 4: "file_sequence_number"},
	"data_file": {
		100: "file_path", 101: "file_format", 102: "partition", 103: "record_count", 104: "file_size_in_bytes",
		105: "block_size_in_bytes", 108: "column_sizes", 109: "value_counts", 110: "null_value_counts",
		111: "distinct_counts", 125: "lower_bounds", 128: "upper_bounds", 131: "key_metadata", 132: "split_offsets",
		134: "content", 135: "equality_ids", 137: "nan_value_counts", 140: "sort_order_id", 142: "first_row_id",
		143: "referenced_data_file", 144: "content_offset", 145: "content_size_in_bytes",
	},
	listRecord: {
		500: "manifest_path", 501: "manifest_length", 502: "partition_spec_id", 503: "added_snapshot_id",
		504: "added_files_count", 505: "existing_files_count", 506: "deleted_files_count", 507: "partitions",
		512: "added_rows_count", 513: "existing_rows_count", 514: "deleted_rows_count", 515: "sequence_number",
		516: "min_sequence_number", 517: "content", 519: "key_metadata", 520: "first_row_id",
	},
	"partitions": {509: "contains_null", 510: "lower_bound", 511: "upper_bound", 518: "contains_nan"},
}

// The top-level records.
const (
	entryRecord = "manifest_entry"
	listRecord  = "manifest_file"
)

// formerNames are what Java called some fields before 1.4.
var formerNames = map[string]string{
	"added_data_files_count": "added_files_count", "existing_data_files_count": "existing_files_count",
	"deleted_data_files_count": "deleted_files_count",
}

// regularSchema says how to read the files that were written with one Avro schema.
type regularSchema struct {
	// renamed decodes the file's own bytes.
	renamed []byte
	// reshaped is set if the records must be encoded again, with this schema.
	reshaped *avro.Schema
	// parsed decodes the records of a regularFile.
	parsed func() (*avro.Schema, error)
	// optionalSnapshotID says that a manifest's entries can inherit their snapshot id, as from format 2 on.
	optionalSnapshotID bool
	// partitionTypes has the Avro type of each partition field, by its id.
	partitionTypes map[int]string
}

func newRegularSchema(written []byte, record string) (*regularSchema, error) {
	written, err := avrofile.EditJSON(written, func(object map[string]any) {
		delete(object, "default") // Java reads files whose defaults don't fit their types.
		delete(object, "doc")     // The decoders parse the schema again for each file.
	})
	if err != nil {
		return nil, err
	}
	var root map[string]any
	if err := json.Unmarshal(written, &root); err != nil {
		return nil, err
	}
	s := &regularSchema{partitionTypes: map[int]string{}}
	s.parsed = sync.OnceValues(func() (*avro.Schema, error) {
		if s.reshaped != nil {
			return s.reshaped, nil
		}
		return avro.Parse(string(s.renamed))
	})
	s.rename(root, record)
	s.optionalSnapshotID = slices.ContainsFunc(fieldsOf(root), func(field map[string]any) bool {
		_, isUnion := field["type"].([]any)
		return field["name"] == "snapshot_id" && isUnion
	})
	if s.renamed, err = json.Marshal(root); err != nil || !reshape(root, record) {
		return s, err
	}
	reshaped, err := json.Marshal(root)
	if err != nil {
		return nil, err
	}
	s.reshaped, err = avro.Parse(string(reshaped))
	return s, err
}

func fieldsOf(record map[string]any) (fields []map[string]any) {
	list, _ := record["fields"].([]any)
	for _, element := range list {
		if field, ok := element.(map[string]any); ok {
			fields = append(fields, field)
		}
	}
	return fields
}

func idOf(field map[string]any) (int, bool) {
	id, ok := field["field-id"].(float64)
	return int(id), ok
}

// notNull returns the type of a field's values that aren't null.
func notNull(field map[string]any) any {
	branches, isUnion := field["type"].([]any)
	if !isUnion {
		return field["type"]
	}
	if at := slices.IndexFunc(branches, func(branch any) bool { return branch != "null" }); at >= 0 {
		return branches[at]
	}
	return "null"
}

// recordIn returns the record that a field holds, alone or in an array, or nil.
func recordIn(field map[string]any) map[string]any {
	typ, _ := notNull(field).(map[string]any)
	if items, isArray := typ["items"]; isArray {
		return recordIn(map[string]any{"type": items})
	}
	return typ
}

func knows(record string, name any) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(recordFields[record])),
		func(known string) bool { return known == name })
}

// rename gives the fields their usual names. A field that has one keeps it, whatever its id.
func (s *regularSchema) rename(record map[string]any, kind string) {
	fields := fieldsOf(record)
	for _, field := range fields {
		usual := formerNames[fmt.Sprint(field["name"])]
		if id, hasID := idOf(field); hasID && usual == "" {
			usual = recordFields[kind][id]
		}
		taken := slices.ContainsFunc(fields, func(other map[string]any) bool { return other["name"] == usual })
		if usual != "" && !taken && !knows(kind, field["name"]) {
			field["name"] = usual
		}
		if name := fmt.Sprint(field["name"]); name == "partition" {
			s.renamePartition(recordIn(field))
		} else if recordFields[name] != nil {
			s.rename(recordIn(field), name)
		}
	}
}

// renamePartition escapes letters beyond ASCII, and spells out a decimal or UUID type that is given only by the
// name of an earlier one.
func (s *regularSchema) renamePartition(record map[string]any) {
	defined := map[string]map[string]any{}
	for i, field := range fieldsOf(record) {
		field["name"] = avroName(fmt.Sprint(field["name"]))
		typ := notNull(field)
		if name, isName := typ.(string); isName && defined[name] != nil {
			definition := maps.Clone(defined[name])
			definition["name"] = fmt.Sprint(name, "_", i)
			typ = definition
			if branches, isUnion := field["type"].([]any); isUnion {
				branches[slices.Index(branches, any(name))] = definition
			} else {
				field["type"] = definition
			}
		}
		if definition, isObject := typ.(map[string]any); isObject {
			defined[fmt.Sprint(definition["name"])] = definition
			typ = definition["type"]
		}
		if id, hasID := idOf(field); hasID {
			s.partitionTypes[id] = fmt.Sprint(typ)
		}
	}
}

// reshape drops unknown fields, makes the records required and puts null first in a partition field's union. It
// reports whether that changed anything.
func reshape(record map[string]any, kind string) (changed bool) {
	kept := []any{}
	for _, field := range fieldsOf(record) {
		name := fmt.Sprint(field["name"])
		branches, isUnion := field["type"].([]any)
		switch {
		case kind == "partition":
			if isUnion && len(branches) == 2 && branches[1] == "null" {
				slices.Reverse(branches)
				changed = true
			}
		case !knows(kind, name):
			changed = true
			continue
		case name == "data_file" || name == "partition":
			field["type"] = notNull(field)
			changed = reshape(recordIn(field), name) || isUnion || changed
			if name == "partition" && len(fieldsOf(recordIn(field))) == 0 && isUnion {
				field["type"] = branches // Without fields, its value may well be null.
			}
		case name == "partitions":
			changed = reshape(recordIn(field), name) || changed
		}
		kept = append(kept, field)
	}
	if record != nil {
		record["fields"] = kept
	}
	return changed
}
