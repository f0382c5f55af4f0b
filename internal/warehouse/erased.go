package warehouse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/erased"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

var _ tablefiles.ErasureSource = authorizedFiles{}

func (f authorizedFiles) Erased(ctx context.Context, tableUUID string) (*erased.Record, error) {
	return f.w.Erased(ctx, tableUUID)
}

// Erased returns all that has been erased from a table as far as this replica has read the log, or nil.
func (w *Warehouse) Erased(ctx context.Context, tableUUID string) (*erased.Record, error) {
	return w.erasedUnder(ctx, w.Cached(), record.ErasedNotesOf(tableUUID))
}

// erasedUnder merges the records whose notes' keys have a prefix.
func (w *Warehouse) erasedUnder(ctx context.Context, catalog *State, prefix string) (*erased.Record, error) {
	var notes []json.RawMessage
	for _, note := range catalog.NotesUnder(prefix) {
		notes = append(notes, note)
	}
	if len(notes) == 0 {
		return nil, nil
	}
	key := prefix + Digest(notes)
	if known, ok := w.erased.Get(key); ok {
		return known, nil
	}
	return shared(ctx, w, key, func(ctx context.Context) (*erased.Record, error) {
		parts := make([]*erased.Record, len(notes))
		if err := parallel.Each(ctx, len(notes), parallel.Width, func(ctx context.Context, i int) (err error) {
			parts[i], err = w.readErased(ctx, notes[i])
			return err
		}); err != nil {
			return nil, err
		}
		all := erased.New(w.Root())
		for _, part := range parts {
			all.Merge(part)
		}
		w.erased.Add(key, all, all.MemoryBytes())
		return all, nil
	})
}

func (w *Warehouse) readErased(ctx context.Context, note json.RawMessage) (*erased.Record, error) {
	var file record.File
	if err := json.Unmarshal(note, &file); err != nil {
		return nil, fmt.Errorf("the catalog's note of an erasure can't be read: %w", err)
	}
	data, err := w.OwnFile(ctx, file)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, problem.ServiceUnavailable.Errorf("%s is missing or damaged, so it can't be told which rows "+
			"were erased", w.Own(file.Location)).
			Hintf("Put that file back from a backup or the bucket's versions.")
	}
	return erased.Decode(w.Root(), data)
}

// StoreErased writes a record for Edit.RecordErasure.
func (w *Warehouse) StoreErased(ctx context.Context, r *erased.Record) (record.File, error) {
	data, err := r.Encode()
	if err != nil {
		return record.File{}, err
	}
	file := record.FileOf(record.ErasedNotes+record.NewID()+".json.gz", data)
	return file, w.PutOwnFile(ctx, file, data)
}

// RecordErasure adds a stored record to the table's. That makes a version, even if the metadata stays as it is.
func (e *Edit) RecordErasure(file record.File) error {
	e.erases = true
	if err := e.tx.SetNote(record.ErasedNotesOf(e.after.UUID)+record.NewID(), file); err != nil {
		return err
	}
	return e.tx.NoteErasure()
}

// NoteErasure makes every commit that is being prepared start again, and ends the reuse of scratch tables.
func (tx *Tx) NoteErasure() error { return tx.SetNote(record.ErasuresNote, rand.Text()) }

// StagingSuffix ends the name of a branch that Spark is given to write. It changes with each erasure from the table,
// and is empty before the first.
func (s *State) StagingSuffix(tableUUID string) string {
	var keys []string
	for key := range s.NotesUnder(record.ErasedNotesOf(tableUUID)) {
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return ""
	}
	return "_" + Digest(keys)
}

// LastErasure differs between two states if an erasure lies between them. It is empty before the first.
func (s *State) LastErasure() string {
	note, _ := s.notes.Get(record.ErasuresNote)
	return string(note)
}
