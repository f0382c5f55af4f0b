package erase

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/backfloe/backfloe/internal/actions/vacuum"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// ends works out when vacuum deletes one table's files, and lists what keeps them until then.
type ends struct {
	*run

	t      *table
	list   *placeList
	window time.Duration
	// marked has the time at which each file in the fail-safe entered it.
	marked map[string]time.Time
	// ofSnapshots is when the last snapshot that leads to the rows has lost its files. It is zero until it is needed.
	ofSnapshots time.Time
	pins        map[string]record.Pin
}

func (r *run) newEnds(ctx context.Context, l *placeList, t *table) (*ends, error) {
	e := &ends{run: r, t: t, list: l, window: r.catalog.Policy(t.Object).Window, marked: map[string]time.Time{}}
	vacuumed, err := r.catalog.VacuumStatus(t.ID)
	if err != nil {
		return nil, err
	}
	if e.pins, err = r.catalog.Pins(t.ID); err != nil {
		return nil, err
	}
	marked, err := r.w.LoadList(ctx, vacuumed.Marked)
	if errors.Is(err, warehouse.ErrListLost) {
		return e, nil
	} else if err != nil {
		return nil, err
	}
	for entry, err := range marked.All() {
		if err != nil {
			return nil, err
		}
		if t.holds(entry.Location) {
			e.marked[entry.Location] = time.UnixMilli(entry.MarkedMs)
		}
	}
	return e, nil
}

// afterFailSafe is when vacuum deletes a file that it may mark from a time on.
func (e *ends) afterFailSafe(unneeded time.Time) time.Time {
	return later(unneeded, e.w.Now()).Add(e.w.FailSafe())
}

// addFile lists the place of a holder that is where its table has it, and returns when it leaves.
func (e *ends) addFile(ctx context.Context, h holder, c fileCopy) time.Time {
	t, location := e.t, objstore.CanonicalOrAsIs(c.Location)
	add := func(kind, name string, until time.Time, note string) time.Time {
		e.list.add(t, kind, name, until, note).Files++
		return until
	}
	markedAt, isMarked := e.marked[location]
	switch other := e.needs.neededBy(location); {
	case other != nil && other.ID != t.ID && (!e.hasFinds(other) || !e.tables[other.ID].holds(location)):
		add(inOtherTable, e.nameOf(ctx, other), never, "That table needs the files. Erase the rows from it too.")
		e.addSnapshots()
		return never
	case e.isOutside(t, location):
		e.list.add(t, inOutsideFiles, "", never,
			"Backfloe deletes no file outside a table's folders. Delete these yourself.").addPath(location)
		e.addSnapshots()
		return never
	case h.doubt != "" && !isMarked:
		e.list.add(t, inLeftovers, "spared", never, h.doubt+" If nothing needs them, delete them yourself.").
			addPath(location)
		return never
	case isMarked:
		return add(inFailSafe, "", later(markedAt.Add(e.w.FailSafe()), e.w.Now()), "")
	case h.leftover && (t.whyKept() != "" || t.Dropped == record.DropKeep):
		return add(inLeftovers, "", never, "Vacuum does not free these.")
	case h.leftover:
		return add(inLeftovers, "", e.afterFailSafe(c.Modified.Add(max(e.window, vacuum.OrphanGrace))), "")
	case h.kind == statisticsFile:
		return add(inStatistics, "", never, "They have hashes of values, and engines build each on the one before.")
	}
	return e.addSnapshots()
}

func (r *run) hasFinds(o *record.Object) bool {
	return r.tables[o.ID] != nil && len(r.tables[o.ID].holders) > 0
}

// isSwept reports whether vacuum looks for orphans where a file lies.
func isSwept(t *table, location string) bool {
	home := objstore.CanonicalOrAsIs(t.Location)
	return objstore.WithinAny([]string{objstore.Join(home, "data"), objstore.Join(home, "metadata")}, location)
}

// addSnapshots lists, once, all that keeps the snapshots which lead to the rows. It returns when the last of it goes.
func (e *ends) addSnapshots() time.Time {
	if !e.ofSnapshots.IsZero() {
		return e.ofSnapshots
	}
	t := e.t
	stays := func(s *metadata.Snapshot) bool { return t.holdsSnapshot(s) && !t.recorded.GivenUp(s.ManifestList) }
	if e.request.Now {
		givenUp := e.givesUp(t)
		stays = func(s *metadata.Snapshot) bool { return t.holdsSnapshot(s) && !givenUp(s) }
	}
	e.ofSnapshots = e.afterFailSafe(time.Time{})
	add := func(kind, name string, until time.Time, note string) *ErasedPlace {
		e.ofSnapshots = later(e.ofSnapshots, until)
		return e.list.add(t, kind, name, until, note)
	}
	if versions := t.versionsWith(stays); slices.ContainsFunc(slices.Collect(maps.Values(t.snapshots)), stays) {
		kind, until, note := e.endOfVersions(versions, stays)
		add(kind, "", until, note).Versions = versions
	}
	for _, tag := range t.tagsWithRows() {
		if stays(t.meta().Head(tag)) && (!e.givesUpFiles(t) || e.keptForClone(t, tag)) {
			until, note := e.endOfTag(tag)
			add(inTag, tag, until, note)
		}
	}
	for _, consumer := range slices.Sorted(maps.Keys(e.pins)) {
		if e.pinKeeps(e.pins[consumer], stays) {
			add(inPin, consumer, never, "It holds until the reader moves past the erasure.")
		}
	}
	return e.ofSnapshots
}

func (e *ends) endOfVersions(
	versions []VersionRange, stays func(*metadata.Snapshot) bool,
) (kind string, until time.Time, note string) {
	t := e.t
	kind = inVersions
	if !t.Live() {
		kind = inDroppedTable
	}
	switch {
	case t.whyKept() != "":
		return kind, never, t.whyKept()
	case t.Dropped == record.DropKeep:
		return kind, never, "A dropped table keeps all its versions until someone purges it."
	case !t.Live():
		return kind, e.afterFailSafe(time.UnixMilli(t.MovedMs).Add(e.window)), ""
	}
	ended := e.w.Now()
	if last := len(versions) - 1; last >= 0 && len(t.branchesWithRows()) == 0 {
		if next := versions[last].To + 1; next < int64(len(t.history)) {
			ended = time.UnixMilli(t.history[next].timeMs)
		}
	}
	for _, ref := range t.meta().Refs() {
		if slices.ContainsFunc(t.meta().AskedToKeep(ref, ended.Add(e.window).UnixMilli()), stays) {
			return kind, never, "The table's own history.expire settings, or a branch's, keep them past the window."
		}
	}
	return kind, e.afterFailSafe(ended.Add(e.window)), ""
}

func (e *ends) endOfTag(tag string) (until time.Time, note string) {
	switch hold := e.t.Holds[tag]; {
	case hold.Clone != "":
		return never, "It keeps files for a clone, until that is detached or has been dropped and vacuumed."
	case hold.UntilMs != 0:
		return e.afterFailSafe(time.UnixMilli(hold.UntilMs)), ""
	case hold.AbandonedMs != 0:
		return e.afterFailSafe(time.UnixMilli(hold.AbandonedMs).Add(e.window)), ""
	}
	return never, "It stays until someone removes it."
}

// pinKeeps reports whether a reader stands at or before a snapshot that stays.
func (e *ends) pinKeeps(pin record.Pin, stays func(*metadata.Snapshot) bool) bool {
	pinned := e.t.meta().Snapshot(pin.SnapshotID)
	return pinned != nil && slices.ContainsFunc(slices.Collect(e.t.meta().Snapshots()),
		func(s *metadata.Snapshot) bool { return s.TimestampMs >= pinned.TimestampMs && stays(s) })
}
