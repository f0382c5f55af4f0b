package backups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// needs are the copies that some cuts need, by their locations in the backup.
type needs struct {
	backup *backup.Backup
	// newest is the warehouse at the newest cut. Only its erasures count: with a later one, that cut would lose files
	// before another has taken its place.
	newest   *warehouse.Warehouse
	failSafe time.Duration
	// despiteDamage passes over what the backup has lost. Pruning must not set it.
	despiteDamage bool

	mu    sync.Mutex
	files filelist.Set
	// folders are needed whole, but for the checkpoints in one.
	folders     []string
	checkpoints string
	// walked has the manifests and lists that have been read.
	walked filelist.Set
}

func (n *needs) has(copied string) bool {
	inFolder := slices.ContainsFunc(n.folders, func(folder string) bool { return objstore.Within(folder, copied) })
	return n.files.Has(copied) || inFolder && !objstore.Within(n.checkpoints, copied)
}

func (n *needs) add(location string) {
	// A location that has no copy needs none.
	if copied, err := n.backup.CopyOf(location); err == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.files.Add(copied)
	}
}

func (n *needs) addFolder(folder string) error {
	copied, err := n.backup.CopyOf(folder)
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Contains(n.folders, copied) {
		n.folders = append(n.folders, copied)
	}
	return err
}

func (n *needs) wasWalked(location string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.walked.Add(location)
}

// neededBy takes consecutive cuts that end with the newest.
func (r *run) neededBy(ctx context.Context, cuts []*backup.Cut) (*needs, error) {
	newest, err := r.backup.OpenCut(ctx, cuts[len(cuts)-1])
	if err != nil {
		return nil, err
	}
	n := &needs{backup: r.backup, newest: newest, failSafe: r.w.FailSafe()}
	return n, n.find(ctx, cuts)
}

// find goes through consecutive cuts as the runs that made them did.
func (n *needs) find(ctx context.Context, cuts []*backup.Cut) (err error) {
	n.files, n.walked = filelist.Set{}, filelist.Set{}
	if n.checkpoints, err = n.backup.CopyOf(n.newest.Log().CheckpointFolder()); err != nil {
		return err
	}
	if err := n.addFolder(n.newest.Own()); err != nil {
		return err
	}
	advance := progress.Start(ctx, "reading the backup's cuts", int64(len(cuts)))
	before := &backup.Cut{}
	return n.backup.Replay(ctx, cuts, func(w *warehouse.Warehouse, cut *backup.Cut) error {
		n.add(w.Log().CheckpointLocation(cut.Checkpoint))
		added := span{w, w.Cached(), before, time.UnixMilli(cut.TimeMs), n.failSafe}
		changed := changedSince(w.Cached(), before)
		before = cut
		defer advance(1)
		return eachObject(ctx, changed, func(ctx context.Context, o *record.Object) error {
			return n.addObject(ctx, added, o)
		})
	})
}

// addObject fails if the backup has lost part of a present state: the files below that can't be told from others.
func (n *needs) addObject(ctx context.Context, added span, o *record.Object) error {
	n.add(o.File.Location)
	d, err := added.w.ReadDocument(ctx, o)
	switch {
	case isLoss(err) && (!o.Live() || n.despiteDamage), err == nil && d.Table == nil:
		return nil
	case err != nil:
		return err
	case tablefiles.Encrypted(d.Table):
		for _, folder := range o.Folders() {
			if err := n.addFolder(folder); err != nil {
				return err
			}
		}
		return nil
	}
	gone, err := n.newest.Erased(ctx, o.UUID)
	if err != nil {
		return err
	}
	givenUp, walker := gone.GivenUp, ""
	// What this table passes over in a manifest, another that shares the manifest may need.
	if !gone.Empty() {
		walker = "#" + o.UUID
	}
	skip := func(location string) bool { return givenUp(location) || n.wasWalked(location+walker) }
	for _, location := range slices.DeleteFunc(d.Table.StatisticsFiles(), givenUp) {
		n.add(location)
	}
	snapshots, err := added.snapshots(ctx, o, d)
	for _, s := range snapshots {
		if err == nil && (s.ManifestList == "" || !skip(s.ManifestList)) {
			err = n.addSnapshot(ctx, added.w.Files(), d.Table, s, skip, givenUp, isPresent(o, d.Table, s))
		}
	}
	if err != nil {
		return fmt.Errorf("reading the copy of %s: %w", o.Name(), err)
	}
	return nil
}

func (n *needs) addSnapshot(
	ctx context.Context, copies objstore.Store, table *metadata.Table, s *metadata.Snapshot,
	skip, givenUp func(string) bool, present bool,
) error {
	required := present && !n.despiteDamage
	for file, err := range tablefiles.Walk(ctx, copies, table, s, skip) {
		if _, missing := errors.AsType[*tablefiles.MissingError](err); err != nil && (required || !missing) {
			return err
		}
		// An erasure can't record a manifest that vacuum had deleted, so one from an earlier cut may lead here.
		if !givenUp(file.Location) {
			n.add(file.Location)
		}
	}
	return nil
}
