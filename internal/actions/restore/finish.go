package restore

import (
	"context"
	"fmt"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/memory"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// finish makes the restore's own commits, and then lets servers in.
func (j *job) finish(ctx context.Context, log *newLog) error {
	// A second try may have finished meanwhile. Its entries must then stay.
	if err := j.target.checkClaim(ctx); err != nil {
		return err
	}
	if err := j.dropStaleEntries(ctx, log); err != nil {
		return err
	}
	w, err := j.openUnfinished(ctx, log)
	if err != nil {
		return err
	}
	defer func() { _ = w.Close(ctx) }() // Every commit has been answered.
	advance := progress.Start(ctx, "writing history pages", int64(len(log.filledPages)))
	if err := parallel.Each(ctx, len(log.filledPages), width/4, func(ctx context.Context, i int) error {
		defer advance(1)
		return w.WriteFilledPage(ctx, log.filledPages[i])
	}); err != nil {
		return err
	}
	if err := j.applyErasures(ctx, w); err != nil {
		return err
	}
	if err := j.commitNotes(ctx, w); err != nil {
		return err
	}
	if err := j.target.checkClaim(ctx); err != nil {
		return err
	}
	if err := j.target.write(ctx, j.target.log.EntryLocation(1), log.first); err != nil {
		return err
	}
	j.result.Format = w.Cached().Format()
	// A start from a checkpoint reads no earlier entry, so there may be none while the marker is needed.
	if err := j.target.log.WriteCheckpoint(ctx, w.Log().Cached()); err != nil {
		j.warn("No checkpoint could be written, so the first start is slower: %v", err)
	}
	return nil
}

func (j *job) warn(format string, args ...any) {
	j.result.Warnings = append(j.result.Warnings, fmt.Sprintf(format, args...))
}

// dropStaleEntries deletes an earlier try's own commits if they don't follow this try's log. That happens when the
// backup has gained or lost files in between.
func (j *job) dropStaleEntries(ctx context.Context, log *newLog) error {
	var stale []string
	for position := j.cut.Position + 1; j.target.earlier.Has(j.target.log.EntryLocation(position)); position++ {
		stale = append(stale, j.target.log.EntryLocation(position))
	}
	if len(stale) == 0 {
		return nil
	}
	next, err := j.target.log.Stored(ctx, j.cut.Position+1)
	if err != nil || next.Parent == log.link {
		return err
	}
	// The newest goes first, so that a failure leaves no hole.
	for i := len(stale) - 1; i >= 0 && err == nil; i-- {
		err = j.target.Store.Delete(ctx, stale[i])
	}
	return err
}

// openUnfinished opens the new warehouse for this process alone. Its first entry and checkpoints are in memory.
func (j *job) openUnfinished(ctx context.Context, log *newLog) (*warehouse.Warehouse, error) {
	first, checkpoints := j.target.log.EntryLocation(1), j.target.log.CheckpointFolder()
	private := objstore.Route(objstore.Registry{objstore.SchemeS3: memory.New(), objstore.SchemeFile: memory.New()})
	if err := private.Put(ctx, first, log.first); err != nil {
		return nil, err
	}
	cfg := j.target.Config
	cfg.CacheBytes = documentCacheBytes
	cfg.Store = objstore.Split(func(location string) objstore.Store {
		if location == first || objstore.Within(checkpoints, location) {
			return private
		}
		return whileClaimed{j.target.Store, j.target}
	})
	return warehouse.Open(ctx, cfg)
}
