package timeline

import (
	"context"
	"slices"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// RollbackTracker works out which versions later recoveries took out. Call RolledBack with every version of an object,
// newest first. By object id, it holds the recoveries seen so far that may cover older versions still to come.
// A page token carries it as JSON.
type RollbackTracker map[string][]record.Recovery

// RolledBack reports whether a version's change is no longer in the table.
func (m RollbackTracker) RolledBack(v *record.Version) bool {
	open := slices.DeleteFunc(m[v.ID], func(r record.Recovery) bool { return endsBefore(r, v) })
	rolledBack := slices.ContainsFunc(open, func(r record.Recovery) bool { return takesOut(r, v) })
	// A recovery that was itself taken out no longer hides anything.
	if v.Summary.Recovery != nil && !rolledBack {
		open = append(open, *v.Summary.Recovery)
	}
	m[v.ID] = open
	if len(open) == 0 || v.Version == 0 {
		delete(m, v.ID)
	}
	return rolledBack
}

func endsBefore(r record.Recovery, v *record.Version) bool {
	switch {
	case r.Reverts != nil:
		return v.Version < *r.Reverts
	case r.ToVersion != nil:
		return v.Version <= *r.ToVersion
	case r.ToSnapshot != nil:
		if head := v.Head.SnapshotID; r.Branch == metadata.MainBranch {
			return head != nil && *head == *r.ToSnapshot
		}
		return slices.Contains(v.Summary.Snapshots, *r.ToSnapshot)
	}
	return true
}

func takesOut(r record.Recovery, v *record.Version) bool {
	if r.Reverts != nil {
		_, also := slices.BinarySearch(r.AlsoReverts, v.Version)
		return also || v.Version == *r.Reverts
	}
	return v.Version > 0 && (slices.Contains(v.Summary.Branches, r.Branch) || r.Layout && v.Summary.Reshaped)
}

// Pass has the effect of calling RolledBack with each of an object's versions from newest down to oldest. It does not
// read those that are known to be no recovery.
func (m RollbackTracker) Pass(
	ctx context.Context, w *warehouse.Warehouse, o *record.Object, newest, oldest int64,
) error {
	if newest > o.Version-o.Streak.Versions && !m.seeksSnapshot(o.ID) {
		newest = o.Version - o.Streak.Versions
	}
	// A recovery and the version before it mostly say how far to skip. While none does, more are read at once.
	for batch := int64(2); newest >= oldest; batch = min(8*batch, parallel.Width*record.PageSize) {
		for version, err := range w.Versions(ctx, o, newest, max(oldest, newest-batch+1)) {
			if err != nil {
				return err
			}
			m.RolledBack(version)
			newest = version.Version - 1
			if version.Streak.Versions > batch && !m.seeksSnapshot(o.ID) {
				newest = version.Version - version.Streak.Versions
				batch = 1
				break
			}
		}
	}
	return nil
}

// seeksSnapshot reports whether an open recovery ends at a snapshot, which any version may turn out to have.
func (m RollbackTracker) seeksSnapshot(id string) bool {
	return slices.ContainsFunc(m[id], func(r record.Recovery) bool { return r.Reverts == nil && r.ToVersion == nil })
}

// LastWholeIn returns the newest version whose change to a branch is wholly in a state, or nil if the state has no
// version. That can be older than the state's own version: the state may be one of several snapshots in a commit,
// or lie on a branch that left main earlier.
func (t *Table) LastWholeIn(ctx context.Context, s *State, branch string) (*int64, error) {
	switch {
	case s.Version == nil:
		return nil, nil
	case s.Whole:
		return new(s.Version.Version), nil
	case branch != metadata.MainBranch || t.Known().Snapshot(s.Snapshot.ID) == nil:
		return new(s.Version.Version - 1), nil
	}
	table, ancestors := t.Known(), map[int64]bool{}
	for snapshot := range table.Ancestry(s.Snapshot.ID) {
		ancestors[snapshot.ID] = true
	}
	for version, err := range t.w.Versions(ctx, t.Object, s.Version.Version-1, 0) {
		if err != nil {
			return nil, err
		}
		// Of an expired head nothing is known, so the search ends there.
		if head := version.Head.SnapshotID; head == nil || ancestors[*head] || table.Snapshot(*head) == nil {
			return new(version.Version), nil
		}
	}
	return new(int64(-1)), nil
}
