package testlake

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Stream is a long run of appends to one table, one a second.
type Stream struct {
	Commits int
	// MaxSnapshots is how many snapshots the metadata keeps, or 0 for all.
	MaxSnapshots int
	// ManifestList gives the location of the list of append i. The default is that of main's head.
	ManifestList func(i int) string
}

// Stream puts appends straight into the log, with their history pages, and writes only the last one's metadata file.
// Real commits would take time that grows with the square of their number. The table's last version must be an append.
func (l *Lake) Stream(name ident.Name, stream Stream) {
	l.T.Helper()
	table, o := l.Meta(name), l.W.Cached().Find(record.KindTable, name)
	model, err := l.W.Version(l.Ctx, o, o.Version)
	require.NoError(l.T, err)
	require.Equal(l.T, record.OpAppend, model.Summary.Operation)
	var kept []int64
	for snapshot := range table.Snapshots() {
		kept = append(kept, snapshot.ID)
	}
	head := table.Head(metadata.MainBranch)
	var added, moves []metadata.Update
	var removed []int64
	for i := range stream.Commits {
		l.Clock.Pass(time.Second)
		list := head.ManifestList
		if stream.ManifestList != nil {
			list = stream.ManifestList(i)
		}
		updates := SparkAppend(*o.Head.SnapshotID, table.LastSequenceNumber()+int64(i)+1, l.W.Now(), list)
		id := updates[0].Snapshot.ID
		added = append(added, updates[0])
		moves = append(moves, updates[1])
		kept = append(kept, id)
		change := &record.Change{Record: o.Record, Previous: o.Updated.Position, Summary: model.Summary}
		change.Summary.Snapshots = []int64{id}
		if excess := len(kept) - stream.MaxSnapshots; stream.MaxSnapshots > 0 && excess > 0 {
			updates = append(updates, metadata.RemoveSnapshots(kept[:excess]...))
			change.Summary.Parameters = map[string]string{"snapshots_expired": fmt.Sprint(excess)}
			removed, kept = append(removed, kept[:excess]...), kept[excess:]
		}
		change.Version++
		change.Head.SnapshotID = &id
		if l.W.Cached().Format() >= 2 {
			change.Streak = o.Streak.Next(&change.Summary)
		}
		change.File.Location = StreamedFile(o.Location, change.Version)
		change.Payload, err = json.Marshal(record.Payload{Updates: updates, AppliedMs: l.W.Now().UnixMilli()})
		require.NoError(l.T, err)
		if i == stream.Commits-1 {
			// Apart from the additions, each move of main gets its line in the snapshot log.
			if len(removed) > 0 {
				moves = append(moves, metadata.RemoveSnapshots(removed...))
			}
			last := table
			for _, updates := range [][]metadata.Update{added, moves} {
				last, err = metadata.ApplyTable(last, updates,
					metadata.Stamp{NowMs: l.W.Now().UnixMilli(), BaseLocation: model.File.Location})
				require.NoError(l.T, err)
			}
			change.File = record.FileOf(change.File.Location, last.JSON())
			require.NoError(l.T, l.Bucket.Put(l.Ctx, change.File.Location, last.JSON()))
		}
		l.Log(&record.Commit{Nonce: record.NewID(), Author: model.Author, Changes: []*record.Change{change}})
		o = l.W.Cached().Object(o.ID)
		if o.Version%record.PageSize == 0 {
			require.NoError(l.T, l.W.RewritePage(l.Ctx, o, o.Version/record.PageSize-1))
		}
	}
	l.W.Log().AwaitQuiet(l.Ctx)
}

// StreamedFile is the location that Stream gives the metadata file of a version.
func StreamedFile(home string, version int64) string {
	id := uuid.NewMD5(uuid.Nil, fmt.Append(nil, home, version))
	return fmt.Sprintf("%s/metadata/%05d-%s.metadata.json", home, version, id)
}

// Log puts a commit into the log unchecked.
func (l *Lake) Log(commit *record.Commit) {
	_, err := l.W.Log().Append(l.Ctx, commitlog.Proposal[*warehouse.State, record.Commit]{
		Commit: commit, Valid: func(*warehouse.State) bool { return true },
	})
	require.NoError(l.T, err)
}

// SparkAppend returns the updates of an append to main, with a summary as long as Spark's.
func SparkAppend(parent, sequence int64, now time.Time, list string) []metadata.Update {
	id := rand.Int64()
	snapshot := fmt.Appendf(nil, `{"sequence-number":%d,"snapshot-id":%d,"parent-snapshot-id":%d,"timestamp-ms":%d,`+
		`"summary":{"operation":"append","spark.app.id":"local-1767225600000","added-data-files":"1",`+
		`"added-records":"1","added-files-size":"1024","changed-partition-count":"1","total-records":"%[1]d",`+
		`"total-files-size":"%[1]d000","total-data-files":"%[1]d","total-delete-files":"0",`+
		`"total-position-deletes":"0","total-equality-deletes":"0","engine-version":"4.1.0",`+
		`"app-id":"local-1767225600000","engine-name":"spark","iceberg-version":"Apache Iceberg 1.12.0"},`+
		`"manifest-list":%[5]q,"schema-id":0}`, sequence, id, parent, now.UnixMilli(), list)
	return []metadata.Update{
		metadata.AddSnapshot(snapshot),
		metadata.SetRef(metadata.MainBranch, metadata.Ref{Type: metadata.BranchRef, SnapshotID: id}),
	}
}
