package backups

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/objstore/local"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
)

// Pruning goes by the backup alone, so nothing that happens to the warehouse can hasten it. It lists the whole backup,
// and is therefore done only a few times in each window.
//
// Another run may find a copy and rely on it just as that is deleted. So deletions are announced in a cut. A run that
// began earlier then fails to add its own and starts over, and one that begins later waits for their end.

const (
	prunesPerWindow = 4
	// More is left to the next run, which bounds the time that others wait.
	maxFilesPerPrune = 200_000
	deleteBatch      = 1000
)

// timeToDelete is how long a cut announces that deletes may go on. They stop at half of it, in case clocks differ.
func timeToDelete(files int64) time.Duration {
	return 30*time.Second + time.Duration(files)*2*time.Millisecond
}

// longestStay is how long a backup that is run regularly holds a file after the warehouse has let it go.
func longestStay(keepMs int64) time.Duration {
	keep := cmp.Or(time.Duration(keepMs)*time.Millisecond, DefaultKeep)
	return keep + keep/prunesPerWindow
}

func (r *run) awaitPruning(ctx context.Context) error {
	wait := time.UnixMilli(r.last.DeletingUntilMs).Sub(r.w.Now())
	if wait <= 0 {
		return nil
	}
	progress.Start(ctx, "waiting for another run's deletes to end", 0)(1)
	return when.Sleep(ctx, min(wait, timeToDelete(maxFilesPerPrune)))
}

// prune deletes the cuts that are past the window, and the copies that no other cut needs.
func (r *run) prune(ctx context.Context) error {
	if len(r.cuts) < 2 || r.readAt.Sub(time.UnixMilli(r.last.PrunedMs)) < r.keep()/prunesPerWindow {
		return nil
	}
	// A cut stands for the warehouse until the next one, so its window starts then.
	windowStartMs := r.readAt.Add(-r.keep()).UnixMilli()
	if second, err := r.backup.Cut(ctx, r.cuts[1]); err != nil || second.TimeMs > windowStartMs && !r.last.MoreToPrune {
		return err
	}
	cuts, err := r.backup.Cuts(ctx)
	if err != nil {
		return err
	}
	var expired []string
	for ; len(cuts) > 1 && cuts[1].TimeMs <= windowStartMs; cuts = cuts[1:] {
		expired = append(expired, r.backup.CutLocation(cuts[0].Number))
	}
	needed, err := r.neededBy(ctx, cuts)
	if err != nil {
		return err
	}
	unneeded, err := r.unneeded(ctx, needed, time.UnixMilli(cuts[0].TimeMs))
	if err != nil {
		return err
	}

	limit := timeToDelete(unneeded.Files() + int64(len(expired)))
	deleting, cancel := context.WithTimeout(ctx, limit/2)
	defer cancel()
	if err := r.amend(deleting, func(cut *backup.Cut) {
		cut.DeletingUntilMs, cut.MoreToPrune = r.w.Now().Add(limit).UnixMilli(), true
	}); err != nil {
		return err
	}
	if err := r.backup.Store.Delete(deleting, expired...); err != nil {
		return err
	}
	r.result.CutsDeleted = len(expired)
	if err := r.deleteAll(deleting, unneeded); err != nil {
		return err
	}
	return r.amend(ctx, func(cut *backup.Cut) {
		cut.DeletingUntilMs, cut.MoreToPrune = 0, unneeded.Files() == maxFilesPerPrune
		if !cut.MoreToPrune {
			cut.PrunedMs = r.readAt.UnixMilli()
		}
	})
}

// unneeded leaves out what was written after a time, whether or not a cut has come to need it.
func (r *run) unneeded(ctx context.Context, needed *needs, writtenBefore time.Time) (*filelist.List, error) {
	list := filelist.NewWriter()
	advance := progress.Start(ctx, "looking for what is past the backup's window", 0)
	for _, folder := range r.backup.CopyFolders() {
		for info, err := range r.backup.Store.List(ctx, folder, "") {
			if err != nil {
				return nil, fmt.Errorf("listing the backup: %w", err)
			}
			advance(1)
			if info.Modified.Before(writtenBefore) && !needed.has(info.Location) {
				list.Add(filelist.Entry{Location: info.Location, Size: info.Size})
			}
			if list.Files() == maxFilesPerPrune {
				return list.Close(), nil
			}
		}
	}
	return list.Close(), nil
}

func (r *run) deleteAll(ctx context.Context, list *filelist.List) error {
	var locations []string
	for entry, err := range list.All() {
		if err != nil {
			return err
		}
		locations = append(locations, entry.Location)
	}
	for batch := range slices.Chunk(locations, deleteBatch) {
		if err := r.backup.Store.Delete(ctx, batch...); err != nil {
			return err
		}
		r.result.FilesDeleted += int64(len(batch))
		for _, location := range batch {
			local.RemoveEmptyFolders(r.backup.Root, location)
		}
	}
	return nil
}
