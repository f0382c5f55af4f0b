package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/guard"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/rollback"
)

// RunEndRequest asks to close a run and to check what it wrote.
type RunEndRequest struct {
	RunID             string        `json:"run_id" arg:"RUN" help:"The run"`
	Failure           string        `json:"failure,omitempty" help:"Why the job failed, if it did"`
	RollbackOnFailure bool          `json:"rollback_on_failure,omitempty" help:"Undo the whole run in one commit if the job or a guard failed"`
	Mode              rollback.Mode `json:"mode,omitempty" enum:"pointer,overwrite" help:"The mode of that rollback (default pointer)"`
	action.Options
}

// EndRun closes a run, checks its tables, and if asked, undoes it. It can be repeated: a call that was
// cut short goes on from where it stopped, and a run that has been checked stays as it is.
func (s *Service) EndRun(ctx context.Context, request RunEndRequest) (*RunResult, error) {
	// The commits that end and undo a run are no part of it.
	who := caller.From(ctx)
	who.Run = ""
	ctx = caller.With(ctx, who)
	result := &RunResult{Warnings: []string{}}
	var run runRecord
	opts := warehouse.UpdateOptions{Slow: true, DryRun: request.DryRun}
	if err := action.Write(ctx, s.w, opts, func(tx *warehouse.Tx) (err error) {
		run = runRecord{id: strings.TrimSpace(request.RunID)}
		if err := tx.Note(runNotes+run.id, &run); err != nil || run.Name == "" {
			return cmp.Or(err, errNoRun(run.id))
		}
		if err := s.authorizeEnd(ctx, tx.State(), run); err != nil {
			return err
		}
		result.Outcome, err = outcomeOfEnd(tx.State(), run, request)
		failure := guard.Shorten(strings.TrimSpace(request.Failure))
		// Whoever finishes an end that was cut short may still say that the run failed.
		if err != nil || run.State != Running || run.EndedMs != 0 && (run.Failure != "" || failure == "") {
			return err
		}
		if run.User != who.User {
			run.EndedBy = who.User
		}
		run.Failure = failure
		if run.EndedMs == 0 && run.EndedBy != "" && failure == "" {
			if running, err := (Records{}).IsRunning(tx.State(), run.id, s.w.Now()); err != nil {
				return err
			} else if !running {
				run.Failure = "it was abandoned"
			}
		}
		run.EndedMs = cmp.Or(run.EndedMs, tx.NowMs())
		return tx.SetNote(runNotes+run.id, run)
	}); err != nil {
		return nil, err
	}
	catalog := s.w.Cached()
	flows, err := flowsOf(catalog, run.id)
	if err == nil && run.State == Running {
		err = s.conclude(ctx, catalog, &run, flows, request, result)
	}
	if err != nil {
		return nil, err
	}
	edges, err := catalog.Edges()
	if err != nil {
		return nil, err
	}
	result.Run, err = s.describeRun(ctx, catalog, run, flows, edges)
	if err != nil {
		return nil, err
	}
	// The run has ended whatever happens here, so a failure must not look like one of the request.
	if !request.DryRun && (result.Rollback != nil || result.Status != action.Applied) {
		if err := s.describeLatestUndo(ctx, &result.Run); err != nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("What is undone of the run can't be told: %v.", err))
		}
	}
	return result, nil
}

func (s *Service) describeLatestUndo(ctx context.Context, run *Run) error {
	catalog := s.w.Cached()
	flows, err := flowsOf(catalog, run.RunID)
	if err != nil {
		return err
	}
	past, err := s.readHistories(ctx, flows)
	if err != nil {
		return err
	}
	return s.describeUndo(ctx, catalog, run, flows, past)
}

// authorizeEnd lets another user end a run if they may recover all that it wrote, or else the whole warehouse.
func (s *Service) authorizeEnd(ctx context.Context, catalog *warehouse.State, run runRecord) error {
	if run.User == caller.From(ctx).User {
		return nil
	}
	written := catalog.WrittenBy(run.id)
	if len(written) > 0 && !slices.ContainsFunc(written,
		func(o *record.Object) bool { return !auth.RoleOn(ctx, s.w, o).Includes(auth.Recover) }) {
		return nil
	}
	if err := auth.Require(ctx, s.w, auth.Recover, nil); err != nil {
		return problem.From(err).
			Hintf("Another user started this run. Let them end it, or someone who may recover all its tables.")
	}
	return nil
}

// outcomeOfEnd refuses a plan from before a change to what the run did, to its tables or to any guard.
func outcomeOfEnd(catalog *warehouse.State, run runRecord, request RunEndRequest) (action.Outcome, error) {
	if run.State != Running {
		request.ExpectPlan = "" // Nothing is left to do, and this may be a repeat of the request that did it.
	}
	flows, flowsErr := flowsOf(catalog, run.id)
	rejected, rejectedErr := rejectedCreations(catalog, run.id)
	var guards any
	if err := cmp.Or(flowsErr, rejectedErr, catalog.Note(record.GuardsNote, &guards)); err != nil {
		return action.Outcome{}, err
	}
	basis := []any{guards, rejected}
	for _, f := range flows {
		basis = append(basis, f.Object.ID, f.Object.Version, f.Flow)
	}
	return action.NewChange("run-end", request).Outcome(action.PlanOf(run.State == Running, basis...))
}

func errNoRun(id string) error {
	return problem.NotFound.Errorf("there is no run %.300q", id).Hintf("Copy a run_id from runs.")
}

// conclude checks a closed run, undoes it if asked, and logs its final state. It updates run, flows and result.
func (s *Service) conclude(
	ctx context.Context, catalog *warehouse.State, run *runRecord, flows []*guard.Flow, request RunEndRequest,
	result *RunResult,
) error {
	recordChecks, err := s.guards.CheckRun(ctx, catalog, run.id, flows)
	if err != nil {
		return err
	}
	rejected, err := rejectedCreations(catalog, run.id)
	if err != nil {
		return err
	}
	failures := append([]string{run.Failure}, rejected...)
	for _, f := range flows {
		if results := resultsOf(f); guard.AnyAgainst(results) {
			failures = append(failures, fmt.Sprintf("%s: %s", f.Object.Name(), guard.Describe(results)))
		}
	}
	failures = slices.DeleteFunc(failures, func(failure string) bool { return failure == "" })
	run.Failure = guard.Shorten(strings.Join(failures, "; "))
	run.State = Succeeded
	if len(failures) > 0 {
		run.State = Failed
	}
	if !request.DryRun {
		if err := recordChecks(run.State == Failed); err != nil {
			return err
		}
	}
	wrote := slices.ContainsFunc(flows, func(f *guard.Flow) bool { return f.Commits > 0 })
	if len(flows)+len(rejected) == 0 {
		result.Warnings = append(result.Warnings, "No commit named this run. If the job wrote, its client did not "+
			"send the "+caller.RunHeader+" header, and nothing of it was checked or can be undone as a run.")
	}
	if run.State == Failed && request.RollbackOnFailure && wrote {
		if err := s.undo(ctx, run, request, result); err != nil {
			return err
		}
	}
	if request.DryRun {
		return nil
	}
	return action.Write(ctx, s.w, warehouse.UpdateOptions{}, func(tx *warehouse.Tx) error {
		var stored runRecord
		result.Status = action.Applied
		if err := tx.Note(runNotes+run.id, &stored); err != nil || stored.State != Running {
			result.Status = action.Unchanged
			return err
		}
		tx.OnCommit(func(commitID string) { result.CommitID = commitID })
		if err := s.announceEnd(ctx, tx, *run, flows); err != nil {
			return err
		}
		for _, f := range flows {
			if err := tx.SetNote(record.FlowNotes(run.id)+f.Object.ID, f.Flow); err != nil {
				return err
			}
		}
		return tx.SetNote(runNotes+run.id, run)
	})
}

// rejectedCreations lists a run's rejections that no flow holds, since their tables were never made.
func rejectedCreations(catalog *warehouse.State, run string) (failures []string, err error) {
	for id := range catalog.NotesUnder(record.RejectionsNote("")) {
		if o := catalog.Object(id); o == nil || o.Kind != record.KindNamespace {
			continue
		}
		var rejections []record.Rejection
		if err := catalog.Note(record.RejectionsNote(id), &rejections); err != nil {
			return nil, err
		}
		for _, r := range rejections {
			if r.Run == run {
				failures = append(failures,
					fmt.Sprintf("%s: its creation was rejected: %s", ident.Name(r.Table), guard.Describe(r.Results)))
			}
		}
	}
	return failures, nil
}

// undo passes on only a failure that a repeat may cure.
// A refusal, or what the rollback leaves, becomes part of the run's record.
func (s *Service) undo(ctx context.Context, run *runRecord, request RunEndRequest, result *RunResult) (err error) {
	options := action.Options{
		DryRun: request.DryRun,
		Reason: cmp.Or(request.Reason, fmt.Sprintf("the run %s of %s failed", run.id, run.Name)),
	}
	result.Rollback, err = s.recovery.Rollback(ctx, rollback.Request{
		Selector: timeline.Selector{RunID: run.id, Before: true}, Mode: request.Mode, Options: options,
	})
	switch {
	case err == nil:
		run.RollbackCommitID = result.Rollback.CommitID
		if stays := staysOf(result.Rollback); stays != "" {
			run.Failure += notUndone + " in full: its changes stay in " + guard.Shorten(stays)
		} else {
			run.State = RolledBack
		}
	case !problem.IsRefusal(err):
		return err
	default:
		run.Failure += notUndone + ": " + guard.Shorten(err.Error())
		result.Warnings = append(result.Warnings,
			fmt.Sprintf("The run was not undone: %v. %s", err, problem.From(err).Hint))
	}
	return nil
}

func staysOf(undone *rollback.Result) string {
	var places []string
	for _, table := range undone.Tables {
		if len(table.Stays) > 0 {
			places = append(places, fmt.Sprintf("%s (%s)", table.Table, strings.Join(table.Stays, ", ")))
		}
	}
	return strings.Join(places, ", ")
}
