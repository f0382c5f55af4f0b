package metadata

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const noSnapshot = -1

// Snapshot is one state of a table's rows. It owns its bytes, so versions of a table can share it
// without keeping each other alive. Only those of a very large document point into that.
type Snapshot struct {
	ID                          int64
	ParentID                    *int64
	SequenceNumber, TimestampMs int64
	SchemaID                    *int
	// ManifestList is empty for an old snapshot that lists its Manifests itself.
	ManifestList string
	// FirstRowID and AddedRows are set from format 3 on.
	FirstRowID, AddedRows *int64

	raw string
}

func parseSnapshot(n node) (*Snapshot, error) { return parseSnapshotIn(n, string(n.raw)) }

// parseSnapshotIn parses a snapshot that keeps raw, which has the node's bytes.
func parseSnapshotIn(n node, raw string) (*Snapshot, error) {
	r := read(n)
	s := &Snapshot{
		ID:          r.long("snapshot-id"),
		TimestampMs: r.long("timestamp-ms"),
		SchemaID:    r.optionalInt("schema-id"),
		FirstRowID:  r.optionalLong("first-row-id"),
		AddedRows:   r.optionalLong("added-rows"),
		raw:         raw,
	}
	if r.has("parent-snapshot-id") {
		s.ParentID = new(r.long("parent-snapshot-id"))
	}
	if r.has("sequence-number") {
		s.SequenceNumber = r.long("sequence-number")
	}
	if r.has("summary") {
		for _, entry := range r.members("summary") {
			r.expect(entry.is('"'), "each value in summary", entry, "a string")
		}
	}
	r.optionalText("key-id")
	if r.has("manifests") && !r.has("manifest-list") {
		r.texts("manifests")
		s.FirstRowID, s.AddedRows = nil, nil // as Java reads it
	} else {
		s.ManifestList = r.text("manifest-list")
		if at := strings.Index(s.raw, s.ManifestList); at >= 0 {
			s.ManifestList = s.raw[at : at+len(s.ManifestList)] // one copy in memory, not two
		}
	}
	switch {
	case s.FirstRowID != nil && s.AddedRows == nil:
		r.failf("added-rows is required when first-row-id is set")
	case s.FirstRowID != nil && *s.FirstRowID < 0, s.AddedRows != nil && *s.AddedRows < 0:
		r.failf("first-row-id and added-rows can't be negative")
	}
	return s, r.within("snapshot")
}

// JSON returns the snapshot as it was written.
func (s *Snapshot) JSON() []byte { return []byte(s.raw) }

// Summary decodes the summary, "operation" included, into a new map.
func (s *Snapshot) Summary() map[string]string {
	const usualEntries = 16
	summary := make(map[string]string, usualEntries)
	// A copy, so that a value which is kept does not keep a whole document alive.
	entries := strings.Clone(gjson.Get(s.raw, "summary").Raw)
	gjson.Parse(entries).ForEach(func(key, value gjson.Result) bool {
		summary[textOf(key)] = textOf(value)
		return true
	})
	return summary
}

// textOf is the string's value as unquote has it, which differs from gjson's on broken surrogate pairs.
func textOf(text gjson.Result) string {
	if strings.Contains(text.Raw, `\`) {
		return unquote([]byte(text.Raw))
	}
	return text.Str
}

// Manifests returns the manifests of a snapshot that has no manifest list.
func (s *Snapshot) Manifests() []string {
	if s.ManifestList != "" {
		return nil
	}
	r := read(rescan(s.JSON()))
	return r.texts("manifests")
}

// hasFilesOf reports whether s is what became of a snapshot that a client sent.
func (s *Snapshot) hasFilesOf(sent *Snapshot) bool {
	if s.ManifestList == sent.ManifestList {
		return slices.Equal(s.Manifests(), sent.Manifests())
	}
	return sent.ManifestList != "" && s.Summary()[MergedFromKey] == sent.ManifestList
}

// CompactionSnapshot is the Operation of a snapshot that changes no row.
const CompactionSnapshot = "replace"

// Operation is what the snapshot's summary says that it did, such as append.
func (s *Snapshot) Operation() string {
	return strings.Clone(textOf(gjson.Get(s.raw, "summary.operation")))
}
