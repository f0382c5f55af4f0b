package erase

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// Backup is a backup of the warehouse, as an erasure needs it.
type Backup struct {
	Location string
	// Keep is how long it keeps a file that the warehouse has deleted, if it is run regularly.
	Keep time.Duration
	// Files holds its copies under their locations in the warehouse. It is nil if this process has no way to them.
	Files objstore.Store
	// CatchUp brings it up to the warehouse's newest commit. It is nil where Files is.
	CatchUp func(context.Context) error
}

// fileCopy is one stored copy of a file: in its place, among the bucket's old versions, or in a backup.
// Its ID is empty in a store that keeps no versions.
type fileCopy struct {
	objstore.Version

	// backup is nil for a copy in the warehouse's own store.
	backup *Backup
}

func (c fileCopy) inPlace() bool { return c.backup == nil && c.Latest && !c.DeleteMarker }

// copyIndex knows every copy of the files in some folders, and looks for those of any other file.
// It is safe for concurrent use.
type copyIndex struct {
	w       *warehouse.Warehouse
	backups []*Backup

	mu sync.Mutex
	// byFile has the copies and delete markers by canonical location.
	byFile  map[string][]fileCopy
	folders map[string]bool
	// outdated says that commits have landed since the folders were listed.
	outdated bool
	// unlisted says that a store refused to list old versions.
	unlisted bool
}

func newCopyIndex(w *warehouse.Warehouse, backups []*Backup) *copyIndex {
	return &copyIndex{w: w, backups: backups, byFile: map[string][]fileCopy{}, folders: map[string]bool{}}
}

func (x *copyIndex) storeOf(backup *Backup) objstore.Store {
	if backup == nil {
		return x.w.Files()
	}
	return backup.Files
}

// load lists a canonical folder, and returns the files that have a copy in it.
func (x *copyIndex) load(ctx context.Context, folder string) ([]string, error) {
	found, err := x.list(ctx, folder, true)
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.folders[folder] = true
	files := make([]string, 0, len(found))
	for location, copies := range found {
		x.byFile[location] = copies
		files = append(files, location)
	}
	return files, nil
}

// list finds the copies of the files in a folder, or of one file.
func (x *copyIndex) list(ctx context.Context, location string, isFolder bool) (map[string][]fileCopy, error) {
	found := map[string][]fileCopy{}
	for _, backup := range slices.Concat([]*Backup{nil}, x.backups) {
		store := x.storeOf(backup)
		if store == nil {
			continue
		}
		for version, err := range x.versions(ctx, store, location, isFolder) {
			if err != nil {
				return nil, err
			}
			if file := objstore.CanonicalOrAsIs(version.Location); isFolder || file == location {
				found[file] = append(found[file], fileCopy{version, backup})
			}
		}
	}
	return found, nil
}

// versions falls back on the current objects where there are no versions, or no right to list them.
func (x *copyIndex) versions(
	ctx context.Context, store objstore.Store, location string, isFolder bool,
) iter.Seq2[objstore.Version, error] {
	return func(yield func(objstore.Version, error) bool) {
		// If the store won't say, the listing shows it.
		if setting, _ := store.Versioning(ctx, location); setting != objstore.VersioningOff {
			prefix := location
			if isFolder {
				prefix += "/"
			}
			if x.yieldVersions(store.ListVersions(ctx, prefix), yield) {
				return
			}
		}
		if !isFolder {
			if info, err := store.Stat(ctx, location); !errors.Is(err, objstore.ErrNotFound) {
				yield(objstore.Version{Info: info, Latest: true}, err)
			}
			return
		}
		for info, err := range store.List(ctx, location, "") {
			if !yield(objstore.Version{Info: info, Latest: true}, err) {
				return
			}
		}
	}
}

// yieldVersions reports whether the store lists versions.
func (x *copyIndex) yieldVersions(
	versions iter.Seq2[objstore.Version, error], yield func(objstore.Version, error) bool,
) bool {
	for version, err := range versions {
		if errors.Is(err, objstore.ErrDenied) {
			x.mu.Lock()
			x.unlisted = true
			x.mu.Unlock()
		}
		if errors.Is(err, objstore.ErrDenied) || errors.Is(err, objstore.ErrNoVersions) {
			return false
		}
		if !yield(version, err) {
			break
		}
	}
	return true
}

// withMarkers returns all that the stores have under a file's name, the copy in its place first.
func (x *copyIndex) withMarkers(ctx context.Context, location string) ([]fileCopy, error) {
	location = objstore.CanonicalOrAsIs(location)
	x.mu.Lock()
	copies, known := x.byFile[location]
	for end := len(location); !known && !x.outdated && end > 0; end = strings.LastIndexByte(location[:end], '/') {
		known = x.folders[location[:end]]
	}
	x.mu.Unlock()
	if known {
		return copies, nil
	}
	found, err := x.list(ctx, location, false)
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.byFile[location] = found[location]
	return found[location], nil
}

// of returns the copies of a file that have content.
func (x *copyIndex) of(ctx context.Context, location string) ([]fileCopy, error) {
	all, err := x.withMarkers(ctx, location)
	return slices.DeleteFunc(slices.Clone(all), func(c fileCopy) bool { return c.DeleteMarker }), err
}

// inPlace returns the copy of a file that an engine would read.
func (x *copyIndex) inPlace(ctx context.Context, location string) (_ fileCopy, found bool, _ error) {
	all, err := x.withMarkers(ctx, location)
	if at := slices.IndexFunc(all, fileCopy.inPlace); at >= 0 {
		return all[at], true, nil
	}
	return fileCopy{}, false, err
}
