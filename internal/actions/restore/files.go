package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/relocate"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
)

const maxManifestBytes = 1 << 30

// files restores the files of snapshots. A file is written after those that it names, since it holds their sizes.
// One that is lost is still named, so that a reader fails and never gets wrong rows.
type files struct {
	source  objstore.Store
	target  *target
	paths   *relocate.Paths
	givenUp func(location string) bool

	lists     once[movedList]
	manifests once[movedManifest]
	deletes   once[movedDeletes]
	copies    once[*loss]

	manifestPool, deletePool parallel.Pool
	// failure is the first error. Those who share the file that failed may see only that their work was cancelled.
	failure atomic.Pointer[error]
}

// Each of these has the first loss among the file and those that it leads to, or nil.
type (
	movedList struct {
		relocate.Growth
		lost *loss
	}
	movedManifest struct {
		relocate.MovedManifest
		lost *loss
	}
	movedDeletes struct {
		relocate.MovedDeletes
		lost *loss
	}
)

func newFiles(source objstore.Store, to *target, paths *relocate.Paths, givenUp func(string) bool) *files {
	return &files{
		source: source, target: to, paths: paths, givenUp: givenUp, manifestPool: newPool(), deletePool: newPool(),
	}
}

// cause returns the failure that led to err. f may be nil.
func (f *files) cause(err error) error {
	if f != nil && errors.Is(err, context.Canceled) && f.failure.Load() != nil {
		return *f.failure.Load()
	}
	return err
}

// attempt restores one file with do, and tells its loss from a failure of the store.
func (f *files) attempt(ctx context.Context, location string, do func() error) (*loss, error) {
	if f.givenUp(location) {
		return &loss{location: location, why: "an erasure has deleted " + location, erased: true}, nil
	}
	if _, err := objstore.Canonical(location); err != nil {
		return &loss{location: location, why: problem.From(err).Message}, nil
	}
	// Any writer can name such a file, and its copy would take the place of the marker or a rewritten entry.
	if warehouse.InOwnFolder(location) {
		return &loss{location: location, why: location + " is in a folder that belongs to the catalog"}, nil
	}
	err := do()
	switch {
	case err == nil:
		return nil, nil
	case errors.Is(err, objstore.ErrNotFound):
		return &loss{location: location, why: "the backup lacks " + location}, nil
	case errors.Is(err, manifest.ErrCorrupt), errors.Is(err, relocate.ErrCannotRewrite), errors.Is(err, errCutShort):
		return &loss{location: location, why: err.Error()}, nil
	}
	err = fmt.Errorf("restoring %s: %w", location, err)
	if !errors.Is(err, context.Canceled) {
		f.failure.CompareAndSwap(nil, &err)
	}
	return nil, err
}

// growth is zero for a list that was not restored.
func (f *files) growth(manifestList string) relocate.Growth {
	moved, _ := f.lists.get(manifestList)
	return moved.Growth
}

// snapshot restores all that a snapshot needs.
func (f *files) snapshot(ctx context.Context, snapshot *metadata.Snapshot) (*loss, error) {
	if snapshot.ManifestList == "" {
		var named []relocate.File
		for _, location := range snapshot.Manifests() {
			named = append(named, relocate.File{Location: location})
		}
		_, lost, err := f.eachManifest(ctx, named)
		return lost, err
	}
	moved, err := f.lists.do(snapshot.ManifestList, func() (moved movedList, err error) {
		lost, err := f.attempt(ctx, snapshot.ManifestList, func() (err error) {
			moved, err = f.list(ctx, snapshot)
			return err
		})
		moved.lost = cmp.Or(lost, moved.lost)
		return moved, err
	})
	return moved.lost, err
}

func (f *files) list(ctx context.Context, snapshot *metadata.Snapshot) (movedList, error) {
	content, err := f.source.Get(ctx, snapshot.ManifestList, maxManifestBytes)
	if err != nil {
		return movedList{}, err
	}
	list, err := relocate.OpenList(snapshot.ManifestList, content)
	if err != nil {
		return movedList{}, err
	}
	manifests, lost, err := f.eachManifest(ctx, list.Manifests)
	if err != nil {
		return movedList{}, err
	}
	content, growth, err := list.Rewrite(f.paths, snapshot.ID, manifests)
	if err != nil {
		return movedList{}, err
	}
	return movedList{growth, lost}, f.target.write(ctx, f.paths.Location(snapshot.ManifestList), content)
}

func (f *files) eachManifest(ctx context.Context, named []relocate.File) ([]relocate.MovedManifest, *loss, error) {
	const atOnce = 8
	manifests := make([]relocate.MovedManifest, len(named))
	losses := make([]*loss, len(named))
	err := parallel.Each(ctx, len(named), atOnce, func(ctx context.Context, i int) error {
		moved, err := f.manifest(ctx, named[i])
		manifests[i], losses[i] = moved.MovedManifest, moved.lost
		return err
	})
	return manifests, worst(losses), err
}

func (f *files) manifest(ctx context.Context, file relocate.File) (movedManifest, error) {
	return f.manifests.do(file.Location, func() (moved movedManifest, err error) {
		lost, err := f.attempt(ctx, file.Location, func() error {
			return f.manifestPool.With(ctx, file.Size, func() (err error) {
				moved, err = f.rewriteManifest(ctx, file.Location)
				return err
			})
		})
		moved.lost = cmp.Or(lost, moved.lost)
		return moved, err
	})
}

func (f *files) rewriteManifest(ctx context.Context, location string) (movedManifest, error) {
	content, err := f.source.Get(ctx, location, maxManifestBytes)
	if err != nil {
		return movedManifest{}, err
	}
	opened, err := relocate.OpenManifest(location, content)
	if err != nil {
		return movedManifest{}, err
	}
	losses := make([]*loss, len(opened.Files))
	if err := parallel.Each(ctx, len(losses), parallel.Width, func(ctx context.Context, i int) (err error) {
		losses[i], err = f.entry(ctx, opened.Files[i])
		return err
	}); err != nil {
		return movedManifest{}, err
	}
	content, growth, err := opened.Rewrite(f.paths, func(location string) relocate.MovedDeletes {
		moved, _ := f.deletes.get(location)
		return moved.MovedDeletes
	})
	if err != nil {
		return movedManifest{}, err
	}
	moved := movedManifest{relocate.MovedManifest{Size: int64(len(content)), Growth: growth}, worst(losses)}
	return moved, f.target.write(ctx, f.paths.Location(location), content)
}

// entry restores a file that a manifest names. A removed one is not needed, but its entry must have its new size.
func (f *files) entry(ctx context.Context, file relocate.File) (*loss, error) {
	if !file.NamesFiles {
		if !file.Live {
			return nil, nil
		}
		return f.copy(ctx, file.Location, file.Size)
	}
	moved, err := f.deletes.do(file.Location, func() (moved movedDeletes, err error) {
		moved.lost, err = f.attempt(ctx, file.Location, func() (err error) {
			moved.MovedDeletes, err = f.rewriteDeletes(ctx, file)
			return err
		})
		return moved, err
	})
	if !file.Live {
		return nil, err
	}
	return moved.lost, err
}

func (f *files) rewriteDeletes(ctx context.Context, file relocate.File) (moved relocate.MovedDeletes, err error) {
	// The writer's buffers take as much memory as a file of this size.
	const writerBytes = 2 << 20
	to := f.paths.Location(file.Location)
	err = f.deletePool.With(ctx, writerBytes+file.Size, func() (err error) {
		var content []byte
		if content, moved, err = f.paths.Deletes(ctx, f.source, file); err != nil || !moved.Rewritten {
			return err
		}
		return f.target.write(ctx, to, content)
	})
	if err == nil && !moved.Rewritten {
		err = f.target.copy(ctx, file.Location, to, moved.Size)
	}
	if err != nil {
		return relocate.MovedDeletes{}, err
	}
	return moved, nil
}

// folders restores all that the backup has in some folders, unchanged.
func (f *files) folders(ctx context.Context, folders []string) error {
	var found []string
	for _, folder := range folders {
		for info, err := range f.source.List(ctx, folder, "") {
			if err != nil {
				return err
			}
			found = append(found, info.Location)
		}
	}
	return parallel.Each(ctx, len(found), parallel.Width, func(ctx context.Context, i int) error {
		_, err := f.copy(ctx, found[i], 0)
		return err
	})
}

// copy restores a file that names no other.
func (f *files) copy(ctx context.Context, location string, size int64) (*loss, error) {
	return f.copies.do(location, func() (*loss, error) {
		return f.attempt(ctx, location, func() error {
			return f.target.copy(ctx, location, f.paths.Location(location), size)
		})
	})
}
