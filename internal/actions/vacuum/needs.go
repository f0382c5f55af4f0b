package vacuum

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// This file answers "which files does this object need?". It takes a warehouse and a state, and nothing of a run.

// roots are where an object's files are reached from. The zero value reaches none.
type roots struct {
	object   *record.Object
	document record.Document
	// files are those outside any snapshot: metadata and statistics files.
	files []string
	// required are snapshots whose every manifest must be readable, or what they need is unknown.
	required []*metadata.Snapshot
	// optional are snapshots that an engine may have deleted, in whole or in part. What is left of them counts.
	optional []*metadata.Snapshot
	// outOfReach says why a dropped object's document was not looked for: it lies outside the allowed roots.
	outOfReach error
	// mustReach makes it an error, and no loss, that an optional snapshot lies outside the allowed roots.
	mustReach bool
}

// rootsOf returns the roots of an object's document. A dropped object's files may be gone, its document too.
func rootsOf(ctx context.Context, w *warehouse.Warehouse, o *record.Object) (roots, error) {
	if o.Dropped == record.DropErased {
		return roots{object: o}, nil
	}
	d, err := w.Document(ctx, o)
	if err != nil && (o.Live() || !warehouse.IsLoss(err)) {
		return roots{}, err
	}
	r := newRoots(o, d)
	if isOutsideRoots(err) {
		r.outOfReach = err
	}
	return r, nil
}

func newRoots(o *record.Object, d record.Document) roots {
	r := roots{
		object: o, document: d, files: []string{o.File.Location, strings.TrimRight(o.Location, "/") + versionHint},
	}
	if d.Table == nil {
		return r
	}
	r.files = slices.Concat(r.files, d.Table.MetadataLog(), d.Table.StatisticsFiles())
	if o.Live() {
		r.required = slices.Collect(d.Table.Snapshots())
	} else {
		r.optional = slices.Collect(d.Table.Snapshots())
	}
	return r
}

// after returns the roots once an expiry, which may be nil, is applied.
func (r roots) after(e *expiry) (roots, error) {
	if e == nil || r.document.Table == nil {
		return r, nil
	}
	table, err := r.document.Table.After(expiryUpdates(e.tags, e.snapshots),
		metadata.Stamp{NowMs: e.nowMs, BaseLocation: r.object.File.Location})
	if err != nil {
		return roots{}, err
	}
	return newRoots(r.object, record.Document{Table: table}), nil
}

// neededRoots returns all that an object needs after an expiry: what its document still has, and the snapshots
// that a window from sinceMs on covers although an engine has expired them.
func neededRoots(
	ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, stored roots, e *expiry, sinceMs int64,
) (roots, error) {
	r, err := stored.after(e)
	if err != nil || r.document.Table == nil {
		return r, err
	}
	expired, err := expiredInWindow(ctx, w, catalog, r, sinceMs)
	// Nobody could mend a dropped table's history, so what is left of it counts.
	if err != nil && (r.object.Live() || !warehouse.IsLoss(err)) {
		return roots{}, err
	}
	r.optional = slices.Concat(r.optional, expired)
	return r, nil
}

func expiredInWindow(
	ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, r roots, sinceMs int64,
) ([]*metadata.Snapshot, error) {
	note, err := catalog.VacuumStatus(r.object.ID)
	if err != nil {
		return nil, err
	}
	retained, err := w.Retained(ctx, r.object, r.document, max(sinceMs, note.GivenUpMs), nil)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(retained, func(id int64, _ bool) bool { return r.document.Table.Snapshot(id) != nil })
	if len(retained) == 0 {
		return nil, nil
	}
	return w.BriefPastSnapshots(ctx, r.object, slices.Collect(maps.Keys(retained))...)
}

// removedRoots returns the snapshots that anything but vacuum has removed from version oldest on, and that are not
// kept. The next call can start from the version next.
func removedRoots(
	ctx context.Context, w *warehouse.Warehouse, stored, kept roots, oldest int64,
) (removed roots, next int64, err error) {
	o, table := stored.object, stored.document.Table
	if table == nil {
		return roots{}, oldest, nil
	}
	removedAt, err := w.RemovedSnapshots(ctx, o, oldest)
	if err != nil {
		return roots{}, 0, err
	}
	maps.DeleteFunc(removedAt, func(id, _ int64) bool { return table.Snapshot(id) != nil })
	next = o.Version + 1
	for _, snapshot := range kept.optional {
		if version, ok := removedAt[snapshot.ID]; ok {
			next = min(next, version)
			delete(removedAt, snapshot.ID)
		}
	}
	removed = roots{object: o, document: stored.document}
	if len(removedAt) > 0 {
		removed.optional, err = w.BriefPastSnapshots(ctx, o, slices.Collect(maps.Keys(removedAt))...)
	}
	if warehouse.IsLoss(err) {
		// The files of a snapshot that the log has lost are left to be found as orphans.
		err = nil
	}
	return removed, next, err
}

// purgeIsDue reports whether an object was purged before a window from sinceMs on, so that it needs no file.
func purgeIsDue(o *record.Object, note record.VacuumStatus, sinceMs int64) bool {
	return o.Dropped == record.DropErased ||
		o.Dropped == record.DropPurge && (o.MovedMs <= sinceMs || note.InFailSafe(o))
}

// neededFiles are all the files that some roots reach.
type neededFiles struct {
	files filelist.Set
	names map[fileName]struct{}
	// manifests are those of the files that were read to find the rest.
	manifests filelist.Set
}

func findNeeded(ctx context.Context, w *warehouse.Warehouse, all []roots) (neededFiles, error) {
	needed := neededFiles{files: filelist.Set{}, names: map[fileName]struct{}{}}
	walker := newWalker(w, func(location string, _ int64) {
		if needed.files.Add(location) {
			needed.names[fileNameOf(location)] = struct{}{}
		}
	})
	needed.manifests = walker.seen
	return needed, walker.walk(ctx, all...)
}
