package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// run is one request. It searches without holding up any writer, and then commits on condition that the tables are as
// it last saw them. After a race it searches only what is new.
type run struct {
	*Service

	request Request
	change  action.Change
	backups []*Backup
	index   *copyIndex
	needs   needs
	// sources has the id of each deep or detached clone's source, by the clone's id.
	sources map[string]string

	// catalog is the state that was searched last. tables has those in scope by id, and ordered has them by name.
	catalog *warehouse.State
	tables  map[string]*table
	ordered []*table
	// denied counts the tables that are out of scope only because the caller is no admin of them.
	denied int
	// late has the tables that came into scope after the last search, and hold the rows.
	late []*table

	// announced is the list of the files to delete, as the commit announced it.
	announced record.FileList
	// scratchLeft says that Request.Now could not delete all of the scratch folder.
	scratchLeft bool
	warnings    []string
}

func newRun(s *Service, request Request, change action.Change) *run {
	return &run{
		Service: s, request: request, change: change, sources: map[string]string{}, tables: map[string]*table{},
		needs: needs{by: map[filelist.Digest]*record.Object{}, sought: filelist.Set{}},
	}
}

func (r *run) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *run) erase(ctx context.Context) (*Erasure, error) {
	catalog, err := r.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.w.RequireFormat(catalog, 2, record.OpErase); err != nil {
		return nil, err
	}
	if err := r.findBackups(ctx); err != nil {
		return nil, err
	}
	r.index = newCopyIndex(r.w, r.backups)
	if err := r.search(ctx, catalog); err != nil {
		return nil, err
	}
	unchecked := r.checkNeeds(ctx, catalog)
	if unchecked != nil && (r.request.Now || !errors.Is(unchecked, problem.Conflict)) {
		return nil, unchecked
	}
	result, err := r.commit(ctx)
	if err != nil {
		return nil, err
	}
	if unchecked != nil {
		r.warnf("The list of places may be short: %v.", unchecked)
	}
	if err := r.finish(ctx, result); err != nil {
		if result.Status != action.Applied {
			return nil, err
		}
		// The cause may name a file, and a receipt would keep it.
		r.w.Logger().WarnContext(ctx, "an erasure stopped after its commit", "error", err)
		r.warnf("The rows are erased, but a failure stopped the rest (%s), so the list of places is short. "+
			"Ask again, with another idempotency key.", problem.From(err).Type)
		result.Status = action.Partial
	}
	result.Warnings = append(result.Warnings, r.warnings...)
	return result, nil
}

// finish deletes what Request.Now gives up, and lists what is left.
func (r *run) finish(ctx context.Context, result *Erasure) (err error) {
	incomplete := slices.ContainsFunc(r.ordered, (*table).hasUnsearchedSnapshots)
	if r.request.Now && result.Status == action.Applied {
		allGone, err := r.deleteFiles(ctx, result)
		if err != nil {
			return err
		}
		incomplete = incomplete || !allGone || r.index.unlisted
	}
	if result.Status == action.Applied {
		if err := r.searchLate(ctx); err != nil {
			return err
		}
	}
	if result.Places, err = r.places(ctx); err != nil {
		return err
	}
	if (incomplete || r.denied+len(r.late) > 0) && !r.request.DryRun {
		result.Status = action.Partial
	}
	return nil
}

// searchLate looks in the tables that are new since the last search. A deep clone changes nothing in its source, so
// it can land just before the erasure and not make that start again.
func (r *run) searchLate(ctx context.Context) error {
	catalog, err := r.w.Read(ctx)
	if err != nil {
		return err
	}
	// A run of its own keeps these tables apart from those that were erased.
	again := newRun(r.Service, r.request, r.change)
	again.catalog, again.sources, again.index = catalog, r.sources, newCopyIndex(r.w, nil)
	objects, denied, err := again.scope(ctx, catalog)
	if err != nil {
		return err
	}
	r.denied = max(r.denied, denied)
	for _, o := range objects {
		if r.tables[o.ID] != nil {
			continue
		}
		t := newTable(o)
		again.tables[o.ID] = t
		if err := again.searchTable(ctx, t, o); err != nil {
			return err
		}
		if len(t.holders) > 0 {
			r.late = append(r.late, t)
			r.warnf("%s was made while the erasure ran, and has the rows. Ask again, with another idempotency key.",
				o.Name())
		}
	}
	return nil
}

func (r *run) findBackups(ctx context.Context) error {
	if r.Backups == nil {
		return nil
	}
	backups, err := r.Backups(ctx)
	for i := range backups {
		r.backups = append(r.backups, &backups[i])
	}
	return err
}

// withFinds returns the tables in which anything holds the rows.
func (r *run) withFinds() []*table {
	return slices.DeleteFunc(slices.Clone(r.ordered),
		func(t *table) bool { return len(t.holders)+len(t.overwritten) == 0 })
}

// search brings what has been found up to a state.
func (r *run) search(ctx context.Context, catalog *warehouse.State) error {
	objects, denied, err := r.scope(ctx, catalog)
	if err != nil {
		return err
	}
	r.index.outdated = r.catalog != nil
	r.catalog, r.denied = catalog, denied
	known := r.tables
	r.tables, r.ordered = map[string]*table{}, nil
	for _, o := range objects {
		t := known[o.ID]
		if t == nil || t.Head.SchemaID != o.Head.SchemaID {
			t = newTable(o)
		}
		r.tables[o.ID], r.ordered = t, append(r.ordered, t)
	}
	ctx, advance := progress.StartParts(ctx, "searching tables", len(objects))
	const tablesAtOnce = 4
	if err := parallel.Each(ctx, len(objects), tablesAtOnce, func(ctx context.Context, i int) error {
		defer advance(1)
		return withTableName(objects[i], r.searchTable(ctx, r.ordered[i], objects[i]))
	}); err != nil {
		return err
	}
	for _, t := range r.withFinds() {
		if err := r.noteDoubts(ctx, t); err != nil {
			return err
		}
	}
	lacksColumns := func(t *table) bool { return t.bindings == nil && t.meta() != nil }
	if len(r.ordered) > 0 && !slices.ContainsFunc(r.ordered, func(t *table) bool { return !lacksColumns(t) }) {
		// The name is not quoted, since it may be a value in the wrong quotes.
		return problem.BadRequest.Errorf("no table in scope has ever had all the columns that where names").
			Hintf("Check their spelling, and put text in single quotes: email = 'name@example.com'.")
	}
	return nil
}

func (r *run) searchTable(ctx context.Context, t *table, o *record.Object) (err error) {
	isFirst := t.document.IsZero()
	if !isFirst && t.Version == o.Version {
		return nil
	}
	t.Object = o
	if t.document, err = r.w.ReadDocument(ctx, o); err != nil && (o.Live() || !warehouse.IsLoss(err)) {
		return err
	}
	if t.meta() == nil {
		return t.couldNotRead(o.File.Location, o.Dropped != record.DropErased, objstore.ErrNotFound)
	}
	if t.bindings, err = bind(r.request.Where, t.meta()); err != nil || t.bindings == nil {
		return err
	}
	if tablefiles.Encrypted(t.meta()) {
		return t.couldNotRead(o.Location, true, objstore.ErrNotFound)
	}
	if t.recorded, err = r.w.Erased(ctx, o.UUID); err != nil {
		return err
	}
	var inFolders []string
	if isFirst {
		if inFolders, err = r.listFolders(ctx, t); err != nil {
			return err
		}
	}
	s := search{t, r.index}
	snapshots, err := t.newSnapshots(ctx, r.w)
	if err == nil {
		err = s.inSnapshots(ctx, snapshots)
	}
	if err == nil {
		err = s.inLeftovers(ctx, inFolders)
	}
	s.noteStatistics(inFolders)
	return err
}

// listFolders returns the files in a table's folders, but for those in the folder of a table that is out of scope.
func (r *run) listFolders(ctx context.Context, t *table) (files []string, _ error) {
	for _, folder := range t.Folders() {
		found, err := r.index.load(ctx, folder)
		if err := t.couldNotRead(folder, false, err); err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	return slices.DeleteFunc(slices.Compact(files), func(location string) bool {
		shared := slices.ContainsFunc(r.catalog.Occupants(location),
			func(o *record.Object) bool { return o.Kind == record.KindTable && r.tables[o.ID] == nil })
		if shared && !holdsNoValues(location) {
			t.shared = append(t.shared, location)
		}
		return shared
	}), nil
}

// withTableName puts a table's name in front of a refusal.
func withTableName(o *record.Object, err error) error {
	if missing, ok := errors.AsType[*tablefiles.MissingError](err); ok {
		return problem.NotRestorable.Errorf("the files of %s can't be written again: %v", o.Name(), missing).
			Hintf("Nothing was changed. Heal the table, or roll it back to a version that is whole, and erase again.")
	}
	if explained := tablefiles.ExplainArchived(err); problem.IsRefusal(explained) {
		return problem.About(o.Name(), problem.From(explained))
	}
	return err
}
