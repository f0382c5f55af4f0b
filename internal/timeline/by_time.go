package timeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// AtTime is what readers of a branch saw at a time, by the catalog's clock.
func (t *Table) AtTime(ctx context.Context, timeMs int64, branch string) (*State, error) {
	n, err := t.w.VersionAsOf(ctx, t.Object, timeMs)
	if err != nil {
		return nil, err
	}
	if n < 0 {
		return t.beforeRegister(ctx, timeMs, branch)
	}
	state, err := t.AtVersion(ctx, n, branch, false)
	if err == nil && !state.Version.Live() {
		return nil, problem.NoSuchMoment.Errorf("%s was dropped at %s", t.Name(), InstantOf(timeMs)).
			Hintf("Pick a time before %s, or a version from history.", state.Point.Timestamp)
	}
	return state, err
}

// beforeRegister answers from the snapshot log for a time before the table was registered.
func (t *Table) beforeRegister(ctx context.Context, timeMs int64, branch string) (*State, error) {
	first, err := t.w.Version(ctx, t.Object, 0)
	if err != nil {
		return nil, err
	}
	if first.Summary.Operation == record.OpRegister && t.Current.Table != nil && branch == metadata.MainBranch {
		registered, err := t.asRegistered(ctx)
		if err != nil {
			return nil, err
		}
		if id, ok := snapshotAsOf(registered, timeMs); ok {
			return t.atSnapshot(ctx, id, branch, false)
		}
	}
	name := t.Name()
	if t.askedAs != nil {
		name = t.askedAs
	}
	hint := "Pick a later time. If another table had this name then, the namespace's history shows where it went."
	if slices.ContainsFunc(DroppedAs(t.w.Cached(), record.KindTable, name), func(o *record.Object) bool {
		return o.ID != t.ID && o.Dropped != record.DropErased && o.MovedMs > timeMs && auth.Sees(ctx, t.w, o)
	}) {
		hint = "Pick a later time. An earlier table had this name, and the dropped action lists it."
	}
	return nil, problem.NoSuchMoment.Errorf("%w", &TooEarlyError{name, InstantOf(timeMs), InstantOf(first.TimeMs)}).
		Hintf("%s", hint)
}

// snapshotAsOf is the snapshot that an engine's TIMESTAMP AS OF would read.
func snapshotAsOf(table *metadata.Table, timeMs int64) (id int64, found bool) {
	for _, entry := range table.SnapshotLog() {
		if entry.TimestampMs <= timeMs {
			id, found = entry.SnapshotID, true
		}
	}
	return id, found
}

func (t *Table) warnOfEngineClock(state *State, timeMs int64) {
	if t.Current.Table == nil {
		return
	}
	if id, ok := snapshotAsOf(t.Current.Table, timeMs); ok && (state.Snapshot == nil || state.Snapshot.ID != id) {
		state.Warnings = append(state.Warnings, fmt.Sprintf(
			"TIMESTAMP AS OF %s on %s reads snapshot %d, not the one selected here: engines go by the snapshot log "+
				"and their own clocks, and the catalog by when readers could see a commit. "+
				"Use snapshot_id to pick that one.",
			InstantOf(timeMs), t.Name(), id))
	}
}

// StampedAt lists the snapshots whose own time is a timestamp selector's. Snapshots' times are whole
// milliseconds, so a finer one came from a clock, and may have been noted just before the snapshot was made.
func (t *Table) StampedAt(m Moment) (ids []int64) {
	if t.Current.Table == nil || m.field != "timestamp" || m.finer {
		return nil
	}
	for snapshot := range t.Known().Snapshots() {
		if snapshot.TimestampMs == m.timeMs {
			ids = append(ids, snapshot.ID)
		}
	}
	return ids
}

// atSnapshotTime resolves a time that was pasted from an engine's snapshots table. An engine stamps
// a snapshot a little before it commits, so by the catalog's clock that time would select the one
// before. It returns nil for any other time.
func (t *Table) atSnapshotTime(ctx context.Context, m Moment, branch string) (*State, error) {
	if err := t.recallStampedAt(ctx, m); err != nil {
		return nil, err
	}
	table, stamped := t.Current.Table, t.StampedAt(m)
	if len(stamped) == 0 {
		return nil, nil
	}
	// A time pasted from history means that version, whatever else happened in its millisecond.
	at, err := t.w.VersionAsOf(ctx, t.Object, m.timeMs)
	if err != nil {
		return nil, err
	}
	if earlier, err := t.w.VersionAsOf(ctx, t.Object, m.timeMs-1); err != nil || earlier != at {
		return nil, err
	}
	id, _ := snapshotAsOf(table, m.timeMs)
	if !slices.Contains(stamped, id) {
		id = stamped[len(stamped)-1]
	}
	state, err := t.atSnapshot(ctx, id, branch, m.Before)
	if err == nil && !m.Before {
		state, err = t.wholeCommit(ctx, state, branch)
	}
	if err == nil && !m.Before && branch == metadata.MainBranch {
		t.warnOfEngineClock(state, m.timeMs)
	}
	return state, err
}

// recallStampedAt recalls the expired snapshots that may have been stamped at a time: those committed soon after it.
func (t *Table) recallStampedAt(ctx context.Context, m Moment) error {
	const mostCommitsLater = 16
	if t.Current.Table == nil || m.finer {
		return nil
	}
	// The snapshot log reaches back as far as main's snapshots are all there.
	if _, logged := snapshotAsOf(t.Current.Table, m.timeMs); logged {
		return nil
	}
	at, err := t.w.VersionAsOf(ctx, t.Object, m.timeMs)
	if err != nil {
		return err
	}
	return t.Recall(ctx, at+1, at+mostCommitsLater)
}

// wholeCommit moves a state from inside a commit that added several snapshots to that commit's end. There was no time
// at which readers saw a part of it.
func (t *Table) wholeCommit(ctx context.Context, state *State, branch string) (*State, error) {
	if state.Whole || state.Version == nil {
		return state, nil
	}
	version, err := t.w.Version(ctx, t.Object, state.Version.Version)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(version.Summary.Snapshots, state.Snapshot.ID) ||
		!slices.Contains(version.Summary.Branches, branch) {
		return state, nil
	}
	whole, err := t.AsOf(ctx, version, branch)
	if err != nil {
		return nil, err
	}
	whole.Warnings = append(whole.Warnings,
		t.partWarning(state.Snapshot.ID, version, "Its time selects the state after the whole commit."))
	return whole, nil
}

// RecordAsOf returns an object's record at a time, or nil if it came later.
func RecordAsOf(ctx context.Context, w *warehouse.Warehouse, o *record.Object, timeMs int64) (*record.Record, error) {
	n, err := w.VersionAsOf(ctx, o, timeMs)
	switch {
	case err != nil || n < 0:
		return nil, err
	case n == o.Version:
		return &o.Record, nil
	}
	version, err := w.Version(ctx, o, n)
	if err != nil {
		return nil, err
	}
	return &version.Record, nil
}
