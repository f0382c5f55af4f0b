package run

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/actions/guard"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// notUndone begins the part of a run's failure that tells of its undo at the time when it ended.
const notUndone = "; it was not undone"

// staysUnknown stands in for what stays in a table whose history can't be read.
const staysUnknown = "possibly its changes"

// histories has, by object id, the versions since some runs began. It is nil for one that can't be read.
// Whether a run is undone is read from them and never stored, so it holds whichever recovery came, or went.
type histories map[string][]timeline.Tracked

// readHistories reads each object once, however many of the flows wrote to it.
func (s *Service) readHistories(ctx context.Context, flows []*guard.Flow) (histories, error) {
	oldest := map[string]*guard.Flow{}
	for _, f := range flows {
		if known := oldest[f.Object.ID]; f.Commits > 0 && (known == nil || f.FirstVersion < known.FirstVersion) {
			oldest[f.Object.ID] = f
		}
	}
	firsts := slices.Collect(maps.Values(oldest))
	read := make([][]timeline.Tracked, len(firsts))
	err := parallel.Each(ctx, len(firsts), parallel.Width, func(ctx context.Context, i int) (err error) {
		read[i], err = timeline.Track(ctx, s.w, firsts[i].Object, firsts[i].FirstVersion-1)
		return unlessLasting(err)
	})
	found := histories{}
	for i, f := range firsts {
		found[f.Object.ID] = read[i]
	}
	return found, err
}

// unlessLasting passes on only an error that a repeat may cure. One damaged table must not hide every run.
func unlessLasting(err error) error {
	if err != nil && !problem.IsLasting(err) {
		return err
	}
	return nil
}

// describeUndo brings a run's description up to date with the recoveries since.
func (s *Service) describeUndo(
	ctx context.Context, catalog *warehouse.State, run *Run, flows []*guard.Flow, past histories,
) error {
	flows = slices.DeleteFunc(slices.Clone(flows), func(f *guard.Flow) bool { return f.Commits == 0 })
	undos := make([]timeline.FlowUndo, len(flows))
	var recovered, stands bool
	for i, f := range flows {
		if versions := past[f.Object.ID]; versions != nil && f.LastVersion <= f.Object.Version {
			undos[i] = timeline.UndoOfFlow(versions, run.RunID, f.Flow)
			stands = stands || len(undos[i].Stays) > 0
		} else {
			undos[i].Stays = []string{staysUnknown}
		}
		recovered = recovered || len(undos[i].By) > 0
	}
	if !recovered {
		if stands && run.RollbackCommitID != "" {
			run.RollbackCommitID = ""
			run.Failure, _, _ = strings.Cut(run.Failure, notUndone)
		}
		if stands && run.State == RolledBack {
			run.State = Failed
		}
		return nil
	}
	undone := &Undone{Whole: true, StateBefore: run.State, By: []Recovery{}, Stays: []Remainder{}}
	for i, f := range flows {
		stays, err := s.allStays(ctx, catalog, run.RunID, f.Object, undos[i].Stays)
		if err != nil {
			return err
		}
		undone.Whole = undone.Whole && len(stays) == 0
		if auth.Sees(ctx, s.w, f.Object) {
			undone.add(f.Object, undos[i].By, stays)
		}
	}
	slices.SortStableFunc(undone.By, func(a, b Recovery) int { return a.Timestamp.Compare(b.Timestamp.Time) })
	run.setUndone(undone)
	return nil
}

// allStays adds what stays in branches, tags and staged snapshots to what stays on main.
func (s *Service) allStays(
	ctx context.Context, catalog *warehouse.State, run string, o *record.Object, onMain []string,
) ([]string, error) {
	if !o.Live() || slices.Contains(onMain, staysUnknown) {
		return onMain, nil
	}
	// Where none of the run's own commits stay on main, someone else may have published its rows there.
	except := ""
	if len(onMain) > 0 {
		except = metadata.MainBranch
	}
	span, err := timeline.ChangesOfRun(ctx, s.w, catalog, o, run, metadata.MainBranch)
	var elsewhere timeline.RunStays
	if err == nil && span.First != nil {
		elsewhere, err = span.Stays(ctx, s.w, o, except)
	}
	if err != nil {
		return append(onMain, staysUnknown), unlessLasting(err)
	}
	return append(onMain, elsewhere.Refs...), nil
}

func (u *Undone) add(o *record.Object, by []*record.Version, stays []string) {
	for _, v := range by {
		if !slices.ContainsFunc(u.By, func(r Recovery) bool { return r.CommitID == v.CommitID }) {
			u.By = append(u.By, Recovery{
				CommitID: v.CommitID, Operation: v.Summary.Operation, User: v.User,
				Timestamp: timeline.InstantOf(v.TimeMs), Reason: v.Reason,
			})
		}
	}
	if len(stays) > 0 {
		u.Stays = append(u.Stays, Remainder{o.Name(), stays})
	}
}

func (r *Run) setUndone(undone *Undone) {
	r.Undone = undone
	if r.State == RolledBack {
		r.State = Failed
		undone.StateBefore = Failed
	}
	if undone.Whole || r.RollbackCommitID == "" {
		r.Failure, _, _ = strings.Cut(r.Failure, notUndone)
	}
	// A run that has not ended may still write.
	if undone.Whole && r.State != Running && r.State != Abandoned {
		r.State = RolledBack
	}
	if len(undone.By) > 0 {
		r.RollbackCommitID = undone.By[len(undone.By)-1].CommitID
	}
}
