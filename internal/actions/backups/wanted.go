package backups

import (
	"context"
	"slices"
	"time"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// This file says what belongs in a cut. Copying, pruning and checking all go by it.

// changedSince returns the tables and views that have changed since a cut, and whose files are still the catalog's.
func changedSince(catalog *warehouse.State, cut *backup.Cut) (changed []*record.Object) {
	for o := range catalog.Objects() {
		if o.OwnsFiles() && o.Kind != record.KindNamespace && o.Updated.Position > cut.Position {
			changed = append(changed, o)
		}
	}
	return changed
}

// span is the time that one cut adds to a backup.
type span struct {
	w       *warehouse.Warehouse
	catalog *warehouse.State
	// after is the cut before, or the zero Cut.
	after    *backup.Cut
	until    time.Time
	failSafe time.Duration
}

// startFor is the cut before, unless that left the table out. It is never before the table's window and fail-safe.
func (s span) startFor(ctx context.Context, o *record.Object) (ms int64, _ error) {
	windowStartMs := s.until.Add(-s.catalog.Policy(o).Window).Add(-s.failSafe).UnixMilli()
	if s.after.EntryMs <= windowStartMs {
		return windowStartMs, nil
	}
	n, err := s.w.VersionAsOf(ctx, o, s.after.EntryMs)
	if err != nil || n < 0 {
		return s.after.EntryMs, err
	}
	then, err := s.w.Version(ctx, o, n)
	if err != nil || !then.OwnsFiles() {
		return windowStartMs, err
	}
	return s.after.EntryMs, nil
}

// snapshots returns those in a table's metadata, and those that were expired in the span and are still restorable.
// Those of its branches come first.
func (s span) snapshots(ctx context.Context, o *record.Object, d record.Document) ([]*metadata.Snapshot, error) {
	sinceMs, err := s.startFor(ctx, o)
	if err != nil {
		return nil, err
	}
	current, err := s.w.CurrentSince(ctx, o, d, sinceMs)
	if err != nil && !warehouse.IsLoss(err) {
		return nil, err
	}
	var expired []int64
	for id := range current {
		if d.Table.Snapshot(id) == nil {
			expired = append(expired, id)
		}
	}
	heads := branchHeads(d.Table)
	others := slices.DeleteFunc(slices.Collect(d.Table.Snapshots()),
		func(snapshot *metadata.Snapshot) bool { return slices.Contains(heads, snapshot) })
	var past []*metadata.Snapshot
	if len(expired) > 0 {
		if past, err = s.w.PastSnapshots(ctx, o, expired...); err != nil && !warehouse.IsLoss(err) {
			return nil, err
		}
	}
	return slices.Concat(heads, others, past), nil
}

func branchHeads(table *metadata.Table) (heads []*metadata.Snapshot) {
	for _, ref := range table.Refs() {
		if head := table.Snapshot(ref.SnapshotID); ref.IsBranch() && head != nil && !slices.Contains(heads, head) {
			heads = append(heads, head)
		}
	}
	return heads
}

// isPresent reports whether a snapshot is the head of a live table's branch. A cut must have all of those.
func isPresent(o *record.Object, table *metadata.Table, snapshot *metadata.Snapshot) bool {
	return o.Live() && slices.Contains(branchHeads(table), snapshot)
}
