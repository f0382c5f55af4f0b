// Package vacuum frees what no window keeps. It is the only code that deletes a snapshot's files.
//
// These hold at every instant, and the order of vacuum's steps follows from them:
//
//  1. A file is marked only in the commit that stops referring to it, or after.
//  2. A file is condemned only once it has been marked for the whole fail-safe, while it is announced, and after
//     a complete check, as of the announcement or later, that no table needs it.
//  3. A file is deleted only after the commit that condemns it.
//  4. Nothing adopts an announced or condemned file: a commit that names one is refused, an erased table can't
//     be undropped, and an expired snapshot comes back only as copies.
//
// So a run marks (mark.go), checks (check.go), announces (announce.go), checks what has changed, condemns (condemn.go)
// and deletes (delete.go), and each step takes a target and returns the next. Which files a table needs is decided in
// needs.go and expiry.go alone, for vacuum, upkeep and usage alike. At its end a run forgets the erased tables of
// which nothing is left (forget.go).
package vacuum

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// DefaultFailSafe is how long a file stays after vacuum has marked it.
const DefaultFailSafe = 7 * 24 * time.Hour

// Service vacuums one warehouse.
type Service struct {
	w        *warehouse.Warehouse
	failSafe time.Duration
}

// New returns the service for a warehouse.
func New(w *warehouse.Warehouse, failSafe time.Duration) *Service { return &Service{w, failSafe} }

// VacuumRequest asks to free what is past the window.
type VacuumRequest struct {
	action.Scope
	Retain timeline.Duration `json:"retain,omitempty" help:"Use this window in place of each table's own, such as 7h"`
	action.Options
}

// Vacuum expires what is past the window and marks its files, and deletes the files that have been
// marked for the whole fail-safe. Under a deadline it leaves time to finish what it has begun.
func (s *Service) Vacuum(ctx context.Context, request VacuumRequest) (*Vacuum, error) {
	change := action.NewChange(record.OpVacuum, request)
	if earlier, err := action.Replay[Vacuum](ctx, s.w, change); earlier != nil || err != nil {
		return earlier, err
	}
	result, err := s.vacuum(ctx, request, func() (stopAt time.Time) {
		if deadline, ok := ctx.Deadline(); ok {
			stopAt = time.Now().Add(time.Until(deadline) / 3)
		}
		return stopAt
	})
	if err != nil || !result.Complete {
		return result, err
	}
	if err := action.Remember(ctx, s.w, change, result); err != nil {
		result.Warnings = append(result.Warnings,
			fmt.Sprintf("The result could not be kept under its idempotency key, so a repeat runs again: %v", err))
	}
	return result, nil
}

// vacuum is one run. It starts to mark no more tables after the time that stopAt then gives, unless that is zero.
func (s *Service) vacuum(ctx context.Context, request VacuumRequest, stopAt func() time.Time) (*Vacuum, error) {
	r, err := s.newRun(ctx, request)
	if err != nil {
		return nil, err
	}
	// The scope is settled. Whether a file is still needed is asked of every table, whoever may read it.
	ctx = auth.Trusted(ctx)
	if request.ExpectPlan != "" {
		dry := *r
		dry.options.DryRun = true
		// It covers what the plan did, however long that takes.
		deadline, _ := ctx.Deadline()
		shown, targets, err := dry.do(ctx, deadline)
		if err == nil {
			err = warehouse.CheckPlan(request.ExpectPlan, shown.PlanID)
		}
		if err != nil {
			return nil, err
		}
		if request.DryRun {
			return shown, nil
		}
		r.expected = workOf(targets)
	}
	result, _, err := r.do(ctx, stopAt())
	if err == nil && r.expected != nil {
		result.PlanID = strings.TrimSpace(request.ExpectPlan)
	}
	return result, err
}

// do returns an error only if it has changed nothing. Otherwise its result says how far it came.
func (r *run) do(ctx context.Context, stopAt time.Time) (*Vacuum, []target, error) {
	defer limitGarbage(r.w.Cached())()
	ended := r.giveUpEnded(ctx)
	targets, left, err := r.markAll(ctx, r.w.Cached(), stopAt)
	complete := left == "" && err == nil
	if err == nil {
		targets, err = r.deleteDue(ctx, targets)
	}
	if err == nil && !r.options.DryRun {
		err = r.forgetEmptied(ctx)
	}
	targets = append(targets, ended...)
	if err != nil && !anyChanged(targets) {
		return nil, nil, problem.Unavailable(err)
	}
	result := r.result(targets, err)
	result.PlanID = r.planID(targets, left)
	result.Complete = complete
	return result, targets, nil
}

// deleteDue deletes the files whose fail-safe is over. After an error too, the targets say what was done.
func (r *run) deleteDue(ctx context.Context, marked []target) ([]target, error) {
	var done, due []target
	for _, t := range marked {
		// What an earlier run condemned can't be taken back, and must go before more is condemned.
		t = r.deleteCondemned(ctx, t)
		// A purged table's files count as unneeded only once no undrop can bring it back.
		t = r.eraseIfDue(ctx, t)
		if t.dueFiles > 0 {
			due = append(due, t)
		} else {
			done = append(done, t)
		}
	}
	var changes map[string]uncommitted
	if r.options.DryRun {
		changes = uncommittedChanges(slices.Concat(done, due))
	}
	if !r.options.DryRun {
		r.endDeletions(ctx, record.FileList{}, nil)
	}
	var failure error
	for _, batch := range batches(due) {
		if failure == nil {
			failure = r.checkAndDelete(ctx, batch, changes)
		}
		if failure != nil {
			for i, t := range batch {
				batch[i] = t.skipIfDue(failure)
			}
		}
	}
	return append(done, due...), cmp.Or(failure, ctx.Err())
}

// checkAndDelete replaces each target of a batch with its outcome.
func (r *run) checkAndDelete(ctx context.Context, batch []target, uncommitted map[string]uncommitted) error {
	c := newCheck(r, uncommitted)
	for i, t := range batch {
		batch[i] = c.add(ctx, t)
	}
	if err := c.update(ctx); err != nil {
		return err
	}
	announced, err := r.announce(ctx, batch, c)
	if announced.Files > 0 {
		defer r.endDeletions(ctx, announced, batch)
		if err == nil {
			err = c.update(ctx)
		}
	}
	if err != nil {
		return err
	}
	advance := progress.Start(ctx, "deleting tables' files", int64(len(batch)))
	const targetsAtOnce = 8
	return parallel.Each(ctx, len(batch), targetsAtOnce, func(ctx context.Context, i int) error {
		defer advance(1)
		batch[i] = r.condemn(ctx, batch[i], c, announced)
		batch[i] = r.deleteCondemned(ctx, batch[i])
		return nil
	})
}
