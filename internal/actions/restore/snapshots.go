package restore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// snapshotQueue restores snapshots in the background.
type snapshotQueue struct {
	*errgroup.Group
	ctx   context.Context
	files *files
}

// eachSnapshot restores the snapshots that find adds to a queue.
func (j *job) eachSnapshot(ctx context.Context, find func(context.Context, snapshotQueue) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + width)
	group.Go(func() error {
		return parallel.Try(func() error { return find(ctx, snapshotQueue{group, ctx, j.files}) })
	})
	return group.Wait()
}

// add waits for a free worker. report is told what the snapshot lacks, or nil.
func (q snapshotQueue) add(snapshot *metadata.Snapshot, report func(*loss)) {
	q.Go(func() (err error) {
		defer parallel.RecoverInto(&err)
		lost, err := q.files.snapshot(q.ctx, snapshot)
		report(lost)
		return err
	})
}

// restorePresent restores the snapshots that the tables have at the cut.
func (j *job) restorePresent(ctx context.Context) error {
	objects := slices.DeleteFunc(
		slices.Collect(j.catalog.Objects()),
		func(o *record.Object) bool { return !hasFiles(o) },
	)
	advance := progress.Start(ctx, "restoring tables", int64(len(objects)))
	return j.eachSnapshot(ctx, func(ctx context.Context, queue snapshotQueue) error {
		reading := newPool()
		return parallel.Each(ctx, len(objects), width/4, func(ctx context.Context, i int) error {
			defer advance(1)
			return reading.With(ctx, objects[i].File.Bytes, func() error {
				return j.queuePresent(ctx, queue, objects[i])
			})
		})
	})
}

func (j *job) queuePresent(ctx context.Context, queue snapshotQueue, o *record.Object) error {
	document, err := j.source.ReadDocument(ctx, o)
	if lacksDocument(err) {
		j.losses.add(
			o,
			true,
			&loss{why: "the backup lacks " + o.File.Location, erased: j.files.givenUp(o.File.Location)},
		)
		return nil
	}
	if err != nil || document.Table == nil {
		return err
	}
	// Its manifests can't be read, but where no path changes they need not be.
	if tablefiles.Encrypted(document.Table) && !slices.ContainsFunc(o.Folders(), j.paths.Moves) {
		return j.files.folders(ctx, o.Folders())
	}
	heads := map[int64]bool{}
	for _, ref := range document.Table.Refs() {
		heads[ref.SnapshotID] = heads[ref.SnapshotID] || ref.IsBranch()
	}
	for snapshot := range document.Table.Snapshots() {
		queue.add(snapshot, func(lost *loss) { j.losses.add(o, heads[snapshot.ID], lost) })
	}
	return nil
}

// lacksDocument includes a metadata file in a place that the backup was not allowed to read.
func lacksDocument(err error) bool {
	return errors.Is(err, problem.NotFound) || errors.Is(err, problem.BadRequest)
}

// pastOfTable is what a walk back through the log knows of one table.
type pastOfTable struct {
	vacuumed record.VacuumStatus
	// removed has the snapshots that left the table later, until the walk meets the change that added them.
	removed map[int64]bool
	// replaced says that a later register took the place of the whole table.
	replaced bool
}

// restorePast restores the snapshots that have been expired. It walks back, to meet each removal before its snapshot.
func (j *job) restorePast(ctx context.Context) error {
	advance := progress.Start(ctx, "restoring expired versions", j.cut.Position)
	tables := map[string]*pastOfTable{}
	return j.eachSnapshot(ctx, func(ctx context.Context, queue snapshotQueue) error {
		for changes, err := range parallel.Ordered(ctx, j.cut.Position, width,
			func(ctx context.Context, back int64) ([]snapshotChange, error) {
				return j.snapshotChanges(ctx, j.cut.Position-back)
			}) {
			if err != nil {
				return err
			}
			for _, change := range slices.Backward(changes) {
				if tables[change.table.ID] == nil {
					vacuumed, err := j.catalog.VacuumStatus(change.table.ID)
					if err != nil {
						return err
					}
					tables[change.table.ID] = &pastOfTable{vacuumed: vacuumed, removed: map[int64]bool{}}
				}
				j.queueExpired(queue, tables[change.table.ID], change)
			}
			advance(1)
		}
		return nil
	})
}

// queueExpired leaves out what vacuum has given up. The backup may still have that, but nothing would delete it here.
func (j *job) queueExpired(queue snapshotQueue, past *pastOfTable, change snapshotChange) {
	if !change.byVacuum && change.version >= past.vacuumed.RemovedFrom {
		for _, id := range change.removed {
			past.removed[id] = true
		}
	}
	for _, snapshot := range change.added {
		_, restored := j.files.lists.get(snapshot.ManifestList)
		if !restored && (past.removed[snapshot.ID] || past.replaced) {
			queue.add(snapshot, func(lost *loss) {
				// Without its list it was cleaned up, as an expired snapshot may be at any time.
				if lost != nil && lost.location != snapshot.ManifestList {
					j.losses.add(change.table, false, lost)
				}
			})
		}
		delete(past.removed, snapshot.ID)
	}
	if change.whole {
		past.replaced = change.timeMs >= past.vacuumed.GivenUpMs
	}
}

// snapshotChange is what one change did to a table's snapshots.
type snapshotChange struct {
	table           *record.Object
	version, timeMs int64
	byVacuum        bool
	added           []*metadata.Snapshot
	removed         []int64
	// whole says that added are all the snapshots of a new document.
	whole bool
}

func (j *job) snapshotChanges(ctx context.Context, position int64) (changes []snapshotChange, _ error) {
	entry, err := j.source.Log().Stored(ctx, position)
	if err != nil {
		return nil, err
	}
	for _, commit := range entry.Commits {
		for _, change := range commit.Changes {
			table := j.catalog.Object(change.ID)
			if !hasFiles(table) || table.Kind != record.KindTable {
				continue
			}
			data, err := j.payloadOf(ctx, change)
			if err != nil {
				return nil, err
			}
			var payload record.Payload
			if json.Unmarshal(data, &payload) != nil {
				continue // There is none, or the warehouse had lost it.
			}
			found := snapshotChange{
				table: table, version: change.Version, timeMs: entry.TimeMs,
				byVacuum: change.Summary.Operation == record.OpVacuum, added: record.AddedSnapshots(payload.Updates),
			}
			for _, update := range payload.Updates {
				found.removed = append(found.removed, update.SnapshotIDs...)
			}
			if document, err := metadata.ParseTable([]byte(payload.Document)); err == nil {
				found.added, found.whole = slices.Collect(document.Snapshots()), true
			}
			changes = append(changes, found)
		}
	}
	return changes, nil
}

// payloadOf returns nil for a change without a payload, or whose payload is lost.
func (j *job) payloadOf(ctx context.Context, change *record.Change) ([]byte, error) {
	if change.PayloadFile.Location == "" {
		return change.Payload, nil
	}
	return j.source.OwnFile(ctx, change.PayloadFile)
}
