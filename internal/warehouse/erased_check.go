package warehouse

import (
	"context"
	"strings"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/erased"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// An engine reads files itself, and knows nothing of erasures. So no commit may lead it to a file with erased rows.
// That is checked here and nowhere else, for engines' commits and for Backfloe's own.

// checkNothingErased reads nothing unless rows were erased from the table, or the edit registers a new one.
func (e *Edit) checkNothingErased(ctx context.Context) error {
	revives := e.Before != nil && !e.Before.Live() && e.after.Live()
	if e.after.Kind != record.KindTable || e.Next.IsZero() && !revives {
		return nil
	}
	// As a condition, this also stops a recovery that copied rows just before they were erased.
	if e.tx.rawNote(record.ErasuresNote) == nil {
		return nil
	}
	gone, err := e.erasedRecord(ctx)
	if err != nil || gone.Empty() {
		return err
	}
	if err := e.checkNotStagedEarlier(); err != nil {
		return err
	}
	next := e.Next
	if next.IsZero() {
		if next, err = e.tx.w.Document(ctx, e.Before); err != nil {
			return err
		}
	}
	read := filelist.Set{}
	for _, snapshot := range e.snapshotsShown(next.Table, gone, revives) {
		if gone.HasSnapshot(snapshot) {
			return e.errShowsErased(snapshot)
		}
		if err := e.checkFilesNotErased(ctx, next.Table, snapshot, gone, read); err != nil {
			return err
		}
	}
	return nil
}

// checkNotStagedEarlier refuses the result of a hand-over to Spark that began before an erasure. Its files are new, so
// no record names them, and they may have rows that Spark read from an earlier state.
func (e *Edit) checkNotStagedEarlier() error {
	if !e.tx.byClient {
		return nil
	}
	for _, update := range e.Updates {
		staging := update.Action == metadata.ActionSetRef && strings.HasPrefix(update.RefName, metadata.StagingPrefix)
		if staging && !strings.HasSuffix(update.RefName, e.tx.base.StagingSuffix(e.after.UUID)) {
			return problem.BadRequest.Errorf("the SQL for the branch %.100q was made before rows were erased from %s, "+
				"and could bring them back", update.RefName, e.after.Name()).
				Hintf("Nothing was changed. Send the revert or rollback again, without staged.")
		}
	}
	return nil
}

// erasedRecord is the table's own. A new table has none, and answers to those of the tables that its files come from.
func (e *Edit) erasedRecord(ctx context.Context) (*erased.Record, error) {
	w, catalog := e.tx.w, e.tx.base
	if e.Before != nil {
		return w.erasedUnder(ctx, catalog, record.ErasedNotesOf(e.after.UUID))
	}
	if e.Registers {
		return w.erasedUnder(ctx, catalog, record.ErasedNotes)
	}
	// The first source is the table that was cloned.
	if len(e.after.Sources) > 0 {
		if source := catalog.Object(e.after.Sources[0]); source != nil {
			return w.erasedUnder(ctx, catalog, record.ErasedNotesOf(source.UUID))
		}
	}
	return nil, nil
}

// snapshotsShown returns those that the edit adds, or points a branch or a tag at. A snapshot that was there when its
// rows were erased may stay, under the tags that it had.
func (e *Edit) snapshotsShown(next *metadata.Table, gone *erased.Record, revives bool) (shown []*metadata.Snapshot) {
	base := e.Base.Table
	tagged := map[int64]bool{}
	if base != nil {
		shown = record.AddedSnapshots(e.Updates)
		for _, ref := range base.Refs() {
			tagged[ref.SnapshotID] = true
		}
	} else if !e.Next.IsZero() {
		for snapshot := range next.Snapshots() {
			if e.Before == nil || !gone.HasSnapshot(snapshot) {
				shown = append(shown, snapshot)
			}
		}
	}
	for name, ref := range next.Refs() {
		moved := base != nil && base.Refs()[name].SnapshotID != ref.SnapshotID
		becameBranch := base == nil || !base.Refs()[name].IsBranch()
		if ref.IsBranch() && (moved || becameBranch || revives) || moved && !tagged[ref.SnapshotID] {
			shown = append(shown, next.Snapshot(ref.SnapshotID))
		}
	}
	return shown
}

// checkFilesNotErased reads the snapshot's manifests, but for those that are in read or in a branch's head.
func (e *Edit) checkFilesNotErased(
	ctx context.Context, table *metadata.Table, snapshot *metadata.Snapshot, gone *erased.Record, read filelist.Set,
) error {
	if snapshot.ManifestList != "" && !read.Add(snapshot.ManifestList) {
		return nil
	}
	store := e.tx.w.files
	if parent := e.parentIfHead(snapshot); parent != nil && !gone.HasSnapshot(parent) {
		// If the parent can't be read, the walk only reads more.
		inherited, _ := manifest.List(ctx, store, parent)
		for _, m := range inherited {
			read.Add(m.FilePath())
		}
	}
	skip := func(location string) bool { return !read.Add(location) }
	for file, err := range tablefiles.Walk(ctx, store, table, snapshot, skip) {
		switch {
		case gone.Has(file.Location):
			return e.errShowsErased(snapshot)
		// A recovery looks after its own files, and in a dry run has not put the lost ones back.
		case err == nil, IsLoss(err) && (!e.tx.byClient || e.Registers):
		case IsLoss(err):
			return problem.BadRequest.Errorf("rows were erased from %s, and it can't be told whether snapshot %d "+
				"has them: %v", e.after.Name(), snapshot.ID, err).Hintf("Nothing was changed. Write the commit again.")
		default:
			return problem.Unavailable(err)
		}
	}
	return nil
}

// parentIfHead returns a snapshot's parent if a branch stood there before the edit. Every such head has been checked.
func (e *Edit) parentIfHead(snapshot *metadata.Snapshot) *metadata.Snapshot {
	if e.Base.Table == nil || snapshot.ParentID == nil {
		return nil
	}
	for _, ref := range e.Base.Table.Refs() {
		if ref.IsBranch() && ref.SnapshotID == *snapshot.ParentID {
			return e.Base.Table.Snapshot(ref.SnapshotID)
		}
	}
	return nil
}

func (e *Edit) errShowsErased(snapshot *metadata.Snapshot) error {
	return problem.BadRequest.Errorf("the files of snapshot %d of %s hold rows that were erased, and an engine would "+
		"show them", snapshot.ID, e.after.Name()).
		Hintf("Nothing was changed. To go back to that state, use Backfloe's rollback or clone, which leave those " +
			"rows out. A write that began before the erasure must start again.")
}
