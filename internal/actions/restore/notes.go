package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// restoredNote is the key of the note that says where a restored warehouse came from.
const restoredNote = "restored"

// restored says where a warehouse came from. Position is that of the restore's last entry.
type restored struct {
	origin
	Position int64 `json:"position"`
}

// commitNotes makes the restore's last commit.
func (j *job) commitNotes(ctx context.Context, w *warehouse.Warehouse) error {
	notes, err := j.vacuumNotes()
	if err != nil {
		return err
	}
	// The original's backups follow another log.
	for _, prefix := range []string{record.BackupNotes, warehouse.AccessNotes} {
		for key := range w.Cached().NotesUnder(prefix) {
			notes[prefix+key] = nil
		}
	}
	// Access is the newest cut's, so that no revoked secret or grant returns.
	for key, value := range j.newest.Cached().NotesUnder(warehouse.AccessNotes) {
		notes[warehouse.AccessNotes+key] = value
	}
	notes[restoredNote] = restored{j.origin(), w.Log().Cached().Position + 1}
	options := warehouse.UpdateOptions{Reason: fmt.Sprintf("restore of cut %d", j.cut.Number)}
	return action.Write(ctx, w, options, func(tx *warehouse.Tx) error {
		err := tx.SetHome()
		for key, value := range notes {
			err = errors.Join(err, tx.SetNote(key, value))
		}
		return err
	})
}

// vacuumNotes forgets vacuum's lists and its run in progress. The lists name files in the original, and those were
// restored only if some table needs them.
func (j *job) vacuumNotes() (map[string]any, error) {
	notes := map[string]any{record.DeletionsNote: nil, record.VacuumScheduleNote: nil}
	for id := range j.catalog.NotesUnder(record.VacuumNote("")) {
		before, err := j.catalog.VacuumStatus(id)
		if err != nil {
			return nil, err
		}
		after := before
		after.Marked, after.Condemned, after.Lent = record.FileList{}, record.FileList{}, record.FileList{}
		if after != before {
			notes[record.VacuumNote(id)] = after
		}
	}
	return notes, nil
}
