package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// marker is what the log's first slot holds until the restore has finished.
type marker struct {
	Format    int    `json:"format"`
	Restoring origin `json:"restoring"`
	// Erasures marks the backup's last erasure when the restore began.
	Erasures string `json:"erasures,omitempty"`
}

// target is the location that is restored to.
type target struct {
	warehouse.Config
	log  *commitlog.Log[*warehouse.State, record.Commit]
	from *backup.Backup

	// marker is this restore's.
	marker marker
	// earlier has the files that earlier tries left.
	earlier filelist.Set
	// storeCopies is true until the store has refused to copy from the backup by itself.
	storeCopies atomic.Bool
	copying     parallel.Pool

	copied, copiedBytes, rewritten atomic.Int64
}

func newTarget(request Request) *target {
	t := &target{
		Config: request.To, log: warehouse.NewLog(request.To.Store, request.To.Root), from: request.From,
		earlier: filelist.Set{}, copying: newPool(),
	}
	t.Unrestricted = true
	t.storeCopies.Store(request.SameStore)
	return t
}

// inspect returns the origin of the restore that the location holds, or nil if it is empty. It refuses all else.
func (t *target) inspect(ctx context.Context) (_ *origin, finished bool, _ error) {
	switch begun, err := t.readMarker(ctx); {
	case err != nil:
		return nil, false, err
	case begun != nil:
		return &begun.Restoring, false, nil
	}
	for info, err := range t.Store.List(ctx, t.Root, "") {
		if err != nil {
			return nil, false, t.unreachable(err)
		}
		if restored, err := t.readOrigin(ctx); restored != nil || err != nil {
			return restored, true, err
		}
		return nil, false, t.notEmpty(info.Location)
	}
	return nil, false, nil
}

// readMarker returns nil if the first slot holds no marker.
func (t *target) readMarker(ctx context.Context) (*marker, error) {
	const maxMarkerBytes = 16 << 10
	data, err := t.Store.Get(ctx, t.log.EntryLocation(1), maxMarkerBytes)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, objstore.ErrTooLarge) {
		return nil, t.unreachable(err)
	}
	var found marker
	if json.Unmarshal(data, &found) == nil && found.Format == commitlog.UnfinishedFormat {
		return &found, nil
	}
	return nil, nil
}

// readOrigin returns nil unless a restore made the warehouse, and nothing has been committed to it since.
// Then the restore's last write may have landed without its caller hearing of it.
func (t *target) readOrigin(ctx context.Context) (*origin, error) {
	w, err := warehouse.Open(ctx, t.Config)
	if errors.Is(err, problem.ServiceUnavailable) {
		return nil, err
	}
	var note restored
	if err == nil && w.Cached().Note(restoredNote, &note) == nil && note.Position == w.Cached().At().Position &&
		note.Position > 0 {
		return &note.origin, nil
	}
	return nil, nil
}

func (t *target) notEmpty(example string) error {
	return problem.AlreadyExists.Errorf("%s is not empty: it holds %s", t.Root, example).
		Hintf("Restore to a new bucket or folder. A server makes a warehouse where it finds none, so stop any " +
			"that points there.")
}

func (t *target) unreachable(err error) error {
	return problem.ServiceUnavailable.Errorf("looking at %s: %w", t.Root, err).
		Hintf("Check that the bucket exists, and that these credentials may list, read and write it.")
}

// claim puts the marker in place unless it is there, and notes what earlier tries left.
func (t *target) claim(ctx context.Context) error {
	data, err := json.Marshal(t.marker)
	if err != nil {
		return err
	}
	if err := t.Store.Create(ctx, t.log.EntryLocation(1), data); !errors.Is(err, objstore.ErrExists) {
		return err
	}
	for info, err := range t.Store.List(ctx, t.Root, "") {
		if err != nil {
			return err
		}
		t.earlier.Add(info.Location)
	}
	return t.checkClaim(ctx)
}

// checkClaim covers a server or another restore that got to the first slot meanwhile. It also refuses to go on after
// an erasure, whose record can't name the files that an earlier try wrote itself.
func (t *target) checkClaim(ctx context.Context) error {
	switch begun, err := t.readMarker(ctx); {
	case err != nil:
		return err
	case begun == nil || begun.Restoring != t.marker.Restoring:
		return t.notEmpty(t.log.EntryLocation(1))
	case begun.Erasures != t.marker.Erasures:
		return problem.Conflict.Errorf("rows were erased after the restore to %s began, and what it has written may "+
			"hold them", t.Root).
			Hintf("Delete everything in that location, with any old versions, and restore again.")
	}
	return nil
}

// whileClaimed is the target's store for the restore's own commits. Another try may finish at any time, and a commit
// on top of a server's would take back its changes to access. An entry is created only in the slot after those that
// have been read, so if the marker is still there, none of those is a server's.
type whileClaimed struct {
	objstore.Store

	target *target
}

func (s whileClaimed) Create(ctx context.Context, location string, data []byte) error {
	if _, isEntry := s.target.log.PositionOf(location); isEntry {
		if err := s.target.checkClaim(ctx); err != nil {
			return objstore.Rejected(err)
		}
	}
	return s.Store.Create(ctx, location, data)
}

// own is a location in the new catalog's folder.
func (t *target) own(path string) string { return objstore.Join(t.Root, warehouse.OwnFolder, path) }

// write stores a file whose paths have been rewritten.
func (t *target) write(ctx context.Context, location string, data []byte) error {
	t.rewritten.Add(1)
	return t.Store.Put(ctx, location, data)
}

var errCutShort = errors.New("its copy in the backup is cut short")

// copy restores a file unchanged, unless an earlier try has. size is the least that it can have.
func (t *target) copy(ctx context.Context, original, to string, size int64) error {
	if t.earlier.Has(to) {
		return nil
	}
	from, err := t.from.CopyOf(original)
	if err != nil {
		return err
	}
	return t.copying.With(ctx, 0, func() error {
		info, err := t.from.Store.Stat(ctx, from)
		if err != nil {
			return err
		}
		if info.Size < size {
			return fmt.Errorf("%s: %w", original, errCutShort)
		}
		if err := t.transfer(ctx, from, to, info.Size); err != nil {
			return err
		}
		t.copied.Add(1)
		t.copiedBytes.Add(info.Size)
		return nil
	})
}

func (t *target) transfer(ctx context.Context, from, to string, size int64) error {
	if t.storeCopies.Load() {
		// The new location's credentials need not be able to read the backup, and a profile may lead to another store.
		err := t.Store.Copy(ctx, from, to, size)
		if !errors.Is(err, objstore.ErrRejected) && !errors.Is(err, objstore.ErrNotFound) {
			return err
		}
		t.storeCopies.Store(false)
	}
	return objstore.Transfer(ctx, t.from.Store, from, t.Store, to, size)
}
