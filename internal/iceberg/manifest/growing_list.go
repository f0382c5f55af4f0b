package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
)

// maxRecent is how many manifests a GrowingList encodes again for each file that is made of it.
const maxRecent = 64

// ErrNotMergeable starts each error that says why an append can't follow another snapshot than its parent.
var ErrNotMergeable = errors.New("it can't be merged")

// GrowingList is a manifest list to which appends can be added at a cost that does not grow with its length.
// It is immutable. The zero value is empty.
type GrowingList struct {
	// recent are the newest manifests. older has the others, as compressed Avro blocks that later lists share.
	recent []listEntry
	older  [][]byte
	// formatVersion is that of the blocks.
	formatVersion int
	length        int
	live          fingerprint
}

// fingerprint stands for a set of manifests, in any order.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

// fingerprintOf leaves out the manifests with no live file, since some appends drop them.
func fingerprintOf(entries []listEntry) (sum fingerprint) {
	for _, entry := range entries {
		if orUnknown(entry.AddedFiles) != 0 || orUnknown(entry.ExistingFiles) != 0 {
			sum += fingerprint(maphash.String(fingerprintSeed, entry.Path))
		}
	}
	return sum
}

// ReadGrowingList reads a snapshot's list.
func ReadGrowingList(ctx context.Context, store objstore.Store, snapshot *metadata.Snapshot) (*GrowingList, error) {
	if snapshot.ManifestList == "" {
		return nil, fmt.Errorf("%w: the snapshot %d has no manifest list", ErrNotMergeable, snapshot.ID)
	}
	entries, err := readList(ctx, store, snapshot)
	if err != nil {
		return nil, err
	}
	return &GrowingList{recent: entries, length: len(entries), live: fingerprintOf(entries)}, nil
}

// Len is the number of manifests.
func (l *GrowingList) Len() int { return l.length }

// MemoryBytes is about how much memory the list takes, with what it shares.
func (l *GrowingList) MemoryBytes() int64 {
	const typicalEntryBytes = 400
	size := (len(l.recent) + 1) * typicalEntryBytes
	for _, block := range l.older {
		size += len(block)
	}
	return int64(size)
}

// With returns the list with an append's manifests in front, as the list of the table's next snapshot.
// rowIDs is how many row ids that gives out.
func (l *GrowingList) With(added *Appended, table *metadata.Table) (next *GrowingList, rowIDs int64, err error) {
	if len(l.older) > 0 && l.formatVersion != table.FormatVersion() {
		return nil, 0, fmt.Errorf("%w: the table's format has changed", ErrNotMergeable)
	}
	next = &GrowingList{
		recent: slices.Concat(added.own, l.recent), older: l.older, formatVersion: table.FormatVersion(),
		length: l.length + len(added.own), live: l.live + fingerprintOf(added.own),
	}
	for i := range next.recent {
		entry := &next.recent[i]
		if i < len(added.own) {
			entry.Sequence = table.LastSequenceNumber() + 1
			entry.MinSequence = entry.Sequence
			entry.FirstRowID = nil
		}
		// An entry without partition summaries would be written with empty ones, which Java can't evaluate.
		spec := table.Spec(int(entry.SpecID))
		if !entry.counted() || spec == nil || entry.Partitions == nil && len(spec.Fields) > 0 {
			return nil, 0, fmt.Errorf("%w: the list does not describe %s in full", ErrNotMergeable, entry.Path)
		}
		if table.FormatVersion() >= 3 && entry.FirstRowID == nil && entry.holdsData() {
			entry.FirstRowID = new(table.NextRowID() + rowIDs)
			rowIDs += *entry.AddedRows + *entry.ExistingRows
		}
	}
	if len(next.recent) > maxRecent {
		_, blocks, err := encodeBlocks(next.recent, table.FormatVersion(), &metadata.Snapshot{})
		if err != nil {
			return nil, 0, err
		}
		next.recent = nil
		next.older = slices.Concat(blocks, l.older)
	}
	return next, rowIDs, nil
}

// Encode returns the file of a list that With has made for a snapshot.
func (l *GrowingList) Encode(snapshot *metadata.Snapshot) ([]byte, error) {
	start, blocks, err := encodeBlocks(l.recent, formatVersionOf(snapshot), snapshot)
	if err != nil {
		return nil, err
	}
	header, marker := start[:len(start)-avrofile.SyncBytes], start[len(start)-avrofile.SyncBytes:]
	return bytes.Join(slices.Concat([][]byte{header}, blocks, l.older, [][]byte{nil}), marker), nil
}

// encodeBlocks returns a list's header with its marker, and its blocks without theirs. A block stands alone, so it fits
// in any list of the same format.
func encodeBlocks(
	entries []listEntry, formatVersion int, of *metadata.Snapshot,
) (start []byte, blocks [][]byte, err error) {
	var firstRowID int64
	if of.FirstRowID != nil {
		firstRowID = *of.FirstRowID
	}
	var content bytes.Buffer
	if err := iceberg.WriteManifestList(formatVersion, &content, of.ID, of.ParentID, &of.SequenceNumber, firstRowID,
		filesOf(entries, formatVersion)); err != nil {
		return nil, nil, fmt.Errorf("write a manifest list: %w", err)
	}
	_, rest, err := avrofile.CutHeader(content.Bytes())
	if err != nil {
		return nil, nil, err
	}
	// The marker is random, so no block holds it. The file ends with one.
	blocks = bytes.Split(bytes.Clone(rest[avrofile.SyncBytes:]), rest[:avrofile.SyncBytes])
	return content.Bytes()[:content.Len()-len(rest)+avrofile.SyncBytes], blocks[:len(blocks)-1], nil
}

func (e listEntry) holdsData() bool {
	return iceberg.ManifestContent(e.Content) == iceberg.ManifestContentData
}

func (e listEntry) counted() bool {
	return min(orUnknown(e.AddedFiles), orUnknown(e.ExistingFiles), orUnknown(e.DeletedFiles)) >= 0 &&
		min(orUnknown(e.AddedRows), orUnknown(e.ExistingRows), orUnknown(e.DeletedRows)) >= 0
}
