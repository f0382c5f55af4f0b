package vacuum

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/retention"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// markAll marks the groups in scope by id. If it runs out of time, it returns the id at which the next run goes on,
// and leaves that in the log.
func (r *run) markAll(
	ctx context.Context, catalog *warehouse.State, stopAt time.Time,
) (targets []target, next string, err error) {
	var from string
	if err := catalog.Note(r.cursorNote, &from); err != nil {
		return nil, "", err
	}
	groups := slices.DeleteFunc(groupsOf(catalog, nil), func(g group) bool {
		return !stopAt.IsZero() && g[0].ID < from ||
			!slices.ContainsFunc(g, func(o *record.Object) bool { return r.inScope[o.ID] })
	})
	if stopAt.IsZero() && r.planEnd == "" {
		// Only a run that may stop early needs the order of ids, to say where it stopped.
		groups = inLogOrder(groups)
	}
	// Each group in work holds a set of all its files.
	const groupsAtOnce = 4
	advance := progress.Start(ctx, "surveying tables", int64(len(groups)))
	marked, left := make([][]target, len(groups)), make([]bool, len(groups))
	err = parallel.Each(ctx, len(groups), groupsAtOnce, func(ctx context.Context, i int) error {
		left[i] = i > 0 && !stopAt.IsZero() && time.Now().After(stopAt) ||
			r.planEnd != "" && groups[i][0].ID >= r.planEnd
		if !left[i] {
			marked[i] = r.markGroup(ctx, catalog, groups[i])
			makeRoomFor(groups[i]...)
			advance(1)
		}
		return ctx.Err()
	})
	var cursor any
	if i := slices.Index(left, true); i >= 0 {
		next = groups[i][0].ID
		cursor = next
		if r.options.DryRun {
			// A plan has no gaps, so that its id can say where it ends.
			marked = marked[:i]
		}
	}
	if err == nil && !r.options.DryRun && (next != "" || from != "") {
		err = action.Write(ctx, r.w, warehouse.UpdateOptions{},
			func(tx *warehouse.Tx) error { return tx.SetNote(r.cursorNote, cursor) })
	}
	return slices.Concat(marked...), next, err
}

// plan is what one object of a group keeps, and what it gives up.
type plan struct {
	target target
	// isTarget is false if the run has no work on the object, and only respects what it needs.
	isTarget bool
	// sinceMs is the start of its window.
	sinceMs int64
	// expiry is what a live target gives up. It is nil for a purged one, which gives up everything.
	expiry *expiry
	// stored leads to all the files that it has now, and kept to those that it goes on needing.
	stored, kept roots
	// keepsOrphans says that its needs can't be known in full, as when it lives on in another catalog.
	keepsOrphans bool
	// keepsFiles says that its owner has forbidden deleting.
	keepsFiles bool
}

// groupScan is all that has been read of a group before any of it is marked.
type groupScan struct {
	catalog *warehouse.State
	group   group
	needed  neededFiles
	// noOrphans are the folders from which no orphan is taken.
	noOrphans []string
	// untouched are those of them from which the sweep takes nothing, since a marked file may be an orphan too.
	untouched []string
}

// markGroup marks nothing unless it knows all that every object of the group needs.
func (r *run) markGroup(ctx context.Context, catalog *warehouse.State, g group) (targets []target) {
	scan := groupScan{catalog: catalog, group: g}
	var plans []plan
	var kept []roots
	var unreadable error
	for _, o := range g {
		p, err := r.plan(ctx, catalog, o)
		unreadable = errors.Join(unreadable, readErrorOf(o, err))
		kept = append(kept, p.kept)
		if p.keepsOrphans {
			scan.noOrphans = append(scan.noOrphans, o.Folders()...)
		}
		if p.keepsFiles {
			scan.untouched = append(scan.untouched, o.Folders()...)
		}
		if p.isTarget {
			plans = append(plans, p)
		} else if r.inScope[o.ID] && p.target.note.Condemned.Files > 0 {
			// It was dropped while its deletes were unfinished. Their announcement can't end before they do.
			targets = append(targets, p.target)
		}
	}
	if unreadable == nil && slices.ContainsFunc(plans, func(p plan) bool { return !p.target.skipped() }) {
		scan.needed, unreadable = findNeeded(ctx, r.w, kept)
	}
	// claimed holds the files on earlier targets' lists, so that none is on two.
	claimed := filelist.Set{}
	for i, p := range plans {
		switch {
		case p.target.skipped():
			targets = append(targets, p.target)
		case unreadable != nil:
			targets = append(targets, p.target.skip(r.redact(g, unreadable)))
		default:
			found, err := r.findUnreachable(ctx, scan, p, claimed)
			if i < len(plans)-1 {
				found.addTo(claimed)
			} else {
				// The commit needs the memory.
				scan.needed = neededFiles{}
			}
			if found.listLost != nil {
				p.target = p.target.warnf("The fail-safe of %s starts again: %v", p.target.object.Name(),
					found.listLost)
			}
			if err != nil {
				targets = append(targets, p.target.skip(err))
			} else {
				targets = append(targets, r.mark(ctx, p, found))
			}
		}
	}
	return targets
}

var errKeepsFiles = errors.New("its owner has set gc.enabled=false, which says that its files must not be deleted")

// plan reads an object's metadata and history, and no manifest. After an error, the plan still says whom to skip.
func (r *run) plan(ctx context.Context, catalog *warehouse.State, o *record.Object) (p plan, err error) {
	p.target = target{object: o, report: TableVacuum{Table: o.Name(), Dropped: string(o.Dropped)}}
	p.isTarget = r.inScope[o.ID]
	if p.target.note, err = catalog.VacuumStatus(o.ID); err != nil {
		return p, err
	}
	if p.sinceMs, err = r.windowStart(o, catalog.Policy(o)); err != nil {
		return p, err
	}
	purged := purgeIsDue(o, p.target.note, p.sinceMs)
	p.isTarget = r.inScope[o.ID] && (o.Live() || purged && !p.target.note.Emptied)
	if p.stored, err = rootsOf(ctx, r.w, o); err != nil {
		return p, err
	}
	d := p.stored.document
	p.keepsFiles = !d.IsZero() && warehouse.KeepsFiles(o, d.Properties())
	p.keepsOrphans = p.keepsFiles || !o.Live() && !purged
	switch {
	case !p.isTarget:
	case p.keepsFiles:
		p.target = p.target.skip(errKeepsFiles)
	case purged:
		return p, nil
	default:
		if p.expiry, err = planExpiry(ctx, r.w, catalog, o, d, p.sinceMs, r.nowMs); err != nil {
			return p, err
		}
		pins, _ := retention.PinsOf(catalog, o, r.w.Now()) // Planning the expiry has read them.
		for _, pin := range pins {
			if pin.Stale {
				p.target = p.target.warnf("%s", pin.StaleWarning())
			}
		}
	}
	p.kept, err = neededRoots(ctx, r.w, catalog, p.stored, p.expiry, p.sinceMs)
	return p, err
}

// mark commits a target's expiry together with its new list of unreachable files.
func (r *run) mark(ctx context.Context, p plan, found unreachable) target {
	t := p.target
	o := p.target.object
	list := found.list
	t.dueFiles = found.dueFiles
	t.report.FilesMarked = found.newFiles
	t.report.BytesMarked = found.newBytes
	next := t.note
	next.Emptied = o.Dropped == record.DropErased &&
		found.filesInFolders+list.Files()+found.lent.Files()+next.Condemned.Files == 0
	t.work.Marks = found.marks
	if p.expiry != nil {
		t.report.SnapshotsExpired = int64(len(p.expiry.snapshots))
		t.report.TagsReleased = int64(len(p.expiry.tags))
		next.DoomedMs = 0
	} else if o.Dropped == record.DropPurge && !t.note.InFailSafe(o) {
		next.DoomedMs = r.markMs
		t.work.Dooms = true
	}
	if !p.expiry.isEmpty() {
		t.work.Expiry = warehouse.Digest(p.expiry.tags, p.expiry.snapshots)
	}
	if want := r.expected[o.ID]; r.expected != nil &&
		t.work != (work{Expiry: want.Expiry, Dooms: want.Dooms, Marks: want.Marks}) {
		return p.target.skip(errChanged)
	}
	newList := found.newFiles > 0 || list.Files() != t.note.Marked.Files
	if !newList && !found.lentChanged && next == t.note && p.expiry.isEmpty() {
		return t
	}
	// These are not worth a commit by themselves.
	next.MetadataFrom = found.metadataFrom
	next.RemovedFrom = found.removedFrom
	next.GivenUpMs = max(next.GivenUpMs, p.sinceMs)
	var err error
	if newList || r.options.DryRun {
		next.Marked, err = r.storeList(ctx, o, list)
	}
	if err == nil && found.lentChanged {
		next.Lent, err = r.storeList(ctx, o, found.lent)
	}
	if err == nil && !r.options.DryRun {
		opts := warehouse.UpdateOptions{Names: []ident.Name{o.Name()}, Reason: r.options.Reason}
		err = r.commitNote(ctx, opts, t, next, func(tx *warehouse.Tx) error { return r.stagePlan(ctx, tx, p) })
		if err == nil && hasLargeMetadata(o) && !p.expiry.isEmpty() {
			// The new document points into the bytes of the old one. Read again, it takes half the memory.
			r.w.UncacheDocument(o.ID)
		}
	}
	if err != nil {
		// Nothing was done, so nothing is counted.
		return p.target.skip(err)
	}
	if r.options.DryRun {
		t.marked = list
		t.dryExpiry = p.expiry
	}
	t.note = next
	t.changed = true
	return t
}

// storeList only counts the list in a dry run.
func (r *run) storeList(ctx context.Context, o *record.Object, list *filelist.List) (record.FileList, error) {
	if r.options.DryRun {
		return record.FileList{Files: list.Files(), Bytes: list.Bytes()}, nil
	}
	return r.w.StoreList(ctx, o.ID, list)
}

var errChanged = problem.Conflict.Errorf("it changed while it was being vacuumed, and is left for the next run")

// stagePlan stages the plan's expiry, if the object may still give up the same. Writes since the plan do no harm,
// because a marked file is checked again before it is deleted.
func (r *run) stagePlan(ctx context.Context, tx *warehouse.Tx, p plan) error {
	planned := p.target.object
	o := tx.Object(planned.ID)
	if o == nil {
		return errChanged
	}
	sinceMs, err := r.windowStart(o, tx.Policy(o))
	switch {
	case err != nil:
		return err
	case sinceMs < p.sinceMs, o.Dropped != planned.Dropped, o.RevivedMs != planned.RevivedMs,
		o.MovedMs != planned.MovedMs && !o.Live():
		return errChanged
	case p.expiry.isEmpty():
		return nil
	}
	d, err := r.w.Document(ctx, o)
	if err != nil {
		return err
	}
	now, err := planExpiry(ctx, r.w, tx.State(), o, d, p.sinceMs, r.nowMs)
	if err != nil {
		return err
	}
	if !slices.Equal(now.snapshots, p.expiry.snapshots) || !slices.Equal(now.tags, p.expiry.tags) ||
		warehouse.KeepsFiles(o, d.Properties()) {
		return errChanged
	}
	tx.Edit(o).SetOperation(record.OpVacuum)
	makeRoomFor(o)
	return stageExpiry(tx, o, d, now.tags, now.snapshots)
}
