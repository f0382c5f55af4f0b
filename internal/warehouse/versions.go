package warehouse

import (
	"context"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// versionAt reads version n of an object from the entry that should hold it.
func (w *Warehouse) versionAt(ctx context.Context, o *record.Object, n, position int64) (*record.Version, error) {
	lost := &record.Version{
		Record:  record.Record{ID: o.ID, Kind: o.Kind, Version: n, Parts: o.Parts},
		Summary: record.Summary{Operation: record.OpLost},
	}
	if position < 1 {
		return lost, nil
	}
	entry, err := w.log.Entry(ctx, position)
	if err != nil {
		return nil, err
	}
	for i, change := range record.ChangesIn(entry, o.ID) {
		if change.Version == n {
			return record.VersionOf(entry.StampOf(i), entry.Commits[i], change), nil
		}
	}
	lost.Stamp = entry.Stamp
	return lost, nil
}

// Version returns version n of an object, from 0 to o.Version.
func (w *Warehouse) Version(ctx context.Context, o *record.Object, n int64) (*record.Version, error) {
	if err := requireLanded(o); err != nil {
		return nil, err
	}
	if n/record.PageSize == o.Version/record.PageSize {
		return w.versionAt(ctx, o, n, o.Trail.Stamps()[n%record.PageSize].Position)
	}
	page, err := w.page(ctx, o, n/record.PageSize)
	if err != nil {
		return nil, err
	}
	return page[n%record.PageSize], nil
}

// Versions yields an object's versions from newest down to oldest, both included.
// The first 128 cost one round trip.
func (w *Warehouse) Versions(
	ctx context.Context, o *record.Object, newest, oldest int64,
) iter.Seq2[*record.Version, error] {
	return func(yield func(*record.Version, error) bool) {
		const largestBatch = parallel.Width * record.PageSize
		ctx := ctx
		for batch := int64(4 * record.PageSize); newest >= oldest; batch = min(4*batch, largestBatch) {
			// More than the cache holds would only push out the pages that others ask for.
			if batch == largestBatch && (newest-oldest)*typicalVersionBytes > pageCacheBytes {
				ctx = context.WithValue(ctx, uncachedPages{}, true)
			}
			versions, err := w.versionRange(ctx, o, newest, max(oldest, newest-batch+1))
			if err != nil {
				yield(nil, err)
				return
			}
			for _, version := range slices.Backward(versions) {
				if !yield(version, nil) {
					return
				}
			}
			newest -= batch
		}
	}
}

// versionRange reads a range of versions, oldest first, with one store call for each page or unpaged version.
func (w *Warehouse) versionRange(
	ctx context.Context, o *record.Object, newest, oldest int64,
) ([]*record.Version, error) {
	unpaged := o.Version - o.Version%record.PageSize
	var starts []int64
	for n := oldest; n <= newest; n++ {
		if n == oldest || n%record.PageSize == 0 || n > unpaged {
			starts = append(starts, n)
		}
	}
	versions := make([]*record.Version, newest-oldest+1)
	return versions, parallel.Each(ctx, len(starts), parallel.Width, func(ctx context.Context, i int) (err error) {
		n := starts[i]
		if n >= unpaged {
			versions[n-oldest], err = w.Version(ctx, o, n)
			return err
		}
		page, err := w.page(ctx, o, n/record.PageSize)
		if err == nil {
			copy(versions[n-oldest:], page[n%record.PageSize:])
		}
		return err
	})
}

// VersionAsOf returns the number of the newest version made at or before a time, or -1 if there is none.
func (w *Warehouse) VersionAsOf(ctx context.Context, o *record.Object, timeMs int64) (int64, error) {
	if err := requireLanded(o); err != nil {
		return 0, err
	}
	stamps, unpaged := o.Trail.Stamps(), o.Version/record.PageSize
	if stamps[0].TimeMs <= timeMs {
		return unpaged*record.PageSize +
			int64(sort.Search(len(stamps), func(i int) bool { return stamps[i].TimeMs > timeMs })) - 1, nil
	}
	// Most targets are recent, so the search steps back in growing strides before it halves.
	found := int64(-1)
	low := int64(0)
	high := unpaged - 1
	for stride := int64(1); low <= high; stride = min(8*stride, unpaged) {
		number := max(high-stride+1, (low+high)/2)
		page, err := w.page(ctx, o, number)
		if err != nil {
			return 0, err
		}
		early := int64(sort.Search(record.PageSize, func(i int) bool { return page[i].TimeMs > timeMs }))
		if early == 0 {
			high = number - 1
			continue
		}
		found = number*record.PageSize + early - 1
		low = number + 1
		if early < record.PageSize {
			break
		}
	}
	return found, nil
}

// Commit returns the versions that a commit made.
func (w *Warehouse) Commit(ctx context.Context, s *State, commitID string) ([]*record.Version, error) {
	commitID = strings.ToLower(strings.TrimSpace(commitID))
	digits, _, _ := strings.Cut(commitID, "-")
	var versions []*record.Version
	if position, err := strconv.ParseInt(digits, 10, 64); err == nil && position >= 1 && position <= s.at.Position {
		entry, err := w.log.Entry(ctx, position)
		if err != nil {
			return nil, err
		}
		versions = slices.DeleteFunc(record.VersionsIn(entry),
			func(v *record.Version) bool { return v.CommitID != commitID })
	}
	if len(versions) == 0 {
		return nil, problem.NoSuchMoment.Errorf("this warehouse has no commit %.80q", commitID).
			Hintf("Copy a whole commit_id from history.")
	}
	return versions, nil
}
