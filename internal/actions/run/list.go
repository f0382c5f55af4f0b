package run

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/guard"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

func resultsOf(f *guard.Flow) []record.GuardResult {
	rejected := slices.Clone(f.Rejected)
	for i := range rejected {
		rejected[i].Detail += ", so a commit was rejected"
	}
	return guard.MergeWorst(f.Results, rejected)
}

// Runs lists runs.
func (s *Service) Runs(ctx context.Context, request RunsRequest) (*Runs, error) {
	const defaultLimit = 20
	limit, err := action.Limit(request.Limit, defaultLimit, keptRuns)
	if err != nil {
		return nil, err
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	var table *record.Object
	if len(request.Table) > 0 {
		if table, err = timeline.FindOrDropped(catalog, request.Table); err != nil {
			return nil, err
		}
	}
	runs, err := allRuns(catalog)
	if err != nil {
		return nil, err
	}
	edges, err := catalog.Edges()
	if err != nil {
		return nil, err
	}
	name, id := strings.TrimSpace(request.Name), strings.TrimSpace(request.RunID)
	list := &Runs{Runs: []Run{}}
	var flowsOfRuns [][]*guard.Flow
	for _, run := range runs {
		if len(list.Runs) == limit {
			break
		}
		if name != "" && run.Name != name || id != "" && run.id != id {
			continue
		}
		flows, err := flowsOf(catalog, run.id)
		if err != nil {
			return nil, err
		}
		if table != nil && !slices.ContainsFunc(flows, func(f *guard.Flow) bool { return f.Object.ID == table.ID }) {
			continue
		}
		if run.User != caller.From(ctx).User && !auth.RoleOn(ctx, s.w, nil).Includes(auth.Read) &&
			!slices.ContainsFunc(flows, func(f *guard.Flow) bool { return auth.Sees(ctx, s.w, f.Object) }) {
			continue
		}
		described, err := s.describeRun(ctx, catalog, run, flows, edges)
		if err != nil {
			return nil, err
		}
		described.LooksDead = run.looksDead(flows, runs, s.w.Now())
		list.Runs = append(list.Runs, described)
		flowsOfRuns = append(flowsOfRuns, flows)
	}
	if id != "" && len(list.Runs) == 0 {
		return nil, errNoRun(id)
	}
	past, err := s.readHistories(ctx, slices.Concat(flowsOfRuns...))
	if err != nil {
		return nil, err
	}
	for i, flows := range flowsOfRuns {
		if err := s.describeUndo(ctx, catalog, &list.Runs[i], flows, past); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (s *Service) describeRun(
	ctx context.Context, catalog *warehouse.State, run runRecord, flows []*guard.Flow, edges []warehouse.Edge,
) (Run, error) {
	described := run.describe()
	described.DurationMs = max(0, cmp.Or(run.EndedMs, s.w.Now().UnixMilli())-run.StartedMs)
	if run.EndedMs != 0 {
		described.Ended = new(timeline.InstantOf(run.EndedMs))
	} else if running, err := (Records{}).IsRunning(catalog, run.id, s.w.Now()); err != nil {
		return Run{}, err
	} else if !running {
		described.State = Abandoned
	}
	if run.State == Running {
		described.LastActive = new(timeline.InstantOf(run.lastActiveMs(flows)))
	}
	feeds := map[[2]string]bool{}
	for _, edge := range edges {
		if edge.From != nil {
			feeds[[2]string{edge.From.ID, edge.To.ID}] = true
		}
	}
	for i, f := range flows {
		if !auth.Sees(ctx, s.w, f.Object) {
			if described.Failure != "" {
				described.Failure = "only those who may read all its tables can see why"
			}
			continue
		}
		// The catalog sees only commits, so a flow's start is an estimate: after it created or emptied its table,
		// after its inputs were written, and after each flow that ended before its first commit.
		startedMs := run.StartedMs
		if f.Prepared && f.LastMs > f.FirstMs {
			startedMs = f.FirstMs
		}
		for _, earlier := range flows[:i] {
			if earlier.LastMs <= f.FirstMs || feeds[[2]string{earlier.Object.ID, f.Object.ID}] {
				startedMs = max(startedMs, earlier.LastMs)
			}
		}
		described.Flows = append(described.Flows, describeFlow(f, startedMs))
	}
	return described, nil
}

func describeFlow(f *guard.Flow, startedMs int64) Flow {
	described := Flow{
		Table: f.Object.Name(), Started: timeline.InstantOf(startedMs), DurationMs: max(0, f.LastMs-startedMs),
		Commits: f.Commits, Rows: f.Rows, RowsAdded: f.RowsAdded, RowsRemoved: f.RowsRemoved,
		Quality: guard.Unguarded, Guards: append([]record.GuardResult{}, resultsOf(f)...),
		DroppedID: f.Object.DroppedID(),
	}
	if f.Commits > 0 {
		described.Version = &f.LastVersion
	}
	if len(described.Guards) > 0 {
		described.Quality = guard.WorstOutcome(described.Guards)
	}
	return described
}
