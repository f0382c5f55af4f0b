package warehouse

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// StoreList writes a list for an object. An empty one needs no file.
func (w *Warehouse) StoreList(ctx context.Context, id string, list *filelist.List) (record.FileList, error) {
	if list.Files() == 0 {
		return record.FileList{}, nil
	}
	file := record.FileOf(fmt.Sprintf("vacuum/%s/%s.list.gz", id, record.NewID()), list.Data())
	return record.FileList{File: file, Files: list.Files(), Bytes: list.Bytes()}, w.PutOwnFile(ctx, file, list.Data())
}

// ErrListLost means that a stored list is missing or damaged.
var ErrListLost = errors.New("a list of vacuum's is missing or damaged")

// LoadList reads a list that StoreList wrote.
func (w *Warehouse) LoadList(ctx context.Context, stored record.FileList) (*filelist.List, error) {
	if stored.Files == 0 {
		return filelist.NewWriter().Close(), nil
	}
	data, err := w.OwnFile(ctx, stored.File)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, fmt.Errorf("%w: %s", ErrListLost, w.Own(stored.File.Location))
	}
	return filelist.Open(data, stored.Files, stored.Bytes), nil
}

// DiscardList deletes a stored list that no note refers to any more.
func (w *Warehouse) DiscardList(ctx context.Context, stored record.FileList) {
	if stored.Files == 0 {
		return
	}
	if err := w.cfg.Store.Delete(ctx, w.Own(stored.File.Location)); err != nil {
		w.cfg.Logger.Warn("could not delete an old list of vacuum's", "error", err)
	}
}

// RevivedAt is the position of the newest commit that registered something or brought it back.
// Only those can make a file needed again that nothing in the catalog reached.
func (s *State) RevivedAt() int64 { return s.revivedAt }

// RevivedAt is State.RevivedAt, as a condition.
func (tx *Tx) RevivedAt() int64 { return dependOn(tx, (*State).RevivedAt, equal) }

// RepairedMs is when a repair last started every fail-safe again, or 0.
func (s *State) RepairedMs() (latest int64) {
	for digits := range s.NotesUnder(record.RepairedNotes) {
		if ms, err := strconv.ParseInt(digits, 10, 64); err == nil {
			latest = max(latest, ms)
		}
	}
	return latest
}

// checkNotVacuumed refuses to adopt a document that needs a file which vacuum has deleted or condemned.
func (tx *Tx) checkNotVacuumed(ctx context.Context, d record.Document, location string) error {
	var latest string
	if err := tx.Note(record.CondemnedNote, &latest); err != nil || latest == "" {
		return err
	}
	folders := d.Folders()
	condemned := filelist.Set{}
	touched, err := tx.mayBeForgotten(ctx, d)
	if err != nil {
		return err
	}
	for o := range tx.base.Objects() {
		var vacuumed record.VacuumStatus
		if err := tx.base.Note(record.VacuumNote(o.ID), &vacuumed); err != nil {
			return err
		}
		// A table that was here before may have shared another's files, which went once it no longer needed them.
		touched = touched || strings.EqualFold(o.UUID, d.UUID()) ||
			vacuumed.HasCondemned && objstore.Overlap(o.Folders(), folders)
		list, err := tx.w.LoadList(ctx, vacuumed.Condemned)
		// A list is discarded once its files are deleted, and no run can delete from a lost one.
		if errors.Is(err, ErrListLost) {
			touched = true
			continue
		}
		if err == nil {
			err = condemned.AddAll(list)
		}
		if err != nil {
			return problem.Unavailable(fmt.Errorf("checking what vacuum is deleting: %w", err))
		}
	}
	if !touched && len(condemned) == 0 {
		return nil
	}
	gone := func(file string) error {
		return problem.NotRestorable.Errorf(
			"%s can't be registered: vacuum has deleted, or is deleting, the file %s that it needs", location, file).
			Hintf("Register the table's newest metadata file, and use rollback to go back from there.")
	}
	if condemned.Has(location) {
		return gone(location)
	}
	if d.Table == nil {
		return nil
	}
	file, err := tx.w.firstLost(ctx, d.Table, condemned)
	if file != "" {
		return gone(file)
	}
	return err
}

// firstLost returns a file of any of a table's snapshots that is condemned or not in the store, or "".
func (w *Warehouse) firstLost(ctx context.Context, table *metadata.Table, condemned filelist.Set) (string, error) {
	seen := filelist.Set{}
	needed := table.StatisticsFiles()
	for snapshot := range table.Snapshots() {
		for file, err := range tablefiles.Walk(ctx, w.files, table, snapshot, seen.Has) {
			if _, missing := errors.AsType[*tablefiles.MissingError](err); missing {
				return file.Location, nil
			} else if err != nil {
				return "", problem.Unavailable(err)
			}
			if seen.Add(file.Location) {
				needed = append(needed, file.Location)
			}
		}
	}
	for lost, err := range parallel.Ordered(ctx, int64(len(needed)), parallel.Width,
		func(ctx context.Context, i int64) (string, error) {
			if condemned.Has(needed[i]) {
				return needed[i], nil
			}
			switch _, err := w.files.Stat(ctx, needed[i]); {
			case errors.Is(err, objstore.ErrNotFound):
				return needed[i], nil
			case err != nil:
				return "", problem.Unavailable(err)
			}
			return "", nil
		}) {
		if lost != "" || err != nil {
			return lost, err
		}
	}
	return "", nil
}

// RemovedSnapshots returns, by id, the last version from oldest on that removed each snapshot.
// It leaves out what vacuum expired, and what the log has lost.
func (w *Warehouse) RemovedSnapshots(ctx context.Context, o *record.Object, oldest int64) (map[int64]int64, error) {
	type removal struct {
		change    record.ChangeRef
		snapshots []int64
	}
	var removals []removal
	for version, err := range w.Versions(ctx, o, o.Version, oldest) {
		if err != nil {
			return nil, err
		}
		if version.Summary.Parameters["snapshots_expired"] != "" && version.Summary.Operation != record.OpVacuum {
			removals = append(removals, removal{change: version.Ref()})
		}
	}
	ctx = commitlog.ForReading(ctx, len(removals))
	err := parallel.Each(ctx, len(removals), parallel.Width, func(ctx context.Context, i int) error {
		stored, err := w.payloadAt(ctx, o.ID, removals[i].change)
		if IsLoss(err) {
			return nil
		} else if err != nil {
			return err
		}
		for _, update := range stored.Updates {
			removals[i].snapshots = append(removals[i].snapshots, update.SnapshotIDs...)
		}
		return nil
	})
	removedAt := map[int64]int64{}
	for _, r := range removals {
		for _, id := range r.snapshots {
			removedAt[id] = max(removedAt[id], r.change.Version)
		}
	}
	return removedAt, err
}

// UncacheDocument makes the next reader of an object's metadata read its file.
func (w *Warehouse) UncacheDocument(id string) {
	if o := w.Cached().Object(id); o != nil {
		w.documents.Remove(o.File)
	}
}

// ListRoot lists all that is below the warehouse's root, the catalog's own folder too.
func (w *Warehouse) ListRoot(ctx context.Context) iter.Seq2[objstore.Info, error] {
	return w.cfg.Store.List(ctx, w.cfg.Root, "")
}
