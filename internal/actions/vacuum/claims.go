package vacuum

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// reason is why a file is in the store. Of several, the lowest counts.
type reason uint8

const (
	isCurrent reason = iota
	inFailSafe
	forTimeTravel
	forClones
	ofDropped
	isMetadata
	pastWindow
	isOrphan
)

func (b *Bytes) count(why reason, size int64) {
	*[...]*int64{
		isCurrent: &b.Current, inFailSafe: &b.FailSafe, forTimeTravel: &b.TimeTravel, forClones: &b.HeldForClones,
		ofDropped: &b.Dropped, isMetadata: &b.Metadata, pastWindow: &b.PastWindow, isOrphan: &b.Orphans,
	}[why] += size
	b.Total += size
}

// claim is an object's reason to have a file.
type claim struct {
	holder *record.Object
	// size is as the manifests give it, or -1.
	size int64
	why  reason
	// outside says that the file lies in no table's folder, so that no listing finds it.
	outside bool
}

// claimFiles records why an object has each file, under a window.
func (m *measurement) claimFiles(ctx context.Context, o *record.Object, window time.Duration) error {
	note, err := m.catalog.VacuumStatus(o.ID)
	if err != nil {
		return err
	}
	var why reason
	folders := o.Folders()
	walker := newWalker(m.w, func(location string, size int64) { m.claim(o, folders, why, location, size) })
	for stored, listedWhy := range map[record.FileList]reason{
		note.Marked: inFailSafe, note.Condemned: inFailSafe, note.Lent: pastWindow,
	} {
		list, err := loadUnlessLost(ctx, m.w, stored)
		if err != nil {
			return err
		}
		for entry, err := range list.All() {
			if err != nil {
				return err
			}
			m.claim(o, folders, listedWhy, entry.Location, entry.Size)
		}
	}
	stored, err := rootsOf(ctx, m.w, o)
	if err != nil {
		return err
	}
	why = isMetadata
	for _, file := range stored.files {
		walker.visit(file, -1)
	}
	if stored.document.Table == nil {
		return nil
	}
	snapshots, err := m.snapshotsByReason(ctx, stored, note, m.nowMs-window.Milliseconds())
	if err != nil {
		return err
	}
	for _, why = range slices.Sorted(maps.Keys(snapshots)) {
		if err := walker.snapshots(ctx, stored, snapshots[why], true); err != nil {
			return err
		}
	}
	return nil
}

func (m *measurement) claim(o *record.Object, folders []string, why reason, location string, size int64) {
	owner := m.owners.of(location)
	if owner != nil && !m.members[owner.ID] {
		m.lenders[owner.ID] = true
	}
	next := claim{holder: o, size: size, why: why, outside: owner == nil}
	switch {
	case size < 0:
		next.why = isMetadata
	case len(o.Sources) > 0 && owner != nil && !isIn(folders, location):
		// What a clone shares is its source's.
		next.holder = owner
		next.why = max(why, forClones)
	}
	digest := filelist.DigestOf(location)
	if earlier, ok := m.claims[digest]; !ok || next.why < earlier.why || next.why == earlier.why && o == owner {
		m.claims[digest] = next
	}
}

// snapshotsByReason sorts a table's snapshots by why vacuum, with a window from sinceMs on, would keep them.
// A snapshot may have several reasons.
func (m *measurement) snapshotsByReason(
	ctx context.Context, stored roots, note record.VacuumStatus, sinceMs int64,
) (map[reason][]*metadata.Snapshot, error) {
	o, table := stored.object, stored.document.Table
	var held []int64
	for tag, hold := range o.Holds {
		if hold.Clone != "" && !holdEnded(m.catalog, hold, sinceMs, m.nowMs) {
			held = append(held, headOf(table, tag)...)
		}
	}
	var kept roots
	if !purgeIsDue(o, note, sinceMs) {
		var err error
		if kept, err = neededRoots(ctx, m.w, m.catalog, stored, nil, sinceMs); err != nil {
			return nil, err
		}
	}
	removed, _, err := removedRoots(ctx, m.w, stored, kept, note.RemovedFrom)
	if err != nil {
		return nil, err
	}
	sorted := map[reason][]*metadata.Snapshot{
		forClones:  snapshotsOf(table, held),
		pastWindow: slices.Concat(stored.required, stored.optional, removed.optional),
	}
	switch {
	case o.Live():
		e, err := planExpiry(ctx, m.w, m.catalog, o, stored.document, sinceMs, m.nowMs)
		if err != nil {
			return nil, err
		}
		sorted[isCurrent] = snapshotsOf(table, headOf(table, metadata.MainBranch))
		sorted[forTimeTravel] = slices.Concat(snapshotsOf(table, keptWithoutClones(o, table, e, held)), kept.optional)
	case o.Dropped == record.DropPurge:
		sorted[forTimeTravel] = kept.optional
	default:
		return map[reason][]*metadata.Snapshot{ofDropped: slices.Concat(kept.optional, removed.optional)}, nil
	}
	return sorted, nil
}

func headOf(table *metadata.Table, ref string) []int64 {
	if head := table.Head(ref); head != nil {
		return []int64{head.ID}
	}
	return nil
}

// keptWithoutClones returns the snapshots that would stay if the table had no clones.
func keptWithoutClones(o *record.Object, table *metadata.Table, e *expiry, held []int64) []int64 {
	kept := map[int64]bool{}
	for snapshot := range table.Snapshots() {
		kept[snapshot.ID] = true
	}
	for _, id := range slices.Concat(e.snapshots, held) {
		delete(kept, id)
	}
	maps.Copy(kept, e.retained)
	for name, ref := range table.Refs() {
		if o.Holds[name].Clone == "" && !slices.Contains(e.tags, name) {
			kept[ref.SnapshotID] = true
		}
	}
	return slices.Collect(maps.Keys(kept))
}

// heldInSource adds up the files that stay for a clone outside its own folders, and that no table's main needs.
func (m *measurement) heldInSource(ctx context.Context, clone *record.Object) (held int64, err error) {
	all := make([]roots, 2)
	if all[0], err = rootsOf(ctx, m.w, clone); err != nil {
		return 0, err
	}
	all[0].required, all[0].optional = nil, all[0].required
	if source := m.catalog.Object(clone.Sources[0]); source != nil {
		if all[1], err = rootsOf(ctx, m.w, source); err != nil {
			return 0, err
		}
		if table := all[1].document.Table; table != nil {
			all[1].required, all[1].optional = nil, snapshotsOf(table, headOf(table, source.HoldFor(clone.ID)))
		}
	}
	counted, folders := filelist.Set{}, clone.Folders()
	err = newWalker(m.w, func(location string, size int64) {
		current := m.claims[filelist.DigestOf(location)].why == isCurrent
		if size > 0 && !current && !isIn(folders, location) && counted.Add(location) {
			held += size
		}
	}).walk(ctx, all...)
	return held, err
}

// isIn is objstore.WithinAny for a location as a table spells it.
func isIn(folders []string, location string) bool {
	canonical, err := objstore.Canonical(location)
	return err == nil && objstore.WithinAny(folders, canonical)
}
