package rollback

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// A result is stored with its idempotency key, so it lists at most this many discards for a table, and in all.
const (
	maxDiscardsOfTable = 100
	maxDiscardsOfPlan  = 1000
)

// discardList holds the newest discards, newest first, and counts the rest.
type discardList struct {
	listed  []Discard
	omitted int
}

func (l *discardList) add(d Discard) {
	if len(l.listed) < maxDiscardsOfTable {
		l.listed = append(l.listed, d)
	} else {
		l.omitted++
	}
}

// followedBy returns the list with an older one after it.
func (l discardList) followedBy(older discardList) discardList {
	l.listed = slices.Clone(l.listed)
	for _, d := range older.listed {
		l.add(d)
	}
	l.omitted += older.omitted
	return l
}

func discardOf(v *record.Version) Discard {
	return Discard{
		Version: v.Version, Timestamp: timeline.InstantOf(v.TimeMs), User: v.User, Operation: v.Summary.Operation,
		CommitID: v.CommitID, RowsAdded: v.Summary.RowsAdded, RowsRemoved: v.Summary.RowsRemoved,
	}
}

// countedDiscard is discardOf with the counts that history shows, which mends those that older servers recorded.
func countedDiscard(ctx context.Context, table *timeline.Table, v *record.Version) (d Discard, err error) {
	d = discardOf(v)
	d.RowsAdded, d.RowsRemoved, err = table.Counts(ctx, v)
	return d, err
}

// writesRows reports whether a version may have changed the rows of a branch.
func writesRows(v *record.Version, branch string) bool {
	return v.Lost() || !v.Summary.KeepsRows() && slices.Contains(v.Summary.Branches, branch)
}

// inEffect yields, newest first, the versions from oldest on that no recovery has taken out.
func (p *plan) inEffect(ctx context.Context, o *record.Object, oldest int64) iter.Seq2[*record.Version, error] {
	return p.inEffectSkipping(ctx, o, oldest,
		func(_ context.Context, v *record.Version) int64 { return v.Version - 1 })
}

// inEffectSkipping is inEffect. After a version below which no recovery reaches, it goes on at the one that next gives.
func (p *plan) inEffectSkipping(
	ctx context.Context, o *record.Object, oldest int64, next func(context.Context, *record.Version) int64,
) iter.Seq2[*record.Version, error] {
	return func(yield func(*record.Version, error) bool) {
		recoveries := timeline.RollbackTracker{}
		for newest := o.Version; newest >= oldest; {
			for version, err := range p.w.Versions(ctx, o, newest, oldest) {
				if err != nil {
					yield(nil, err)
					return
				}
				if !recoveries.RolledBack(version) && !yield(version, nil) {
					return
				}
				newest = version.Version - 1
				if len(recoveries) == 0 {
					newest = next(ctx, version)
				}
				if newest < version.Version-1 {
					break
				}
			}
		}
	}
}

// firstAfter is the oldest version that a state lacks, given the newest that it holds whole, if that is known.
func firstAfter(lastKept *int64) int64 {
	if lastKept == nil {
		return 1
	}
	return max(1, *lastKept+1)
}

// findDiscards lists the versions that the step takes out, and warns if there are writes after the first of them.
func (s *restoreStep) findDiscards(ctx context.Context) error {
	if !s.movesRows && !s.changesLayout {
		return nil
	}
	var first *record.Version
	var later int
	skipper := &streakSkipper{s: s, oldest: firstAfter(s.lastKeptVersion)}
	defer func() { s.discards.omitted += skipper.writes }()
	for v, err := range s.p.inEffectSkipping(ctx, s.table.Object, skipper.oldest, skipper.next) {
		if err != nil && !problem.IsLasting(err) {
			return err
		}
		if err != nil {
			// A hole in history must not stop the recovery.
			s.warnf("Not all that this takes out of %s can be listed: %v.", s.Table, err)
			return nil
		}
		takenOut := s.movesRows && writesRows(v, s.branch) || s.changesLayout && v.Summary.Reshaped
		if !takenOut {
			continue
		}
		discard, err := countedDiscard(ctx, s.table, v)
		if err != nil {
			return err
		}
		s.discards.add(discard)
		if first != nil && writesRows(first, s.branch) && first.Summary.Recovery == nil && !s.p.isSelected(first) {
			later++
		}
		first = v
	}
	later += skipper.writes
	if later > 0 && s.p.action == record.OpRollback {
		s.warnOfLaterWrites(first.Version, later)
	}
	return nil
}

// discardUndone lists a version that wrote rows, where its undo is no rollback of one branch: a table's creation,
// or a write that made a branch or moved several.
func (s *step) discardUndone(v *record.Version) {
	if s.stage != nil && len(s.discards.listed) == 0 && len(v.Summary.Snapshots) > 0 {
		s.discards.add(discardOf(v))
	}
}

// discardAll lists every write to a table that the step drops.
func (p *plan) discardAll(ctx context.Context, s *step) error {
	for v, err := range p.inEffect(ctx, s.object, 0) {
		if err != nil {
			return err
		}
		if len(v.Summary.Snapshots) > 0 && !v.Summary.KeepsRows() {
			s.discards.add(discardOf(v))
		}
	}
	return nil
}

func (s *step) warnOfLaterWrites(first int64, later int) {
	s.warnf("This takes out version %d of %s, and also %s after it. "+
		"To keep later writes, use revert with the bad version, such as version %[1]d.",
		first, s.Table, plural(later, "write", "writes"))
}

// isSelected reports whether the request's selector names a version as part of the run or query to take out.
func (p *plan) isSelected(v *record.Version) bool {
	selector := p.selector
	return selector.RunID != "" && v.Run == selector.RunID ||
		selector.AllCommits && v.Summary.QueryID == selector.QueryID
}

func plural(n int, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, several)
}

// report puts the list in a result, within that table's share of the plan's limit.
func (l discardList) report(result *TableResult, tables int) {
	shown := min(len(l.listed), max(1, maxDiscardsOfPlan/tables))
	result.Discards = append([]Discard{}, l.listed[:shown]...)
	result.DiscardsOmitted = l.omitted + len(l.listed) - shown
}
