package rollback

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

const (
	// An engine drops a table and then deletes its files for a while.
	engineDeletesFor = time.Hour
	// DROP NAMESPACE … CASCADE arrives as one drop after another, never further apart than this.
	cascadeGap = 10 * time.Minute
)

// Dropped picks something that was dropped. Either name may go with ID, or ID may stand alone.
type Dropped struct {
	Table     snapshots.Name `json:"table,omitempty" names:"table" arg:"TABLE" help:"The name that the table or view had"`
	Namespace snapshots.Name `json:"namespace,omitempty" names:"namespace" help:"A namespace, with what was dropped in it"`
	ID        string         `json:"id,omitempty" help:"Which one, from the dropped action (default: the latest with that name)"`
}

// UndropRequest asks to bring back a table, view or namespace.
type UndropRequest struct {
	Dropped
	As             snapshots.Name `json:"as,omitempty" names:"new" help:"Bring it back under this name"`
	IncludeExpired bool           `json:"include_expired,omitempty" help:"Also bring back what is past its window and in the fail-safe"`
	// Kind, if set, is "table", "view" or "namespace", and nothing of another kind is brought back.
	Kind string `json:"-"`
	Options
}

// find returns what was dropped. With none, live is what has the name now. Among several with the name, it
// prefers those of one kind, which may be empty.
func (d Dropped) find(
	ctx context.Context, w *warehouse.Warehouse, catalog *warehouse.State, preferred record.Kind,
) (dropped, live *record.Object, err error) {
	kind := record.KindTable
	name := d.Table
	id := strings.TrimSpace(d.ID)
	switch {
	case len(d.Table) > 0 && len(d.Namespace) > 0, len(d.Table)+len(d.Namespace) == 0 && id == "":
		return nil, nil, problem.BadRequest.Errorf("the request must name a table, a namespace or an id").
			Hintf("The dropped action lists them.")
	case len(d.Namespace) > 0:
		kind, name = record.KindNamespace, d.Namespace
	}
	if id != "" {
		switch o := catalog.Object(id); {
		case o == nil || !auth.Sees(ctx, w, o) || len(name) > 0 && !o.Live() && !o.Name().Equal(name) &&
			!catalog.BackupOf(o).Equal(name):
			return nil, nil, problem.NotFound.Errorf("nothing dropped has the id %.80q and that name", id).
				Hintf("The dropped action lists the ids.")
		case o.Live():
			return nil, o, nil
		default:
			return o, nil, nil
		}
	}
	if all := timeline.DroppedAs(catalog, kind, name); len(all) > 0 {
		i := slices.IndexFunc(all, func(o *record.Object) bool { return o.Kind == preferred })
		return all[max(i, 0)], nil, nil
	}
	if o := catalog.Holder(kind, name); o != nil && o.Name().Equal(name) {
		return nil, o, nil
	}
	if kind == record.KindTable {
		if err := name.CheckTable(); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, timeline.Missing(catalog, kind, name)
}

// Undrop brings back a table, view or namespace, if its files can all be had.
func (s *Service) Undrop(ctx context.Context, request UndropRequest) (*Result, error) {
	change := action.NewChange(record.OpUndrop, request)
	return s.run(ctx, record.OpUndrop, change, func(ctx context.Context, p *plan) error {
		p.includeExpired = request.IncludeExpired
		kind := record.Kind(request.Kind)
		o, live, err := request.find(ctx, p.w, p.catalog, kind)
		switch found := cmp.Or(o, live); {
		case err != nil:
			return err
		case kind != "" && found.Kind != kind:
			return problem.BadRequest.Errorf("%s is a %s, and not a %s", found.Name(), found.Kind, kind).
				Hintf("Nothing was changed. Ask for the %s, or see what else was dropped.", found.Kind)
		case live != nil && len(request.As) > 0 && !nameLike(live.Name(), live.Kind, request.As).Equal(live.Name()):
			return problem.NotFound.Errorf("%s is not dropped", live.Name()).
				Hintf("To copy it under another name, use clone.")
		case live != nil:
			s := newStep(live, actionUnchanged)
			s.warnf("%s is not dropped. To bring back all that was dropped from a namespace since some moment, "+
				"roll the namespace back.", live.Name())
			p.add(s)
			return nil
		}
		name := o.Name()
		if len(request.As) > 0 {
			name = nameLike(o.Name(), o.Kind, request.As)
		}
		objects := []*record.Object{o}
		if o.Kind == record.KindNamespace {
			objects = append(objects, p.droppedWith(o)...)
		}
		if err := p.addEach(ctx, len(objects), func(ctx context.Context, i int) (*step, error) {
			return p.undrop(ctx, objects[i], name.Child(objects[i].Name()[len(o.Name()):]...))
		}); err != nil {
			return err
		}
		return p.reserveNames(ctx)
	})
}

// nameLike reads a bare new name for a table as one in the same namespace.
func nameLike(old ident.Name, kind record.Kind, as ident.Name) ident.Name {
	if kind != record.KindNamespace && len(as) == 1 {
		return old.Parent().Child(as...)
	}
	return as
}

// droppedWith returns what was dropped from a namespace in the run of drops that ended with its own.
func (p *plan) droppedWith(namespace *record.Object) (with []*record.Object) {
	covers := Scope{Namespace: namespace.Name()}.matcher()
	named := map[string]bool{}
	lastMs := namespace.MovedMs
	earlier := 0
	for _, o := range p.catalog.Dropped(func(o *record.Object) bool {
		return o != namespace && o.MovedMs <= namespace.MovedMs && o.OwnsFiles() && covers(&o.Record)
	}) {
		key := o.Name().String()
		if o.Kind == record.KindNamespace {
			// What lies before this belongs to an earlier namespace of the same name.
			key += "."
			if o.Name().Equal(namespace.Name()) {
				break
			}
		}
		if named[key] || lastMs-o.MovedMs > cascadeGap.Milliseconds() {
			earlier++
			continue
		}
		with = append(with, o)
		named[key] = true
		lastMs = o.MovedMs
	}
	if earlier > 0 {
		p.warnf("%d more were dropped from %s earlier, and stay dropped. The dropped action lists them.", earlier,
			namespace.Name())
	}
	return with
}

func (p *plan) undrop(ctx context.Context, o *record.Object, name ident.Name) (*step, error) {
	if o.Kind == record.KindNamespace {
		return namespaceStep(o, name, o.Properties, p.action), name.CheckNamespace()
	}
	if err := name.CheckTable(); err != nil {
		return nil, err
	}
	return p.restoreAsItIs(ctx, o, name)
}

// checkUndrop covers what the check of a dropped table's files can't see.
func (s *restoreStep) checkUndrop(ctx context.Context) error {
	o := s.table.Object
	for _, id := range o.Sources {
		source := s.p.catalog.Object(id)
		if pin := source.HoldFor(o.ID); pin == "" {
			return problem.NotRestorable.Errorf(
				"%s was a clone, and since its drop the tag that kept its files in its source is gone", o.Name()).
				Hintf("Clone the source again.")
		}
		s.dependsOn = append(s.dependsOn, source)
	}
	if policy := s.p.catalog.Policy(o); policy.Protect && o.Kind == record.KindTable &&
		s.p.catalog.OutlivedNamespace(o) {
		s.warnf("%s stays protected for at least %s. What it no longer inherits of that becomes its own setting.",
			s.Table, when.FormatDuration(policy.Window))
	}
	switch since := s.p.now.Sub(time.UnixMilli(o.MovedMs)); {
	case o.Dropped == record.DropRelease:
		s.warnf("%s was unregistered. If another catalog has it now, "+
			"writes through both will destroy each other's files.", o.Name())
	case o.Dropped != record.DropKeep || o.Kind != record.KindTable || since >= engineDeletesFor:
	case s.putBack != nil:
		s.warnf("%s was dropped %s ago. If that was an engine's purge, the undrop waits until its deletes have "+
			"stopped. Should they start again afterwards, run heal.", o.Name(), since.Round(time.Second))
	default:
		s.warnf("%s was dropped %s ago. Its files are there now, but if that was Spark's DROP … PURGE, "+
			"Spark may still be deleting them: stop that job.", o.Name(), since.Round(time.Second))
	}
	// With no update there is no new metadata file, and a purge may have deleted the old one.
	if len(s.updates) > 0 || s.pending != nil {
		return nil
	}
	return s.p.keepMetadataFile(ctx, s.step, s.table)
}
