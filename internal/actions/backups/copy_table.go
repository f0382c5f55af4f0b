package backups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/iceberg/finder"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	manifestsAtOnce = 8
	// Past this many, a file that is met again costs a call to the backup's store, and no more memory.
	maxKnownFiles = 500_000
)

// tableCopy copies the snapshots of one table. It writes a manifest after its files, and a manifest list after its
// manifests, so a snapshot that lacks a file has no list in the backup.
type tableCopy struct {
	*run

	table *metadata.Table
	// before is the table at the cut that the run relies on, or nil. The files of its branches are in the backup.
	before *metadata.Table
	// inherited are the manifests of those branches.
	inherited func() ([]iceberg.ManifestFile, error)
	finder    func() (*finder.Finder, error)
	// givenUp says whether an erasure has had a file deleted.
	givenUp func(location string) bool

	mu sync.Mutex
	// manifests has the work on each manifest, which is done once.
	manifests map[string]func() error
	// known has data and delete files that are in the backup, and learnt the inherited manifests that were read for it.
	known, learnt filelist.Set
}

// newTableCopy takes the version that the table had at the cut that the run relies on, or -1.
func (r *run) newTableCopy(
	ctx context.Context,
	o *record.Object,
	table *metadata.Table,
	before int64,
) (_ *tableCopy, err error) {
	t := &tableCopy{
		run: r, table: table, manifests: map[string]func() error{}, known: filelist.Set{}, learnt: filelist.Set{},
	}
	t.inherited = sync.OnceValues(func() ([]iceberg.ManifestFile, error) { return t.inherit(ctx) })
	t.finder = sync.OnceValues(func() (*finder.Finder, error) {
		past, err := timeline.LoadToRecover(ctx, r.w, o)
		past.IncludeExpired = true
		return past.Finder(), err
	})
	if t.givenUp, err = givenUpBy(ctx, r.w, o); err != nil {
		return nil, err
	}
	t.before, err = r.copiedTable(ctx, o, before)
	return t, err
}

// copiedTable returns nil if the table was not live at version n, or the backup lacks that metadata.
func (r *run) copiedTable(ctx context.Context, o *record.Object, n int64) (*metadata.Table, error) {
	if n < 0 {
		return nil, nil
	}
	version, err := r.w.Version(ctx, o, n)
	if err != nil || version.Lost() || !version.Live() {
		return nil, err
	}
	data, err := r.backup.Copies().Get(ctx, version.File.Location, version.File.Bytes)
	if err != nil && !isLoss(err) {
		return nil, backup.Unreachable(r.backup.Root, err)
	}
	if record.FileOf(version.File.Location, data) != version.File {
		return nil, nil
	}
	return metadata.ParseTable(data)
}

// settled reports whether there is nothing to do about a snapshot. An older one that the last cut knew has been
// copied or marked as lost.
func (t *tableCopy) settled(s *metadata.Snapshot, present bool) bool {
	if !present && t.givenUp(s.ManifestList) {
		return true
	}
	if t.before == nil {
		return false
	}
	known := t.before.Snapshot(s.ID)
	return known != nil && known.ManifestList == s.ManifestList &&
		(!present || slices.Contains(branchHeads(t.before), known))
}

func (t *tableCopy) inherit(ctx context.Context) (all []iceberg.ManifestFile, _ error) {
	if t.before == nil {
		return nil, nil
	}
	for _, head := range branchHeads(t.before) {
		listed, err := manifest.List(ctx, t.backup.Copies(), head)
		if err != nil && !isLoss(err) {
			return nil, backup.Unreachable(t.backup.Root, err)
		}
		all = append(all, listed...)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range all {
		t.manifests[m.FilePath()] = func() error { return nil }
	}
	return all, nil
}

func (t *tableCopy) copySnapshot(ctx context.Context, s *metadata.Snapshot) error {
	inherited, err := t.inherited()
	if err != nil {
		return err
	}
	var listed []iceberg.ManifestFile
	data, err := t.read(
		ctx,
		t.wanted(s, s.ManifestList, finder.UnknownSize, s.ID),
		func(from objstore.Store) (err error) {
			listed, err = manifest.List(ctx, from, s)
			return err
		},
	)
	if err != nil {
		return err
	}
	if err := t.learnRewritten(ctx, inherited, listed); err != nil {
		return err
	}
	// A loss must not cancel the work on another manifest, which other snapshots share.
	losses := make([]error, len(listed))
	if err := parallel.Each(ctx, len(listed), manifestsAtOnce, func(_ context.Context, i int) error {
		if losses[i] = t.copyManifestOnce(ctx, s, listed[i]); isLoss(losses[i]) {
			return nil
		}
		return losses[i]
	}); err != nil {
		return err
	}
	if i := slices.IndexFunc(losses, isLoss); i >= 0 {
		return losses[i]
	}
	if data == nil || s.ManifestList == "" {
		return nil
	}
	return t.putTableFile(ctx, s.ManifestList, data)
}

// learnRewritten reads the inherited manifests that a snapshot has replaced. Most of their files are in the new ones,
// and would each cost a call.
func (t *tableCopy) learnRewritten(ctx context.Context, inherited, listed []iceberg.ManifestFile) error {
	stays := filelist.Set{}
	for _, m := range listed {
		stays.Add(m.FilePath())
	}
	for _, m := range inherited {
		t.mu.Lock()
		isNew := !stays.Has(m.FilePath()) && t.learnt.Add(m.FilePath())
		t.mu.Unlock()
		if !isNew {
			continue
		}
		err := manifestMemory.With(ctx, m.Length(), func() error {
			opened, err := manifest.Open(ctx, t.backup.Copies(), m)
			if err != nil {
				return err
			}
			for entry, err := range opened.Live(manifest.Brief) {
				if err != nil {
					return err
				}
				t.remember(entry.DataFile().FilePath())
			}
			return nil
		})
		if err != nil && !isLoss(err) {
			return backup.Unreachable(t.backup.Root, err)
		}
	}
	return nil
}

func (t *tableCopy) remember(location string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.known) < maxKnownFiles {
		t.known.Add(location)
	}
}

func (t *tableCopy) copyManifestOnce(ctx context.Context, s *metadata.Snapshot, m iceberg.ManifestFile) error {
	t.mu.Lock()
	work := t.manifests[m.FilePath()]
	if work == nil {
		work = sync.OnceValue(func() error {
			return manifestMemory.With(ctx, m.Length(), func() error { return t.copyManifest(ctx, s, m) })
		})
		t.manifests[m.FilePath()] = work
	}
	t.mu.Unlock()
	return work()
}

func (t *tableCopy) copyManifest(ctx context.Context, s *metadata.Snapshot, m iceberg.ManifestFile) error {
	var opened *manifest.Manifest
	file := t.wanted(s, m.FilePath(), finder.UnknownSize, m.SnapshotID())
	data, err := t.read(ctx, file, func(from objstore.Store) (err error) {
		if opened, err = manifest.Open(ctx, from, m); err != nil || !t.full {
			return err
		}
		// Damage past a copy's header shows only when all of it is read.
		for _, err = range opened.Live(manifest.Brief) {
			if err != nil {
				break
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := inBatches(ctx, opened.Live(manifest.Brief), func(ctx context.Context, entry iceberg.ManifestEntry) error {
		content := entry.DataFile()
		return t.copyFile(ctx, t.wanted(s, content.FilePath(), content.FileSizeBytes(), entry.SnapshotID()))
	}); err != nil || data == nil {
		return err
	}
	return t.putTableFile(ctx, m.FilePath(), data)
}

func (t *tableCopy) copyFile(ctx context.Context, file finder.File) error {
	t.mu.Lock()
	known := t.known.Has(file.Location)
	t.mu.Unlock()
	if known {
		return nil
	}
	has, err := t.hasCopy(ctx, file.Location, file.Size)
	if !has && err == nil {
		err = t.fromWarehouse(
			file,
			func(from objstore.Store) error { return t.transfer(ctx, from, file.Location, file.Size) },
		)
	}
	if err == nil {
		t.remember(file.Location)
	}
	return err
}

// copyStatistics calls lose for each statistics file that is gone. A state is whole without them.
func (t *tableCopy) copyStatistics(ctx context.Context, lose func(error)) error {
	var copied []string
	if t.before != nil {
		copied = t.before.StatisticsFiles()
	}
	for _, location := range t.table.StatisticsFiles() {
		if slices.Contains(copied, location) || t.givenUp(location) {
			continue
		}
		info, err := t.w.Files().Stat(ctx, location)
		if err == nil {
			err = t.copyIfAbsent(ctx, t.w.Files(), location, info.Size)
		}
		if isLoss(err) {
			lose(fmt.Errorf("a statistics file: %w", err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *tableCopy) wanted(s *metadata.Snapshot, location string, size, addedBy int64) finder.File {
	return finder.File{Location: location, Size: size, AddedBy: addedBy, NeededBy: s.ID, WrittenByMs: s.TimestampMs}
}

// read decodes a manifest or a list from the backup, or else from the warehouse. In that case it returns the bytes.
func (t *tableCopy) read(ctx context.Context, file finder.File, decode func(objstore.Store) error) ([]byte, error) {
	err := decode(t.backup.Copies())
	if err == nil {
		return nil, nil
	}
	if !isLoss(err) || ctx.Err() != nil {
		return nil, backup.Unreachable(t.backup.Root, err)
	}
	var last lastRead
	err = t.fromWarehouse(file, func(from objstore.Store) error {
		last.Store = from
		return decode(&last)
	})
	return last.data, err
}

var errErased = fmt.Errorf("an erasure gave it up: %w", objstore.ErrNotFound)

// fromWarehouse uses a file from its place, or else from the bucket's old versions.
func (t *tableCopy) fromWarehouse(file finder.File, use func(objstore.Store) error) error {
	if t.givenUp(file.Location) {
		return fmt.Errorf("%s: %w", file.Location, errErased)
	}
	loss := use(t.w.Files())
	if !isLoss(loss) || errors.Is(loss, objstore.ErrOutsideRoots) {
		return loss
	}
	lostFiles, err := t.finder()
	if err != nil {
		return err
	}
	return use(lostFiles.Store(file))
}

// lastRead keeps what a decoder has read, so that it need not be fetched again.
type lastRead struct {
	objstore.Store

	data []byte
}

func (l *lastRead) Get(ctx context.Context, location string, limit int64) (_ []byte, err error) {
	l.data, err = l.Store.Get(ctx, location, limit)
	return l.data, err
}
