package rowmerge

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
)

// maxNewKeys is how many newly read keys are looked up, rather than merging all the rows again.
const maxNewKeys = 1 << 20

// ErrReshaped means that a plan can't be carried over to a head, and must be made anew.
var ErrReshaped = errors.New("the table's schema, partitioning or format has changed, or its branch has moved back")

// Rebase carries a plan over to a newer head, and runs it there. It reads only the files that the commits in
// between brought within its bounds. It merges again only if they touched a changed row, and Write then writes
// only the files whose rows come out differently.
func (p *Plan) Rebase(ctx context.Context, head tablefiles.State) (Result, error) {
	if p.staged != nil {
		return p.rebaseStaged(ctx, head)
	}
	if _, err := p.Run(ctx); err != nil {
		return Result{}, err
	}
	left, entered, err := p.filesSince(ctx, head)
	if err != nil {
		return Result{}, err
	}
	p.request.Head, p.rebased, p.result = head, true, nil
	known, deletes := len(p.sources), len(p.equalityDeletes)
	moved := p.advance(p.head, left, entered)
	if err := p.describe(ctx, p.sources[known:]); err != nil {
		return Result{}, err
	}
	if err := p.findLater(); err != nil {
		return Result{}, err
	}
	if err := p.chooseMethod(ctx); err != nil {
		return Result{}, err
	}
	if p.outcome != nil {
		touched, err := p.loadMoved(ctx, moved)
		if err != nil {
			return Result{}, err
		}
		if touched || len(p.equalityDeletes) != deletes && p.outcome.restored+p.outcome.conflictCount() > 0 {
			p.discardOutcome()
		}
	}
	return p.Run(ctx)
}

func (p *Plan) filesSince(ctx context.Context, head tablefiles.State) (left, entered []tablefiles.DataFile, err error) {
	old := p.request.Head
	descends := old.Snapshot == nil || head.Snapshot != nil && head.Table.IsAncestor(old.Snapshot.ID, head.Snapshot.ID)
	if !descends || !old.RowSchema().Equal(head.RowSchema()) ||
		old.Table.FormatVersion() != head.Table.FormatVersion() ||
		old.Table.DefaultSpec().ID != head.Table.DefaultSpec().ID ||
		!slices.Equal(old.Table.DefaultSpec().Fields, head.Table.DefaultSpec().Fields) {
		return nil, nil, ErrReshaped
	}
	if err := head.CheckWritable(); err != nil || sameSnapshot(old.Snapshot, head.Snapshot) {
		return nil, nil, err
	}
	return tablefiles.Differing(ctx, p.store, old, head)
}

// loadMoved reads the files that came or went within the changes' bounds, and reports whether any of them
// holds a key that a change touched.
func (p *Plan) loadMoved(ctx context.Context, moved []*source) (touched bool, err error) {
	changed := regionOf(filter(p.sources, p.changed))
	unread := filter(moved, func(f *source) bool {
		return !f.loaded && f.late && f.from < f.to && (p.changed(f) || changed.reaches(f))
	})
	touched = slices.ContainsFunc(moved, func(f *source) bool { return p.outcome.file(f).relevant })
	var mu sync.Mutex
	hashes := map[uint64]bool{}
	err = p.load(ctx, unread, func(hash uint64) {
		mu.Lock()
		defer mu.Unlock()
		if len(hashes) < maxNewKeys {
			hashes[hash] = true
		}
	})
	// A file that lost a column may hold rows that no change was known to have touched.
	if err != nil || touched || len(hashes) == maxNewKeys || slices.ContainsFunc(unread, p.changed) {
		return true, err
	}
	buckets := map[int32]bool{}
	for hash := range hashes {
		buckets[p.bucketOf(hash)] = true
	}
	for bucket := range buckets {
		for block, err := range p.outcome.changedKeys.streams[bucket].blocks() {
			if err != nil {
				return false, err
			}
			for entry := range block.all {
				if hashes[entryHash(entry)] {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

// Touches reports, from manifests alone, whether the commits up to a newer head may have changed what the plan
// should write. It is for work that was done elsewhere, and leaves the plan as it is.
func (p *Plan) Touches(ctx context.Context, head tablefiles.State) (bool, error) {
	left, entered, err := p.filesSince(ctx, head)
	if err != nil {
		return true, err
	}
	// A row that goes by its id may lie outside the bounds, and an unchanged file still holds a dropped column.
	if len(left) > 0 && (p.layout.byRowID || len(p.layout.dropped) > 0) {
		return true, nil
	}
	var files []*source
	for _, file := range slices.Concat(left, entered) {
		files = append(files, &source{DataFile: file})
	}
	changed := regionOf(filter(p.sources, p.changed))
	if err := p.describe(ctx, files); err != nil || slices.ContainsFunc(files, changed.reaches) {
		return true, err
	}
	since := int64(-1)
	if p.request.Head.Snapshot != nil {
		since = p.request.Head.Snapshot.SequenceNumber
	}
	deletes, err := tablefiles.EqualityDeletes(ctx, p.store, head, since)
	return err != nil || slices.ContainsFunc(deletes, func(d tablefiles.EqualityDelete) bool {
		return changed.overlaps(p.layout.boxOf(d.Rows, d.Metrics, nil))
	}), err
}
