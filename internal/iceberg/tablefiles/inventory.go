package tablefiles

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/erased"
	"github.com/backfloe/backfloe/internal/iceberg/finder"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
)

// Inventory names each file of some of a table's snapshots once, so that they can be checked again and again with no
// further read of a manifest. One state's files are required. The others' are wanted as far as they can be had.
type Inventory struct {
	store  objstore.Store
	finder *finder.Finder
	erased *erased.Record

	mu    sync.Mutex
	seen  map[string]bool
	files []finder.File
	// required counts the files, at the start, that are.
	required int
	// unread gathers the other snapshots' manifests and lists that can't be had.
	unread missingFiles
}

// TakeInventory reads the manifests of a state, which must have a Finder and may have no snapshot, and of other
// snapshots of its table. Damage to the state is a *MissingError.
func TakeInventory(
	ctx context.Context, store objstore.Store, required State, others []*metadata.Snapshot,
) (*Inventory, error) {
	if Encrypted(required.Table) {
		return nil, cannotRead(encryptedTable)
	}
	record, err := erasedFrom(ctx, store, required)
	if err != nil {
		return nil, err
	}
	inventory := &Inventory{store: store, finder: required.Finder, erased: record, seen: map[string]bool{}}
	if required.Snapshot != nil {
		var missing missingFiles
		err := inventory.add(ctx, required, []*metadata.Snapshot{required.Snapshot}, &missing)
		if err := cmp.Or(err, missing.err()); err != nil {
			return nil, err
		}
		others = slices.DeleteFunc(slices.Clone(others),
			func(s *metadata.Snapshot) bool { return s.ID == required.Snapshot.ID })
	}
	inventory.required = len(inventory.files)
	if err := inventory.add(ctx, required, others, &inventory.unread); err != nil {
		return nil, err
	}
	inventory.addStatistics(required.Table)
	inventory.seen = nil
	return inventory, nil
}

// add takes in snapshots of a state's table, and records what it can't read of them.
func (v *Inventory) add(ctx context.Context, of State, snapshots []*metadata.Snapshot, missing *missingFiles) error {
	var manifests []*manifestRef
	err := inParallel(ctx, manifestWorkers, snapshots, func(ctx context.Context, _ int, s *metadata.Snapshot) error {
		state := &State{Table: of.Table, Snapshot: s, Finder: of.Finder}
		listed, err := manifest.List(ctx, state.listIn(v.store), s)
		if err != nil {
			return missing.record(asMissing(listLocation(*state, err), err))
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		if s.ManifestList != "" {
			v.addFile(state.wantedList())
		}
		// Engines open a manifest with no live file too.
		for _, m := range listed {
			if l := (&manifestRef{ManifestFile: m, state: state}); v.addFile(l.wanted()) {
				manifests = append(manifests, l)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	advance := progress.Start(ctx, "reading manifests", int64(len(manifests)))
	return inParallel(ctx, manifestWorkers, manifests, func(ctx context.Context, _ int, l *manifestRef) error {
		defer advance(1)
		_, err := l.each(ctx, v.store, manifest.Brief, func(f *file, _ iceberg.ManifestEntry) error {
			v.mu.Lock()
			defer v.mu.Unlock()
			// Back in its place, a file with erased rows could be read by an engine's time travel.
			if v.erased.Rows(f.path) == nil {
				v.addFile(f.wanted())
			}
			return nil
		})
		return missing.record(err)
	})
}

// addStatistics takes them all for the head's, since Trino reads earlier ones when it writes.
func (v *Inventory) addStatistics(table *metadata.Table) {
	head := table.Head(metadata.MainBranch)
	if head == nil {
		return
	}
	for _, location := range table.StatisticsFiles() {
		v.addFile(finder.File{
			Location: location, Size: finder.UnknownSize, NeededBy: head.ID, WrittenByMs: table.LastUpdatedMs(),
		})
	}
}

// addFile reports whether the file is new.
func (v *Inventory) addFile(file finder.File) bool {
	if v.seen[file.Location] {
		return false
	}
	v.seen[file.Location] = true
	v.files = append(v.files, file)
	return true
}

// Losses are the files of an Inventory that are not in their place.
type Losses struct {
	// Versions has the old version to put back of each that can be had.
	Versions []objstore.Version
	// Beyond describes those that can't be had and are not required. It is nil if there are none.
	Beyond   *MissingError
	Warnings []string
}

// Check finds the files that are not in their place. A required one that can't be had is a *MissingError.
func (v *Inventory) Check(ctx context.Context) (*Losses, error) {
	locations := make([]string, len(v.files))
	for i, file := range v.files {
		locations[i] = file.Location
	}
	if err := v.finder.Expect(ctx, locations); err != nil {
		return nil, err
	}
	losses := &Losses{}
	var missing, beyond missingFiles
	var archived archivedFiles
	advance := progress.Start(ctx, "checking files", int64(len(v.files)))
	err := inParallel(ctx, requestWorkers, v.files, func(ctx context.Context, i int, file finder.File) error {
		defer advance(1)
		place, err := v.finder.Find(ctx, file)
		if err == nil && place.Old != nil {
			v.mu.Lock()
			defer v.mu.Unlock()
			losses.Versions = append(losses.Versions, *place.Old)
		}
		if i >= v.required {
			return beyond.record(asMissing(file.Location, err))
		}
		archived.record(place.Info)
		return missing.record(asMissing(file.Location, err))
	})
	if err := cmp.Or(err, missing.err(), archived.err()); err != nil {
		return nil, err
	}
	losses.Warnings = archived.warnings()
	losses.Beyond, _ = errors.AsType[*MissingError](cmp.Or(v.unread.err(), beyond.err()))
	return losses, nil
}

// PutBack makes old versions that Check gave current again. After a failure, a new Check finds those that are left.
func (v *Inventory) PutBack(ctx context.Context, versions []objstore.Version) error {
	advance := progress.Start(ctx, progress.PuttingFilesBack, int64(len(versions)))
	return inParallel(ctx, requestWorkers, versions, func(ctx context.Context, _ int, old objstore.Version) error {
		if err := v.finder.PutBack(ctx, old); err != nil {
			return asMissing(old.Location, err)
		}
		advance(1)
		return nil
	})
}
