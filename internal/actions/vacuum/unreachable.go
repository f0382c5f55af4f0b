package vacuum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	// OrphanGrace is the least age at which a file that nothing ever referred to is taken for an orphan,
	// and not for a write in flight. It holds whatever the window and the fail-safe.
	OrphanGrace = 3 * 24 * time.Hour
	// clockSlackMs allows for the store's clock, which stamps files, being ahead of ours.
	// S3 refuses requests past 15 minutes.
	clockSlackMs = 15 * 60 * 1000
)

// unreachable describes a target's files that its group does not need.
type unreachable struct {
	list *filelist.List
	// Of the listed files, the new ones had no mark before, and the due ones are past their fail-safe.
	newFiles, newBytes, dueFiles int64
	// filesInFolders counts all that is in the target's data and metadata folders, needed or not. It leaves out what
	// belongs to another table that has the same location.
	filesInFolders int64
	// metadataFrom is the oldest version whose metadata file is not given up.
	metadataFrom int64
	// removedFrom is the oldest version that removed a snapshot whose files are not given up.
	removedFrom int64
	// lent lists the files that it has given up and others in its group need.
	lent        *filelist.List
	lentChanged bool
	// marks stands for the new files.
	marks fileSum
	// listLost says why the earlier marks could not be read, if so.
	listLost error
	// candidates is one map and not three, because past the processor's cache each look-up costs a read of memory.
	candidates map[filelist.Digest]candidate
}

// candidate is a file that the target may give up.
type candidate struct {
	// markedMs is when it entered the fail-safe, if it is marked.
	markedMs int64
	marked   bool
	// released says that the target once referred to it, so it is no write in flight.
	released bool
	// listed and lent say that it is on the new list of marked files, or on that of lent ones.
	listed, lent bool
}

func (u unreachable) addTo(set filelist.Set) {
	for digest, file := range u.candidates {
		if file.listed {
			set[digest] = struct{}{}
		}
	}
}

// finder does the work of findUnreachable. It changes only its last fields.
type finder struct {
	run     *run
	scan    groupScan
	plan    plan
	claimed filelist.Set
	// folders are where the target may have files, and swept its data and metadata folders, which are listed.
	folders, swept []string
	// own is what the target itself goes on needing.
	own neededFiles

	found      unreachable
	list, lent *filelist.Writer
	unsized    []string
}

// findUnreachable lists a target's files that its group does not need, leaving out the claimed ones.
// It writes nothing. After an error, the result has what was found until then.
func (r *run) findUnreachable(ctx context.Context, scan groupScan, p plan, claimed filelist.Set) (unreachable, error) {
	o := p.target.object
	f := &finder{
		run: r, scan: scan, plan: p, claimed: claimed, folders: o.Folders(),
		list: filelist.NewWriter(), lent: filelist.NewWriter(),
	}
	if home, err := objstore.Canonical(o.Location); err == nil {
		f.swept = []string{objstore.Join(home, "metadata")}
		if o.Kind == record.KindTable {
			f.swept = append(f.swept, objstore.Join(home, "data"))
		}
	}
	err := f.find(ctx)
	return f.found, err
}

func (f *finder) find(ctx context.Context) error {
	earlier, err := f.loadMarks(ctx)
	if err != nil {
		return err
	}
	f.own = f.scan.needed
	if len(f.scan.group) > 1 {
		if f.own, err = findNeeded(ctx, f.run.w, []roots{f.plan.kept}); err != nil {
			return err
		}
	}
	if err := f.releaseLent(ctx); err != nil {
		return err
	}
	if err := f.releaseSnapshots(ctx); err != nil {
		return err
	}
	if err := f.releaseOldMetadata(ctx); err != nil {
		return err
	}
	strays, err := f.sweep(ctx)
	if err != nil {
		return err
	}
	// The sweep has not seen the marked files that lie in other folders.
	for entry, err := range earlier.All() {
		if err != nil {
			return err
		}
		if !objstore.WithinAny(f.swept, entry.Location) {
			f.release(filelist.DigestOf(entry.Location), entry.Location, entry.Size)
		}
	}
	if err := f.addUnsized(ctx); err != nil {
		return err
	}
	f.found.lent = f.lent.Close()
	f.found.list = f.list.Close()
	if f.found.list.Files() == 0 {
		return nil
	}
	return strays.check(ctx, f.run.w, f.scan.catalog, f.plan.target.object)
}

func (f *finder) loadMarks(ctx context.Context) (*filelist.List, error) {
	earlier, err := f.run.w.LoadList(ctx, f.plan.target.note.Marked)
	if errors.Is(err, warehouse.ErrListLost) {
		f.found.listLost = err
		earlier = &filelist.List{}
	} else if err != nil {
		return nil, err
	}
	f.found.candidates = make(map[filelist.Digest]candidate, earlier.Files())
	for entry, err := range earlier.All() {
		if err != nil {
			return nil, err
		}
		// An undrop or a register may have made the file needed for a while, unseen by any run.
		if entry.MarkedMs >= f.plan.target.object.RevivedMs {
			f.found.candidates[filelist.DigestOf(entry.Location)] = candidate{markedMs: entry.MarkedMs, marked: true}
		}
	}
	return earlier, nil
}

// add puts a file on the list unless it is needed, with its earlier mark if it has one.
func (f *finder) add(digest filelist.Digest, location string, size int64) {
	file := f.found.candidates[digest]
	if file.listed || f.scan.needed.files.HasDigest(digest) || f.claimed.HasDigest(digest) {
		return
	}
	file.listed = true
	f.found.candidates[digest] = file
	entry := filelist.Entry{Location: location, Size: max(size, 0), MarkedMs: file.markedMs}
	if !file.marked {
		entry.MarkedMs = f.run.markMs
		f.found.marks.add(location)
		f.found.newFiles++
		f.found.newBytes += entry.Size
	}
	if f.run.isDue(entry.MarkedMs) {
		f.found.dueFiles++
	}
	f.list.Add(entry)
}

// unmark starts a file's fail-safe again.
func (f *finder) unmark(digest filelist.Digest) {
	if file := f.found.candidates[digest]; file.marked {
		file.marked = false
		f.found.candidates[digest] = file
	}
}

// sweep goes through the target's own folders, and adds the files that are marked, released or orphans.
func (f *finder) sweep(ctx context.Context) (*strays, error) {
	needed := f.scan.needed
	// A purged table is no exception: a create may be staged in its folder, from before the drop or after.
	orphanBefore := time.UnixMilli(min(f.plan.sinceMs, f.run.nowMs-OrphanGrace.Milliseconds()))
	orphaned := func(file objstore.Info) bool {
		if _, mayBeNeeded := needed.names[fileNameOf(file.Location)]; mayBeNeeded {
			return false
		}
		return file.Modified.Before(orphanBefore) && !objstore.WithinAny(f.scan.noOrphans, file.Location)
	}
	unknown := &strays{
		snapshotMs: newestSnapshotMs(f.plan.stored.document.Table),
		settledMs:  f.run.nowMs - settledAfter.Milliseconds(),
	}
	o := f.plan.target.object
	sharesHome := slices.ContainsFunc(f.scan.group, func(other *record.Object) bool {
		return other.ID != o.ID && other.Kind == o.Kind && other.Location == o.Location &&
			other.Dropped != record.DropErased
	})
	for _, folder := range f.swept {
		for file, err := range f.run.w.Files().List(ctx, folder, "") {
			if err != nil {
				return nil, fmt.Errorf("listing %s: %w", folder, err)
			}
			digest := filelist.DigestOf(file.Location)
			// What was written since the target's drop is that table's to sweep.
			if !sharesHome || !needed.files.HasDigest(digest) && file.Modified.UnixMilli() <= o.MovedMs+clockSlackMs {
				f.found.filesInFolders++
			}
			// A file that was written again since its mark is a new one.
			if file.Modified.UnixMilli() > f.found.candidates[digest].markedMs+clockSlackMs {
				f.unmark(digest)
			}
			known := f.found.candidates[digest]
			if (known.marked || known.released || orphaned(file)) &&
				!objstore.WithinAny(f.scan.untouched, file.Location) {
				f.add(digest, file.Location, file.Size)
			}
			if isMetadataFile(file.Location) && !known.released && !needed.files.HasDigest(digest) {
				unknown.add(file)
			}
		}
	}
	return unknown, nil
}
