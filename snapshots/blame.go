package snapshots

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	// A page ends after this many writes, however few changed a matching row, so that no call runs for long.
	maxWritesPerPage = 2000
	rowsPerChange    = 100
	// plansAhead is how many versions' manifests are read at once.
	plansAhead = 8
	// maxWarnings bounds the warnings of each kind.
	maxWarnings = 20
)

// blameCursor is what a page token holds: a table's id, and the newest version that is still to be looked at.
type blameCursor struct {
	ID   string `json:"id"`
	Next int64  `json:"blame"`
}

// blamer works out one page of a Blame.
type blamer struct {
	*Service
	table *timeline.Table
	// tenures are the name's, and tables loads their tables by id. cutShort says that an older one can't be read.
	tenures  []warehouse.Tenure
	tables   map[string]func() (blamedTable, error)
	cutShort bool

	limit    int
	sinceMs  int64
	maxBytes int64
	// drops are the versions that dropped a column and are still in effect.
	drops  []*record.Version
	result *Blame
}

// Blame lists the versions that changed a row matching a condition, newest first, with those rows.
func (s *Service) Blame(ctx context.Context, request BlameRequest) (*Blame, error) {
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	b, err := s.newBlamer(ctx, catalog, request)
	if err != nil {
		return nil, err
	}
	cursor := blameCursor{b.table.ID, b.table.Version}
	if request.PageToken != "" {
		cursor = blameCursor{Next: -1}
		inTenure := func(t warehouse.Tenure) bool { return t.Has(&record.Record{ID: cursor.ID, Version: cursor.Next}) }
		if !decodeToken(request.PageToken, &cursor) || !slices.ContainsFunc(b.tenures, inTenure) {
			return nil, errBadToken
		}
	}
	writes, err := b.writesFrom(ctx, cursor)
	if err != nil {
		return nil, err
	}
	done, err := b.examine(ctx, writes[:min(len(writes), maxWritesPerPage)])
	if err != nil {
		return nil, problem.Unavailable(err)
	}
	b.warnOfGaps()
	b.result.Warnings = append(b.result.Warnings, b.table.FoundWarnings()...)
	endMs := int64(-1)
	if done < len(writes) {
		next := writes[done].Version.Version
		endMs = writes[done].TimeMs
		b.result.NextPageToken = encodeToken(blameCursor{writes[done].ID, next})
		if len(b.result.Changes) < b.limit {
			b.warnf("This is as much as one call does, so version %d and older were not looked at. "+
				"Send next_page_token as page_token to go on.", next)
		}
	}
	if done == len(writes) && b.cutShort {
		b.warnf("An earlier table had this name, which you may not read, or whose files vacuum has deleted. " +
			"Its changes are not listed, and the rows that its successor began with count as added.")
	}
	b.warnOfDroppedColumns(endMs)
	return b.result, nil
}

func (s *Service) newBlamer(ctx context.Context, catalog *warehouse.State, request BlameRequest) (*blamer, error) {
	limit, err := action.Limit(request.Limit, defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	now := timeline.Now(s.w, catalog)
	// The present state is resolved for its checks: that the name is a table's, and that the caller may read it.
	present, err := s.resolve(ctx, catalog, request.Table, Selector{}, now)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(request.Where) == "" {
		return nil, problem.BadRequest.Errorf("the request does not say which rows to follow").
			Hintf(`Give where a condition, such as "id = 42". The history action lists all versions.`)
	}
	present.table.NoHints = true
	b := &blamer{
		Service: s, table: present.table, limit: limit, sinceMs: math.MinInt64,
		maxBytes: cmp.Or(s.MaxDiffBytes, DefaultMaxDiffBytes),
		result: &Blame{
			Table: present.table.Name(), Changes: []RowChange{}, Unexamined: []Unexamined{}, Warnings: []string{},
		},
	}
	if request.Since != "" {
		if b.sinceMs, err = timeline.ParseBound(request.Since, request.Timezone, now); err != nil {
			return nil, err
		}
	}
	where, err := tablerows.ParseWhere(request.Where, b.table.Current.Table)
	if err != nil {
		return nil, err
	}
	return b, b.followName(ctx, catalog, blamedTable{b.table, where}, request.Where)
}

// writesFrom lists, newest first, the versions from a cursor down that may have changed main's rows. It has one more
// than a page takes, if there are more.
func (b *blamer) writesFrom(ctx context.Context, from blameCursor) (writes []blameWrite, err error) {
	// Whether a version was rolled back depends on all that came after it, so the walk starts at the latest.
	var later blameWrite
	begun := false
	for write, err := range b.versions(ctx) {
		if err != nil {
			return nil, err
		}
		v := write.Version
		later.previous = v
		if later.Version != nil && later.mayChangeRows() {
			writes = append(writes, later)
		}
		if len(writes) > maxWritesPerPage || v.TimeMs < b.sinceMs && !v.Lost() {
			return writes, nil
		}
		begun = begun || v.ID == from.ID && v.Version <= from.Next
		if !begun {
			continue
		}
		later = write
		if v.Summary.Parameters["columns_dropped"] != "" && !later.rolledBack && len(b.drops) < maxWarnings {
			b.drops = append(b.drops, v)
		}
	}
	if later.Version != nil && later.mayChangeRows() {
		writes = append(writes, later)
	}
	return writes, nil
}

// examine fills in the page from the first writes, and returns how many it is done with.
func (b *blamer) examine(ctx context.Context, writes []blameWrite) (done int, err error) {
	advance := progress.Start(ctx, "looking at versions", int64(len(writes)))
	var bytesRead int64
	var resultBytes int
	// inGap says that the write before this one could not be read either.
	inGap := false
	for planned, err := range parallel.Ordered(ctx, int64(len(writes)), plansAhead,
		func(ctx context.Context, i int64) (plannedWrite, error) { return b.plan(ctx, writes[i]) }) {
		if err != nil {
			return 0, err
		}
		var change *RowChange
		if planned.plan != nil {
			if bytesRead += planned.plan.ReadCost(); bytesRead > b.maxBytes {
				break
			}
			if change, err = b.read(ctx, writes[done], planned.plan); err != nil {
				if planned.whyNot, err = unreadable(err); err != nil {
					return 0, err
				}
			}
		}
		if planned.whyNot != "" {
			b.addGap(writes[done].Version, planned.whyNot, inGap)
		}
		inGap = planned.whyNot != ""
		if change != nil {
			encoded, err := json.Marshal(change)
			if err != nil {
				return 0, err
			}
			if resultBytes += len(encoded); resultBytes > tablerows.MaxRowBytes && len(b.result.Changes) > 0 {
				break
			}
			b.result.Changes = append(b.result.Changes, *change)
		}
		advance(1)
		if done++; len(b.result.Changes) == b.limit || len(b.result.Unexamined) == defaultLimit {
			break
		}
	}
	return done, ctx.Err()
}

// addGap records a version that could not be read. If extends, so could the write after it.
func (b *blamer) addGap(v *record.Version, reason string, extends bool) {
	gaps := b.result.Unexamined
	if extends && gaps[len(gaps)-1].Reason == reason && gaps[len(gaps)-1].EarlierTableID == b.earlierID(v) {
		gaps[len(gaps)-1].FromVersion = v.Version
		return
	}
	b.result.Unexamined = append(gaps, Unexamined{v.Version, v.Version, reason, b.earlierID(v)})
}

func (b *blamer) warnf(format string, args ...any) {
	b.result.Warnings = append(b.result.Warnings, fmt.Sprintf(format, args...))
}

func (b *blamer) warnOfGaps() {
	gaps := b.result.Unexamined
	for _, gap := range gaps[:min(len(gaps), maxWarnings)] {
		versions := fmt.Sprintf("Versions %d to %d", gap.FromVersion, gap.ToVersion)
		if gap.FromVersion == gap.ToVersion {
			versions = fmt.Sprintf("Version %d", gap.FromVersion)
		}
		if gap.EarlierTableID != "" {
			versions += " of the earlier table " + gap.EarlierTableID
		}
		b.warnf("%s could not be looked at, and may have changed these rows: %s.", versions, gap.Reason)
	}
	if len(gaps) > maxWarnings {
		b.warnf("Nor could %d more ranges of versions, which unexamined lists.", len(gaps)-maxWarnings)
	}
}

// warnOfDroppedColumns covers the log after a time. A drop rewrites no row, and still takes values away.
func (b *blamer) warnOfDroppedColumns(endMs int64) {
	for _, v := range b.drops {
		if v.TimeMs > endMs {
			b.warnf("Version %d by %s dropped the column %s from every row, which is not listed as a change.",
				v.Version, v.User, v.Summary.Parameters["columns_dropped"])
		}
	}
}
