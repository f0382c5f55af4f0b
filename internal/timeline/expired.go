package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// The log keeps every snapshot. So one that has left the metadata is an ordinary version while it is inside the window
// and its files can be had.

// Expired reports whether a state's snapshot is no longer in the table. Its files may be deleted at any
// moment, so it can come back only by copying.
func (t *Table) Expired(s *State) bool {
	return s.Snapshot != nil && t.Current.Table.Snapshot(s.Snapshot.ID) == nil
}

// SnapshotAt returns a snapshot that the table had at version n, or had before. It is NotRestorable if it has been
// expired, and is past the window or has lost its manifest list.
func (t *Table) SnapshotAt(ctx context.Context, n, id int64) (*metadata.Snapshot, error) {
	if snapshot := t.Current.Table.Snapshot(id); snapshot != nil {
		return snapshot, nil
	}
	if !t.IncludeExpired {
		inWindow, err := t.inWindowAt(ctx, n, id)
		if err != nil {
			return nil, err
		}
		if !inWindow {
			return nil, t.errPastWindow(ctx, n, id)
		}
	}
	found, err := t.w.SnapshotsUpTo(ctx, t.Object, n, id)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, t.errExpired(ctx, n, id, errors.New("the log has lost it"))
	}
	if t.NoListCheck {
		return found[0], nil
	}
	err = t.checkList(ctx, found[0])
	if missing, ok := errors.AsType[*tablefiles.MissingError](err); ok && !missing.OutsideRoots {
		return nil, t.errExpired(ctx, n, id, missing)
	}
	// Whoever reads the snapshot meets any other failure again, and can say more about it.
	return found[0], nil
}

// ExpiredError is the cause of a NotRestorable problem for a snapshot that has been expired and can't be had.
type ExpiredError struct {
	SnapshotID int64
	// Why completes the sentence, such as "it is past the window".
	Why error
}

func (e *ExpiredError) Error() string {
	return fmt.Sprintf("its snapshot %d has been expired, and %v", e.SnapshotID, e.Why)
}

func (e *ExpiredError) Unwrap() error { return e.Why }

// ErrPastWindow says that only include_expired can reach an expired snapshot.
var ErrPastWindow = errors.New("it is past the window")

func (t *Table) errExpired(ctx context.Context, n, id int64, why error) *problem.Error {
	refusal := t.versionErrorf(n, "can't be restored: %w", &ExpiredError{id, why})
	if t.NoHints {
		return refusal
	}
	return refusal.Hintf("%s%s", hintOfLoss(why), t.nearestHint(ctx, n, nil))
}

func (t *Table) errPastWindow(ctx context.Context, n, id int64) error {
	refusal := t.errExpired(ctx, n, id, ErrPastWindow)
	return refusal.Hintf("%s While the snapshot's files remain, rollback and clone can copy it back with "+
		"include_expired.", refusal.Hint)
}

// checkList checks that a snapshot's manifest list can be had. Every kind of cleanup deletes that with its other files.
func (t *Table) checkList(ctx context.Context, snapshot *metadata.Snapshot) error {
	state := tablefiles.State{Table: t.Current.Table, Snapshot: snapshot, Finder: t.stateFinder()}
	err := tablefiles.CheckList(ctx, t.w.Files(), state)
	// Whoever reads no further file asks about the bucket's versions only once the list proves to be lost.
	if _, missing := errors.AsType[*tablefiles.MissingError](err); missing && state.Finder == nil {
		state.Finder = t.Finder()
		return tablefiles.CheckList(ctx, t.w.Files(), state)
	}
	return err
}

// HaveLists reports, for each snapshot, whether its manifest list can be had.
func (t *Table) HaveLists(ctx context.Context, snapshots []*metadata.Snapshot) ([]bool, error) {
	have := make([]bool, len(snapshots))
	return have, parallel.Each(ctx, len(snapshots), parallel.Width, func(ctx context.Context, i int) error {
		err := t.checkList(ctx, snapshots[i])
		have[i] = err == nil
		if warehouse.IsLoss(err) || errors.Is(err, objstore.ErrArchived) {
			return nil
		}
		return err
	})
}

// Known is the table's metadata, with the expired snapshots that Recall has found. It is only for reading.
func (t *Table) Known() *metadata.Table { return cmp.Or(t.recalled, t.Current.Table) }

// Recall makes the expired snapshots that a range of versions added Known, so that an ancestry can be followed
// through them. It looks at no file.
func (t *Table) Recall(ctx context.Context, oldest, newest int64) error {
	var ids []int64
	for version, err := range t.w.Versions(ctx, t.Object, min(newest, t.Version), max(oldest, 0)) {
		if err != nil {
			return err
		}
		ids = append(ids, version.Summary.Snapshots...)
	}
	ids = slices.DeleteFunc(ids, func(id int64) bool { return t.Known().Snapshot(id) != nil })
	if len(ids) == 0 {
		return nil
	}
	found, err := t.w.SnapshotsUpTo(ctx, t.Object, min(newest, t.Version), ids...)
	if warehouse.IsLoss(err) {
		// An ancestry that ends early is the usual sign of an expiry, and every reader allows for it.
		return nil
	}
	t.recalled = t.Known().WithSnapshots(found)
	return err
}

// windowStart is where the window begins in a table's history.
type windowStart struct {
	timeMs int64
	// version was current then. It is -1 if the table came later.
	version int64
	// head is main's snapshot at that version, if it had one.
	head *int64
}

func (t *Table) windowStartMs() (int64, error) {
	catalog := t.w.Cached()
	vacuumed, err := catalog.VacuumStatus(t.ID)
	return max(t.w.Now().Add(-catalog.Policy(t.Object).Window).UnixMilli(), vacuumed.GivenUpMs), err
}

func (t *Table) findWindowStart(ctx context.Context) (*windowStart, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.start != nil {
		return t.start, nil
	}
	sinceMs, err := t.windowStartMs()
	if err != nil {
		return nil, err
	}
	start := &windowStart{timeMs: sinceMs}
	if start.version, err = t.w.VersionAsOf(ctx, t.Object, start.timeMs); err != nil {
		return nil, err
	}
	if start.version >= 0 {
		version, err := t.w.Version(ctx, t.Object, start.version)
		if err != nil {
			return nil, err
		}
		start.head = version.Head.SnapshotID
	}
	t.start = start
	return start, nil
}

// PrefetchWindow caches the part of the log that says where a table's window begins.
func PrefetchWindow(ctx context.Context, w *warehouse.Warehouse, o *record.Object) error {
	_, err := newTable(w, o, record.Document{}).findWindowStart(ctx)
	return err
}

// surelyInWindow reports whether a snapshot that was a head at a version, or was added by it, is surely inside the
// window. It spares the table's Finder a search of the window for that snapshot.
func (t *Table) surelyInWindow(ctx context.Context, v *record.Version, id int64) (bool, error) {
	sinceMs, err := t.windowStartMs()
	if err != nil {
		return false, err
	}
	// Only a version from before the window needs the search for its start.
	if v.TimeMs <= sinceMs {
		start, err := t.findWindowStart(ctx)
		if err != nil || v.Version <= start.version && (start.head == nil || *start.head != id) {
			return false, err
		}
	}
	t.lost.inWindow.Store(id, true)
	return true, nil
}

// inWindowAt reports whether a snapshot was added, or was the head of a branch, inside the window. What vacuum has
// given up under a shorter window is outside it. Version n mostly settles that, and spares a search of the window.
func (t *Table) inWindowAt(ctx context.Context, n, id int64) (bool, error) {
	// A version also brings snapshots that are far older, when it registers a table or publishes a branch.
	// The version before is read only if this one doesn't settle it, since that costs a round trip.
	for at := n; at >= max(n-1, 0); at-- {
		version, err := t.w.Version(ctx, t.Object, at)
		if err != nil {
			return false, err
		}
		isHead := version.Head.SnapshotID != nil && *version.Head.SnapshotID == id
		isNew := version.Version > 0 && slices.Contains(version.Summary.Snapshots, id)
		if !isHead && !isNew {
			continue
		}
		if sure, err := t.surelyInWindow(ctx, version, id); sure || err != nil {
			return sure, err
		}
	}
	start, err := t.findWindowStart(ctx)
	if err != nil {
		return false, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inWindow == nil {
		if t.inWindow, err = t.w.CurrentSince(ctx, t.Object, t.Current, start.timeMs); err != nil {
			return false, err
		}
	}
	return t.inWindow[id], nil
}
