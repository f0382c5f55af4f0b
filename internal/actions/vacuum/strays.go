package vacuum

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	// A younger metadata file or snapshot may be from a commit here that the run has not seen.
	settledAfter = time.Hour
	straysRead   = 3
)

// strays are the newest metadata files in a table's folder that this catalog can't account for.
type strays struct {
	// Of those written up to settledMs, late has all from after the table's newest snapshot, and settled the newest
	// few from before. fresh is the newest since.
	snapshotMs, settledMs int64
	late                  []objstore.Info
	settled               []objstore.Info
	fresh                 objstore.Info
}

func isMetadataFile(location string) bool {
	return strings.HasSuffix(strings.TrimSuffix(location, ".gz"), ".metadata.json")
}

func (s *strays) add(file objstore.Info) {
	switch writtenMs := file.Modified.UnixMilli(); {
	case writtenMs <= s.settledMs && writtenMs >= s.snapshotMs-clockSlackMs:
		s.late = append(s.late, file)
	case writtenMs <= s.settledMs:
		s.settled = append(s.settled, file)
		slices.SortFunc(s.settled, newestFirst)
		s.settled = s.settled[:min(len(s.settled), straysRead)]
	case file.Modified.After(s.fresh.Modified):
		s.fresh = file
	}
}

func newestFirst(a, b objstore.Info) int { return b.Modified.Compare(a.Modified) }

// newestSnapshotMs is 0 for a table without snapshots, and for none.
func newestSnapshotMs(table *metadata.Table) (newestMs int64) {
	if table != nil {
		for snapshot := range table.Snapshots() {
			newestMs = max(newestMs, snapshot.TimestampMs)
		}
	}
	return newestMs
}

// check refuses a folder that holds commits this catalog lacks: made through the catalog that a table was
// imported from, or lost from the log. Their files would pass for orphans.
func (s *strays) check(ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, o *record.Object) error {
	// A stream that deletes its old metadata files leaves only fresh ones.
	if s.fresh.Location != "" && !committedHere(ctx, w, catalog, o, s.fresh) {
		if err := checkStray(ctx, w, catalog, s.fresh.Location, s.settledMs); err != nil {
			return err
		}
	}
	slices.SortFunc(s.late, newestFirst)
	for _, file := range slices.Concat(s.late, s.settled) {
		if committedHere(ctx, w, catalog, o, file) {
			continue
		}
		if err := checkStray(ctx, w, catalog, file.Location, math.MaxInt64); err != nil {
			return err
		}
	}
	return nil
}

// committedHere reports whether history shows a file to be that of one of a table's own versions, so that it need not
// be read. A busy table leaves hundreds that its metadata log no longer names, and each may be large.
func committedHere(
	ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, o *record.Object, file objstore.Info,
) bool {
	digits, _, _ := strings.Cut(path.Base(file.Location), "-")
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 0 || n > o.Version {
		return false
	}
	version, err := w.Version(ctx, o, n)
	if err != nil || version.Summary.Operation == record.OpLost {
		return false
	}
	owner := catalog.Owner(version.UUID)
	return owner != nil && owner.ID == o.ID &&
		objstore.CanonicalOrAsIs(version.File.Location) == file.Location && version.File.Bytes == file.Size
}

// CheckStrays fails if some files of a table's folders show that another catalog may be writing there.
func CheckStrays(
	ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, o *record.Object, table *metadata.Table,
	files []objstore.Info,
) error {
	own := append(slices.Clip(table.MetadataLog()), o.File.Location)
	unknown := &strays{snapshotMs: newestSnapshotMs(table), settledMs: w.Now().Add(-settledAfter).UnixMilli()}
	for _, file := range files {
		if isMetadataFile(file.Location) && !slices.Contains(own, file.Location) {
			unknown.add(file)
		}
	}
	return unknown.check(ctx, w, catalog, o)
}

// checkStray refuses a metadata file with a snapshot, up to untilMs, that this catalog never saw.
func checkStray(
	ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, location string, untilMs int64,
) error {
	data, err := w.Files().Get(ctx, location, warehouse.DefaultMaxMetadataBytes)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, objstore.ErrTooLarge) {
		return err
	}
	if stray, unreadable := metadata.ParseTable(data); unreadable == nil {
		owner := catalog.Owner(strings.ToLower(stray.UUID()))
		if ahead, err := isAhead(ctx, w, stray, owner, untilMs); err != nil || !ahead {
			return err
		}
		return fmt.Errorf("%s has snapshots that this catalog never saw, so another catalog may be writing there. "+
			"Register that file if they are wanted, or delete it if it is from a failed commit", location)
	}
	return nil
}

func isAhead(
	ctx context.Context, w *warehouse.Warehouse, stray *metadata.Table, owner *record.Object, untilMs int64,
) (bool, error) {
	if owner == nil {
		return len(snapshotsBetween(stray, 0, untilMs)) > 0, nil
	}
	if !owner.Live() && owner.Dropped != record.DropPurge {
		return false, nil // No orphan is taken from its folders, or it is erased.
	}
	known, err := rootsOf(ctx, w, owner)
	if err != nil || known.document.Table == nil {
		return false, err
	}
	later := snapshotsBetween(stray, newestSnapshotMs(known.document.Table), untilMs)
	if len(later) == 0 {
		return false, nil
	}
	logged, err := w.PastSnapshots(ctx, owner, later...)
	return len(logged) < len(later), err
}

func snapshotsBetween(table *metadata.Table, afterMs, untilMs int64) (ids []int64) {
	for snapshot := range table.Snapshots() {
		if afterMs < snapshot.TimestampMs && snapshot.TimestampMs <= untilMs {
			ids = append(ids, snapshot.ID)
		}
	}
	return ids
}
