package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// What a result says of an object, beside the operations that history names.
const (
	actionUnchanged = "unchanged"
	actionLeftAlone = "left alone"
)

// plan is what one action will do. Building it only reads.
type plan struct {
	w       *warehouse.Warehouse
	tx      *warehouse.Tx
	catalog *warehouse.State
	action  string
	options Options
	// now is what ago counts from. It stays put across a race, and between showing a plan and applying it.
	now time.Time

	// selector is a rollback's or a revert's.
	selector timeline.Selector
	// merges are shared by all of the request's attempts.
	merges *merges
	// lost is shared likewise, and quiet is the Service's.
	lost  *lostFiles
	quiet time.Duration
	// inSpark and maxMergeBytes say when Spark does a merge.
	inSpark       InSpark
	maxMergeBytes int64

	// includeExpired lets the plan reach past the window.
	includeExpired bool
	// replaceNewer lets it drop what has a name that it needs.
	replaceNewer bool
	// condemnedCopies changes whenever vacuum condemns a file that Backfloe copied.
	condemnedCopies string

	// target identifies what the request's selector resolved to. A selector such as "the latest change" can resolve
	// to something else after a race, and acting on that would take out somebody's good write.
	target string
	// reverses is the change that an undo or a revert takes out.
	reverses   *Reversed
	lookedPast []LookedPast
	// downstream is what was built from the changes that a rollback or a revert takes out.
	downstream []Downstream

	steps    []*step
	warnings []string
}

// step is what a plan does to one object.
type step struct {
	TableResult
	// object is what the step was planned from. The commit lands only if that is still at the same version.
	object *record.Object
	// dependsOn are further objects that must stay as they are.
	dependsOn []*record.Object
	// creates says that the step makes a new object, from object if that is not nil.
	creates  bool
	warnings []string
	discards discardList
	// namedWriters are those of the request's rewind_writers that the step affects.
	namedWriters []Writer
	choice
	// basis, if set, stands in the plan id for the object's version.
	basis []any
	// anyVersion lets the step go ahead though object has moved.
	anyVersion bool
	// putBack, if set, puts the table's lost files back in their place. It is skipped in a dry run.
	putBack *putBack
	// write makes the files that stage refers to. It is optional, and skipped in a dry run.
	write func(context.Context) error
	// stage is nil for a step that changes nothing.
	stage func(*warehouse.Tx) error
}

func newStep(o *record.Object, action string) *step {
	return &step{
		object: o, TableResult: TableResult{
			Table: o.Name(), Kind: string(o.Kind), Action: action, CurrentSnapshotID: (*timeline.ID)(o.Head.SnapshotID),
		},
	}
}

// leftAlone lists an object that the plan does not touch, and does not depend on.
func leftAlone(o *record.Object, why string) *step {
	s := newStep(o, actionLeftAlone)
	s.object = nil
	s.warnf("%s is left alone: %s.", o.Name(), why)
	return s
}

func (s *step) warnf(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// cancelTTL is for a clone that becomes a table in its own right. Nobody means for that one to vanish.
func (s *step) cancelTTL() {
	o, stage := s.object, s.stage
	if o.DropAtMs == 0 {
		return
	}
	s.warnf("%s was to be dropped at %s. The %s cancels that.", s.Table, timeline.InstantOf(o.DropAtMs), s.Action)
	s.stage = func(tx *warehouse.Tx) error {
		tx.Edit(o).SetDropAt(0)
		return stage(tx)
	}
}

// warnAbout passes on warnings from code that does not know the table's name.
func (s *step) warnAbout(warnings []string) {
	for _, warning := range warnings {
		s.warnf("%s: %s", s.Table, warning)
	}
}

func newPlan(w *warehouse.Warehouse, tx *warehouse.Tx, action string, options Options, now *time.Time) (*plan, error) {
	p := &plan{w: w, tx: tx, catalog: tx.State(), action: action, options: options}
	if now.IsZero() {
		*now = timeline.Now(w, p.catalog)
		if options.ExpectPlan != "" {
			digits, _, _ := strings.Cut(options.ExpectPlan, "-")
			shownMs, err := strconv.ParseInt(digits, 10, 64)
			if err != nil || shownMs > now.Add(time.Hour).UnixMilli() {
				return nil, problem.BadRequest.Errorf("%.80q is not a plan_id", options.ExpectPlan).
					Hintf("Send the plan_id that a dry run gave.")
			}
			*now = time.UnixMilli(shownMs)
		}
	}
	p.now = *now
	if ahead := time.UnixMilli(p.catalog.At().TimeMs).Sub(w.Now()); ahead > time.Minute {
		p.warnf("The log's time is %s ahead of this machine's clock, so one of the two clocks is wrong. "+
			"Check the target against history.", ahead.Round(time.Second))
	}
	return p, nil
}

func (p *plan) warnf(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// load reads a table or view for planning.
func (p *plan) load(ctx context.Context, o *record.Object) (*timeline.Table, error) {
	if err := p.checkNotGivenUp(o); err != nil {
		return nil, err
	}
	table, err := timeline.LoadToRecover(ctx, p.w, o)
	table.IncludeExpired = p.includeExpired
	p.lost.follow(table)
	return table, err
}

// checkNotGivenUp refuses a dropped table that vacuum has taken over.
func (p *plan) checkNotGivenUp(o *record.Object) error {
	if o.Live() {
		return nil
	}
	switch vacuumed, err := p.catalog.VacuumStatus(o.ID); {
	case err != nil:
		return err
	case o.Dropped == record.DropErased:
		return problem.NotRestorable.Errorf("%s was purged, and vacuum has deleted its files", o.Name()).
			Hintf("Only a backup of the bucket can bring it back.")
	case vacuumed.InFailSafe(o) && !p.includeExpired:
		return problem.NotRestorable.Errorf("%s was purged, and has been in the fail-safe since %s", o.Name(),
			timeline.InstantOf(vacuumed.DoomedMs)).
			Hintf("Its files remain until the fail-safe ends. Undrop it with include_expired.")
	}
	return nil
}

func (p *plan) add(steps ...*step) { p.steps = append(p.steps, steps...) }

// addEach plans n objects at once. If any can't be planned none is, and the error names each of them.
func (p *plan) addEach(ctx context.Context, n int, build func(ctx context.Context, i int) (*step, error)) error {
	steps, refusals := make([]*step, n), make([]error, n)
	ctx, advance := progress.StartParts(ctx, "planning tables", n)
	if err := parallel.Each(ctx, n, 2*parallel.Width, func(ctx context.Context, i int) error {
		defer advance(1)
		steps[i], refusals[i] = build(ctx, i)
		if refusals[i] != nil && !problem.IsRefusal(refusals[i]) {
			return refusals[i]
		}
		return nil
	}); err != nil {
		return err
	}
	refusals = slices.DeleteFunc(refusals, func(err error) bool { return err == nil })
	if len(refusals) > 0 {
		return refuseAll(refusals, n)
	}
	p.add(slices.DeleteFunc(steps, func(s *step) bool { return s == nil })...)
	return nil
}

func refuseAll(refusals []error, of int) error {
	const mostNamed = 20
	refusals = joinHandOvers(refusals)
	first := problem.From(refusals[0])
	if of == 1 || first.HandOver != nil {
		return first
	}
	var causes []string
	for _, refusal := range refusals[:min(len(refusals), mostNamed)] {
		causes = append(causes, refusal.Error())
	}
	if len(refusals) > mostNamed {
		causes = append(causes, fmt.Sprintf("and %d more", len(refusals)-mostNamed))
	}
	all := problem.Kind{Code: first.Code, Type: first.Type}.Errorf(
		"nothing was changed, because of %d of the %d in scope: %s", len(refusals), of, strings.Join(causes, "; "))
	all.Conflicts = first.Conflicts
	return all.Hintf("%s To go on without them, list the others in tables.", first.Hint)
}

// id is the plan's time, then a digest of the versions that it read and of what it does to them.
func (p *plan) id() string {
	var parts []any
	for _, s := range p.steps {
		if s.object == nil {
			continue
		}
		var basis any = s.object.Version
		if s.basis != nil {
			basis = s.basis
		}
		parts = append(parts, s.object.ID, basis, s.Action, s.Table, s.Mode, s.Branch, s.To,
			s.Changes.Properties, s.Changes.ColumnsRestored)
	}
	return fmt.Sprintf("%d-%s", p.now.UnixMilli(), warehouse.Digest(p.action, p.target, parts))
}

// changes reports whether applying the plan would do anything.
func (p *plan) changes() bool {
	return slices.ContainsFunc(p.steps, func(s *step) bool { return s.stage != nil || p.lost.putsBack(s) })
}

// stage writes the plan's files and puts its changes in the transaction. A dry run stages them too,
// so that it meets every refusal that the real one would.
func (p *plan) stage(ctx context.Context) error {
	if err := p.putFilesBack(ctx); err != nil {
		return err
	}
	var writes []*step
	for _, s := range p.steps {
		if s.write != nil && !p.options.DryRun {
			writes = append(writes, s)
		}
	}
	if len(writes) > 0 {
		if err := p.tx.Note(record.CondemnedCopiesNote, &p.condemnedCopies); err != nil {
			return err
		}
	}
	// Each write is parallel inside, and holds buffers.
	const tablesWrittenAtOnce = 2
	if err := parallel.Each(ctx, len(writes), tablesWrittenAtOnce,
		func(ctx context.Context, i int) error { return writes[i].write(ctx) }); err != nil {
		return err
	}
	for _, s := range p.steps {
		for _, o := range append(s.dependsOn, s.object) {
			if o != nil && !s.anyVersion {
				p.tx.Object(o.ID)
			}
		}
		if s.stage == nil {
			continue
		}
		if err := s.stage(p.tx); err != nil {
			return naming(s.Table, err)
		}
	}
	return nil
}

// naming puts the table's name in front of an error that lacks it.
func naming(table ident.Name, err error) error {
	refusal, ok := errors.AsType[*problem.Error](err)
	if !ok || strings.Contains(refusal.Message, table.String()) {
		return err
	}
	return problem.About(table, refusal)
}

func (p *plan) result() *Result {
	const mostWarnings = 200
	result := &Result{
		Reverses: p.reverses, LookedPast: p.lookedPast, Tables: []TableResult{}, Downstream: p.downstream,
		Warnings: append([]string{}, p.warnings...),
	}
	for _, s := range p.steps {
		s.Changes.ColumnsRestored = append([]string{}, s.Changes.ColumnsRestored...)
		s.Changes.ColumnsRemoved = append([]string{}, s.Changes.ColumnsRemoved...)
		p.lost.report(s)
		s.discards.report(&s.TableResult, len(p.steps))
		result.Tables, result.Warnings = append(result.Tables, s.TableResult), append(result.Warnings, s.warnings...)
	}
	slices.SortStableFunc(result.Tables,
		func(a, b TableResult) int { return cmp.Compare(a.Table.Dotted(), b.Table.Dotted()) })
	if more := len(result.Warnings) - mostWarnings; more > 0 {
		result.Warnings = append(result.Warnings[:mostWarnings], fmt.Sprintf("There are %d more warnings.", more))
	}
	return result
}
