package timeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/backfloe/backfloe/internal/iceberg/finder"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// LoadToRecover is Load for a recovery, or for a read that Backfloe does itself. The table's states then take the
// files that are not in their place from the bucket's versions. What an engine will read needs Load.
func LoadToRecover(ctx context.Context, w *warehouse.Warehouse, o *record.Object) (*Table, error) {
	t, err := Load(ctx, w, o)
	t.findsLostFiles = true
	return t, err
}

// Finder gets the table's files from wherever they can be had.
func (t *Table) Finder() *finder.Finder { return t.lost.finder }

// stateFinder is the Finder for a tablefiles.State.
func (t *Table) stateFinder() *finder.Finder {
	if !t.findsLostFiles {
		return nil
	}
	return t.Finder()
}

// FoundWarnings tells a reader of the files that were read from the bucket's versions.
func (t *Table) FoundWarnings() []string {
	found := t.Finder().Found()
	if len(found) == 0 {
		return nil
	}
	source := "the bucket's versions"
	if slices.Contains(slices.Collect(maps.Values(found)), finder.Backup) {
		source += " or the backup"
	}
	warning := fmt.Sprintf("Files of %s that have been deleted or overwritten were read from %s: %d.",
		t.Name(), source, len(found))
	if t.LacksFiles() {
		warning += " Engines can't read them until the heal action puts them back."
	}
	return []string{warning}
}

// LacksFiles reports whether a snapshot that is still in the metadata has been seen to lack a file in its place.
func (t *Table) LacksFiles() bool {
	return slices.ContainsFunc(t.Finder().Damaged(), func(id int64) bool { return t.Current.Table.Snapshot(id) != nil })
}

// SnapshotsToKeepWhole returns the snapshots in the metadata whose files may come back. Of the others, it counts those
// that have lost their manifest list.
func (t *Table) SnapshotsToKeepWhole(ctx context.Context) (snapshots []*metadata.Snapshot, givenUp int, _ error) {
	for snapshot := range t.Current.Table.Snapshots() {
		forbidden, err := t.lost.forbidsSnapshot(ctx, snapshot.ID)
		if err == nil && forbidden == nil {
			snapshots = append(snapshots, snapshot)
		} else if err == nil && snapshot.ManifestList != "" {
			_, err = t.Finder().Find(ctx, finder.File{
				Location: snapshot.ManifestList, Size: finder.UnknownSize, AddedBy: snapshot.ID, NeededBy: snapshot.ID,
				WrittenByMs: t.Updated.TimeMs,
			})
		}
		if errors.Is(err, objstore.ErrNotFound) {
			givenUp++
		} else if err != nil && !errors.Is(err, objstore.ErrOutsideRoots) {
			return nil, 0, err
		}
	}
	return snapshots, givenUp, nil
}

// lostFiles is the finder.Catalog of a table: the one place that says which files may come back.
type lostFiles struct {
	t       *Table
	catalog *warehouse.State
	now     time.Time
	finder  *finder.Finder

	// inWindow has the ids of the snapshots that are known to be inside the window without a search.
	inWindow sync.Map

	// lock guards the rest, and is held while history is read.
	lock *semaphore.Weighted
	// retained has the snapshots that were needed at any moment since a time.
	retained map[int64]map[int64]bool
	// committedMs covers the versions after unread.
	committedMs map[int64]int64
	unread      int64
}

func newLostFiles(t *Table) *lostFiles {
	l := &lostFiles{
		t: t, catalog: t.w.Cached(), now: t.w.Now(), lock: semaphore.NewWeighted(1),
		retained: map[int64]map[int64]bool{}, committedMs: map[int64]int64{}, unread: t.Version,
	}
	folders := t.Folders()
	for _, id := range t.Sources {
		if source := l.catalog.Object(id); source != nil {
			folders = slices.Concat(folders, source.Folders())
		}
	}
	l.finder = finder.New(t.w.Files(), l, folders)
	return l
}

func (l *lostFiles) Versioning(ctx context.Context, location string, fresh bool) (objstore.Versioning, error) {
	return l.t.w.Versioning(ctx, location, fresh)
}

func (l *lostFiles) HasBackup() bool { return l.t.w.HasBackup() }

func (l *lostFiles) BackupFiles(ctx context.Context) (objstore.Store, error) {
	return l.t.w.BackupFiles(ctx)
}

// CommitTime prefers the log's time to the snapshot's, which is by the writer's clock.
func (l *lostFiles) CommitTime(ctx context.Context, snapshotID int64) (time.Time, error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return time.Time{}, err
	}
	defer l.lock.Release(1)
	if err := l.findCommit(ctx, snapshotID); err != nil {
		return time.Time{}, err
	}
	if ms, found := l.committedMs[snapshotID]; found {
		return time.UnixMilli(ms), nil
	}
	if snapshot := l.t.Current.Table.Snapshot(snapshotID); snapshot != nil {
		return time.UnixMilli(snapshot.TimestampMs), nil
	}
	return time.Time{}, nil
}

// findCommit reads on back through history until it meets the version that added a snapshot.
func (l *lostFiles) findCommit(ctx context.Context, snapshotID int64) error {
	if _, found := l.committedMs[snapshotID]; found || l.unread < 0 || snapshotID <= 0 {
		return nil
	}
	for version, err := range l.t.w.Versions(ctx, l.t.Object, l.unread, 0) {
		if err != nil {
			return err
		}
		l.unread = version.Version - 1
		// These bring snapshots that were committed elsewhere, and earlier.
		if version.Summary.Operation == record.OpRegister || version.Version == 0 && len(version.Sources) > 0 {
			continue
		}
		for _, id := range version.Summary.Snapshots {
			l.committedMs[id] = version.TimeMs
		}
		if _, found := l.committedMs[snapshotID]; found {
			break
		}
	}
	return nil
}

func (l *lostFiles) Forbids(ctx context.Context, file finder.File, deleted time.Time) (*finder.Cause, error) {
	if gone, err := l.t.w.Erased(ctx, l.t.UUID); err != nil || gone.GivenUp(file.Location) {
		return finder.Erased, err
	}
	if forbidden, err := l.forbidsSnapshot(ctx, file.NeededBy); forbidden != nil || err != nil {
		return forbidden, err
	}
	vacuumed, err := l.vacuumed()
	if err != nil {
		return nil, err
	}
	if condemned, err := l.t.w.Condemned(ctx, l.t.w.Cached(), vacuumed, file.Location, deleted); !condemned {
		return nil, err
	}
	return finder.Condemned, nil
}

// vacuumed goes by the newest state that this replica has, since a vacuum may run while files are put back.
func (l *lostFiles) vacuumed() (record.VacuumStatus, error) {
	return l.t.w.Cached().VacuumStatus(l.t.ID)
}

// forbidsSnapshot says why a snapshot's files may not come back, or returns nil.
func (l *lostFiles) forbidsSnapshot(ctx context.Context, id int64) (*finder.Cause, error) {
	o := l.t.Object
	vacuumed, err := l.vacuumed()
	if err != nil || o.Dropped == record.DropErased {
		return finder.Condemned, err
	}
	windowStart := l.now.Add(-l.catalog.Policy(o).Window)
	if _, known := l.inWindow.Load(id); known && o.Live() {
		return nil, nil
	}
	inWindow, err := l.neededSince(ctx, id, max(windowStart.UnixMilli(), vacuumed.GivenUpMs))
	if inWindow || err != nil {
		return nil, err
	}
	if !l.t.IncludeExpired {
		return finder.PastWindow, nil
	}
	if vacuumed.InFailSafe(o) && l.isRef(id) {
		return nil, nil
	}
	// Vacuum forgets which files it has deleted, so any that it had given up may be one of them.
	if vacuumed.HasCondemned {
		if kept, err := l.neededSince(ctx, id, vacuumed.GivenUpMs); !kept {
			return finder.Condemned, err
		}
	}
	if inFailSafe, err := l.neededSince(ctx, id, windowStart.Add(-l.t.w.FailSafe()).UnixMilli()); !inFailSafe {
		return finder.PastFailSafe, err
	}
	return nil, nil
}

func (l *lostFiles) isRef(id int64) bool {
	for _, ref := range l.t.Current.Table.Refs() {
		if ref.SnapshotID == id {
			return true
		}
	}
	return false
}

// neededSince reports whether a window from sinceMs on covers a snapshot. It always covers tags and branches, and
// what the table's own settings keep.
func (l *lostFiles) neededSince(ctx context.Context, id, sinceMs int64) (bool, error) {
	if !l.t.Live() && l.t.MovedMs < sinceMs {
		return false, nil
	}
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer l.lock.Release(1)
	if l.retained[sinceMs][id] || l.isRef(id) {
		return true, nil
	}
	if l.retained[sinceMs] == nil {
		pins, err := l.catalog.Pins(l.t.ID)
		if err != nil {
			return false, err
		}
		retained, err := l.t.w.Retained(ctx, l.t.Object, l.t.Current, sinceMs, pins)
		if err != nil {
			return false, err
		}
		for _, snapshot := range l.keptBySettings() {
			retained[snapshot.ID] = true
		}
		l.retained[sinceMs] = retained
	}
	return l.retained[sinceMs][id], nil
}

// keptBySettings returns the snapshots that vacuum does not expire, whatever the window. While one of them can't be
// read, it deletes nothing in any table.
func (l *lostFiles) keptBySettings() (kept []*metadata.Snapshot) {
	table := l.t.Current.Table
	if warehouse.KeepsFiles(l.t.Object, table.Properties()) {
		return slices.Collect(table.Snapshots())
	}
	for _, ref := range table.Refs() {
		kept = append(kept, table.AskedToKeep(ref, l.now.UnixMilli())...)
	}
	return kept
}
