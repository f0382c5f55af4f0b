package vacuum

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Tables go on committing while vacuum checks them, so no check is ever up to date. Vacuum therefore announces the
// files that it means to delete, and from then on the catalog refuses a commit that names one. What landed before the
// announcement is a fixed set of commits, and one more check covers it.

// Every commit decodes the note on deletions, so it stays short.
const maxEndedDeletions = 8

// announce commits the list of a batch's files that the check has found no use of. It returns the zero value if there
// are none. It replaces each target with one that knows what it would delete.
func (r *run) announce(ctx context.Context, batch []target, c *check) (record.FileList, error) {
	all, hasCopies := filelist.NewWriter(), false
	for i, t := range batch {
		if t.skipped() {
			continue
		}
		var deletes fileSum
		_, err := c.divide(t, func(entry filelist.Entry, fate fate) {
			if fate == unneeded {
				all.Add(entry)
				deletes.add(entry.Location)
				hasCopies = hasCopies || tablefiles.IsCopy(entry.Location)
			}
		})
		batch[i].work.Deletes = deletes
		if err != nil {
			batch[i] = batch[i].skip(err)
		} else if r.expected != nil && r.expected[t.object.ID].Deletes != deletes {
			batch[i] = batch[i].skip(errChanged)
		}
	}
	list := all.Close()
	if r.options.DryRun || list.Files() == 0 {
		return record.FileList{}, nil
	}
	stored, err := r.w.StoreList(ctx, "deletions", list)
	if err != nil {
		return record.FileList{}, err
	}
	return stored, r.write(ctx, warehouse.UpdateOptions{},
		func(tx *warehouse.Tx) error { return Announce(tx, stored, hasCopies) })
}

// Announce stages the announcement of a stored list. hasCopies says that Backfloe itself copied some of its files.
func Announce(tx *warehouse.Tx, list record.FileList, hasCopies bool) error {
	var deletions []record.Deletion
	if err := tx.Note(record.DeletionsNote, &deletions); err != nil {
		return err
	}
	if hasCopies {
		// A recovery then gives its copies other names, and is not refused.
		if err := tx.SetNote(record.CondemnedCopiesNote, rand.Text()); err != nil {
			return err
		}
	}
	return tx.SetNote(record.DeletionsNote, append(deletions, record.Deletion{List: list, StartedMs: tx.NowMs()}))
}

// EndAnnouncement stages the end of an announcement that was not a vacuum's. The next vacuum discards its list.
func EndAnnouncement(tx *warehouse.Tx, list record.FileList) error {
	var deletions []record.Deletion
	if err := tx.Note(record.DeletionsNote, &deletions); err != nil {
		return err
	}
	at := slices.IndexFunc(deletions, func(d record.Deletion) bool { return d.List == list && d.Open() })
	if at < 0 {
		return nil
	}
	deletions[at].EndedMs = tx.NowMs()
	return tx.SetNote(record.DeletionsNote, deletions)
}

// requireOpen makes a commit depend on an announcement being in force.
func requireOpen(tx *warehouse.Tx, announced record.FileList) error {
	var deletions []record.Deletion
	if err := tx.Note(record.DeletionsNote, &deletions); err != nil {
		return err
	}
	if !slices.ContainsFunc(deletions, func(d record.Deletion) bool { return d.List == announced && d.Open() }) {
		return problem.Conflict.Errorf("another vacuum has taken over from this one")
	}
	return nil
}

// endDeletions ends the run's own announcement for a batch, if it gives one, and those that dead runs have left.
// None ends while a file of it may be condemned and not yet deleted. A failure only leaves commits slower.
func (r *run) endDeletions(ctx context.Context, own record.FileList, batch []target) {
	var discarded []record.FileList
	err := action.Write(ctx, r.w, warehouse.UpdateOptions{}, func(tx *warehouse.Tx) error {
		discarded = nil
		var before, after []record.Deletion
		if err := tx.Note(record.DeletionsNote, &before); err != nil {
			return err
		}
		// Reading this note makes the commit depend on nothing more being condemned.
		if err := tx.Note(record.CondemnedNote, new(string)); err != nil {
			return err
		}
		ended := 0
		for _, d := range slices.Backward(before) {
			if d.Open() && mayEnd(tx, d, own, batch) {
				d.EndedMs = tx.NowMs()
			}
			if !d.Open() {
				ended++
			}
			if !d.Open() && (d.Forgotten(tx.NowMs()) || ended > maxEndedDeletions) {
				discarded = append(discarded, d.List)
			} else {
				after = slices.Insert(after, 0, d)
			}
		}
		if slices.Equal(before, after) {
			return nil
		}
		return tx.SetNote(record.DeletionsNote, after)
	})
	if err != nil {
		r.w.Logger().Warn("vacuum could not record that it has finished deleting", "error", err)
		return
	}
	for _, list := range discarded {
		r.w.DiscardList(ctx, list)
	}
}

func mayEnd(tx *warehouse.Tx, d record.Deletion, own record.FileList, batch []target) bool {
	deleting := func(o *record.Object) bool {
		note, err := tx.State().VacuumStatus(o.ID)
		return err != nil || note.Condemned.Files > 0
	}
	if d.List == own {
		return !slices.ContainsFunc(batch, func(t target) bool { return deleting(t.object) })
	}
	return tx.NowMs()-d.StartedMs >= takeOverAfter.Milliseconds() &&
		!slices.ContainsFunc(slices.Collect(tx.State().Objects()), deleting)
}
