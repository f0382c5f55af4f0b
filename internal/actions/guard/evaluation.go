package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// evaluation applies guards to the change from one state of a table to a later one. It is for one goroutine.
type evaluation struct {
	s *Service
	// table is nil for one that is being created.
	table         *record.Object
	before, after tablefiles.State
	// verified is a state whose files are known to pass. Without a snapshot, every file has to be looked at.
	verified tablefiles.State
	// writers made the changes between the two states, and writtenMs is the time of the table's last write.
	writers   []writer
	writtenMs int64
	nowMs     int64
	// earlier is set if before is the state of a table that this one replaces. It has the name's tenures until then.
	earlier []warehouse.Tenure
	// noReads forbids every read of the store.
	noReads bool
	// ofCommit lets a guarded column be added, to be filled by a later commit.
	ofCommit bool

	// These cache what one guard has read for the next: the new files, and exact row counts by snapshot id.
	added  []tablefiles.AddedFile
	listed bool
	counts map[int64]rowRange
}

// writer is who made a change. Its pipeline is empty outside a run.
type writer struct {
	user, pipeline string
	// unlisted says that it named a run of which there is no record, or none any more.
	unlisted bool
}

// cannotTell is a permanent reason for which a guard has no answer, as opposed to a store that failed.
type cannotTell string

func (c cannotTell) Error() string { return string(c) }

// evaluate returns each guard's result. If the store fails, that is an error for a guard that is required,
// and any other guard's outcome is unknown.
func (t *evaluation) evaluate(ctx context.Context, guards []Guard, required func(Guard) bool) ([]result, error) {
	results := make([]result, len(guards))
	for i, g := range guards {
		r, err := t.evaluateOne(ctx, g, guards)
		if err != nil && !permanent(err) && required(g) {
			return nil, problem.Unavailable(fmt.Errorf("judging the guard %s: %w", g.Name, err))
		} else if err != nil {
			r = found(record.Unknown, "%s", strings.TrimSuffix(err.Error(), "."))
		}
		results[i] = g.named(r)
	}
	return results, nil
}

func always(Guard) bool { return true }

func never(Guard) bool { return false }

// permanent reports whether trying again would give the same error.
func permanent(err error) bool {
	_, stated := errors.AsType[cannotTell](err)
	return stated || warehouse.IsLoss(err)
}

func (t *evaluation) evaluateOne(ctx context.Context, g Guard, all []Guard) (result, error) {
	switch g.Check {
	case checkNotEmpty:
		return t.notEmpty(ctx)
	case checkRowDrop, checkRowGrowth:
		return t.dropOrGrowth(ctx, g)
	case checkRowChange:
		return t.rowChange(ctx, g)
	case checkDrift:
		return t.drift(ctx, g)
	case checkKeepColumns:
		return t.keepColumns(g), nil
	case checkNotNull, checkRange, checkPredicate:
		return t.rows(ctx, g, all)
	case checkFresh:
		return t.fresh(g), nil
	case checkOwner:
		return owner(g, t.writers), nil
	}
	return result{}, cannotTell("this release of Backfloe does not know the check " + g.Check)
}

// descendsBy reports whether after descends from before by snapshots with those operations and no other.
func (t *evaluation) descendsBy(operations ...string) bool {
	return t.after.Table.DescendsBy(t.before.Snapshot, t.after.Snapshot, operations...)
}

func (t *evaluation) drift(ctx context.Context, g Guard) (result, error) {
	past, err := t.stateAt(ctx, t.nowMs-g.period().Milliseconds())
	if err != nil {
		return result{}, err
	}
	share, _ := g.share() // The rule was checked when it was set.
	return t.compareRows(ctx, past, ", "+when.FormatDuration(g.period())+" ago,", share, share)
}

// stateAt returns main as it was at a time. It reads history only if expiry has cut the snapshot log short.
func (t *evaluation) stateAt(ctx context.Context, timeMs int64) (tablefiles.State, error) {
	if t.earlier != nil {
		return t.earlierStateAt(ctx, timeMs)
	}
	table := t.after.Table
	past, log := tablefiles.State{Table: table}, table.SnapshotLog()
	for _, entry := range log {
		if entry.TimestampMs <= timeMs {
			past.Snapshot = table.Snapshot(entry.SnapshotID)
		}
	}
	if past.Snapshot != nil || t.table == nil || len(log) == 0 {
		return past, nil
	}
	// Format 1 numbers no snapshot, and a table that was replaced starts again without a parent.
	if first := table.Snapshot(log[0].SnapshotID); first != nil && first.ParentID == nil && first.SequenceNumber == 1 {
		return past, nil
	}
	if t.noReads {
		return past, errMayNotRead
	}
	n, err := t.s.w.VersionAsOf(ctx, t.table, timeMs)
	if err != nil || n < 0 {
		return past, err
	}
	version, err := t.s.w.Version(ctx, t.table, n)
	if err != nil {
		return past, err
	}
	return t.stateOf(ctx, version)
}

// stateOf is main at one of the table's versions, without its schema. Its snapshot may have been expired.
func (t *evaluation) stateOf(ctx context.Context, version *record.Version) (tablefiles.State, error) {
	state, id := tablefiles.State{Table: t.after.Table}, version.Head.SnapshotID
	switch {
	case version.Lost():
		return state, cannotTell(fmt.Sprintf("version %d was lost from the log", version.Version))
	case id == nil:
		return state, nil
	}
	state.Snapshot = state.Table.Snapshot(*id)
	if state.Snapshot != nil {
		return state, nil
	}
	expired, err := t.s.w.PastSnapshots(ctx, t.table, *id)
	if err != nil || len(expired) == 0 {
		return state, cmp.Or[error](err,
			cannotTell(fmt.Sprintf("the snapshot of version %d has been expired", version.Version)))
	}
	state.Snapshot = expired[0]
	return state, nil
}

func (t *evaluation) keepColumns(g Guard) result {
	if t.before.Schema == nil {
		return found(record.Skipped, "there is no earlier schema to compare with")
	}
	if t.earlier != nil {
		return t.keepColumnsByName(g)
	}
	if g.Column == "" {
		if dropped := metadata.DiffSchemas(t.before.Schema, t.after.Schema).Dropped; len(dropped) > 0 {
			return found(record.Failed, "the table loses the column %s", strings.Join(dropped, ", "))
		}
		return passed
	}
	other, added := t.rebinds(g, t.before)
	if _, err := g.bindTo(t.after); err == nil && (!other || added) {
		return passed
	}
	if _, err := g.bindTo(t.before); err != nil && g.inherited {
		return found(record.Skipped, "%v", err)
	}
	return found(record.Failed, "the table loses the column %s", g.Column)
}

func (t *evaluation) fresh(g Guard) result {
	if time.Duration(t.nowMs-t.writtenMs)*time.Millisecond <= g.period() {
		return passed
	}
	return found(record.Failed, "the last write was at %s, more than %s ago",
		time.UnixMilli(t.writtenMs).UTC().Format(time.RFC3339), when.FormatDuration(g.period()))
}

func owner(g Guard, writers []writer) result {
	verdict := passed
	for _, w := range writers {
		switch {
		case g.User != "" && !strings.EqualFold(w.user, g.User):
			return found(record.Failed, "the table belongs to %s, and the writer is %s", g.User, w.user)
		case g.Pipeline == "" || w.pipeline == g.Pipeline:
		case w.unlisted:
			verdict = found(record.Unknown,
				"the table belongs to the pipeline %s, and %s wrote in a run that is not on record", g.Pipeline, w.user)
		case w.pipeline == "":
			return found(record.Failed, "the table belongs to the pipeline %s, and the writer, %s, is in no run",
				g.Pipeline, w.user)
		default:
			return found(record.Failed, "the table belongs to the pipeline %s, and the writer is the pipeline %s",
				g.Pipeline, w.pipeline)
		}
	}
	return verdict
}
