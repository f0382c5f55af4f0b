package rollback

import (
	"context"
	"errors"
	"math"

	"github.com/backfloe/backfloe/internal/iceberg/rowmerge"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// A search for partial discards looks into this many versions and bytes. It lists the rest as uncertain.
const (
	maxVersionsExamined = 100
	maxBytesExamined    = 256 << 20
)

// errCantTell says that a version would cost too much to look into.
var errCantTell = errors.New("can't tell")

// partialDiscards finds the versions of which a merge takes out some writes. History alone can't tell which.
type partialDiscards struct {
	discardList
	// examine looks into what one version changed, reading at most so many bytes, and corrects its Discard.
	examine func(
		ctx context.Context, change rowmerge.Change, d *Discard, maxBytes int64,
	) (affected bool, bytes int64, err error)
	// next is the oldest version that has not been considered.
	next int64
	// newest is the newest version found that a plan id covers, or 0.
	newest int64
}

// extend considers the versions up to the table's latest.
func (d *partialDiscards) extend(ctx context.Context, p *plan, table *timeline.Table, branch string) error {
	var found discardList
	versionsLeft, bytesLeft := maxVersionsExamined, int64(maxBytesExamined)
	for v, err := range p.inEffect(ctx, table.Object, d.next) {
		if err != nil {
			return err
		}
		if !writesRows(v, branch) {
			continue
		}
		discard := discardOf(v)
		discard.Partial = true
		// What landed after a plan was shown decides whether that plan still applies, so it has no limit.
		isNew := v.TimeMs > p.now.UnixMilli()
		affected, err := true, errCantTell
		if isNew {
			affected, _, err = d.examineVersion(ctx, table, branch, v, &discard, math.MaxInt64)
		} else if versionsLeft > 0 {
			var bytes int64
			affected, bytes, err = d.examineVersion(ctx, table, branch, v, &discard, bytesLeft)
			versionsLeft--
			bytesLeft -= bytes
		}
		switch {
		case err == nil && !affected:
			continue
		case err != nil && !cantTell(err):
			return err
		case err == nil || isNew:
			d.newest = max(d.newest, v.Version)
		}
		discard.Uncertain = discard.Uncertain || err != nil
		found.add(discard)
	}
	d.discardList = found.followedBy(d.discardList)
	d.next = table.Version + 1
	return nil
}

func (d *partialDiscards) examineVersion(
	ctx context.Context, table *timeline.Table, branch string, v *record.Version, discard *Discard, maxBytes int64,
) (affected bool, bytes int64, err error) {
	change, err := changeOf(ctx, table, branch, v, v)
	if err != nil {
		return false, 0, err
	}
	return d.examine(ctx, change, discard, maxBytes)
}

// cantTell reports whether an error is about the version that was looked into, and not a failure of the store.
func cantTell(err error) bool {
	return warehouse.IsLoss(err) || errors.Is(err, errCantTell) || errors.Is(err, rowmerge.ErrReshaped)
}

// writesToPart finds the versions that changed the rows and columns which a request names, and counts those rows.
func (p *plan) writesToPart(request rowmerge.Request, oldest int64) *partialDiscards {
	examine := func(ctx context.Context, change rowmerge.Change, d *Discard, maxBytes int64) (bool, int64, error) {
		request.Head = change.After
		rows, err := rowmerge.Revert(ctx, p.w.Files(), request, change)
		if err != nil {
			return false, 0, err
		}
		defer p.merges.discard(rows)
		if rows.Cost.Bytes > maxBytes {
			return false, 0, errCantTell
		}
		result, err := p.merges.run(ctx, rows)
		if err == nil {
			d.RowsAdded = result.RowsRemoved + result.RowsUpdated
			d.RowsRemoved = result.RowsRestored + result.RowsUpdated
		}
		return !result.Unchanged, rows.Cost.Bytes, err
	}
	return &partialDiscards{examine: examine, next: oldest}
}

// writesNear finds the later versions whose files' bounds allow a row that the changes wrote.
func (p *plan) writesNear(request rowmerge.Request, changes []rowmerge.Change, oldest int64) *partialDiscards {
	examine := func(ctx context.Context, later rowmerge.Change, d *Discard, _ int64) (bool, int64, error) {
		d.Uncertain = true
		request.Head = later.Before
		rows, err := rowmerge.Revert(ctx, p.w.Files(), request, changes...)
		if err != nil {
			return false, 0, err
		}
		defer rows.Close()
		touches, err := rows.Touches(ctx, later.After)
		return touches, 0, err
	}
	return &partialDiscards{examine: examine, next: oldest}
}
