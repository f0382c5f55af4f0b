package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// checkNotBeingDeleted refuses a change that makes a table need a file which vacuum has announced that it deletes.
// It reads nothing unless a deletion is open, or ended after a client wrote one of the new snapshots.
func (e *Edit) checkNotBeingDeleted(ctx context.Context) error {
	if e.Next.Table == nil {
		return nil
	}
	var deletions []record.Deletion
	if err := e.tx.Note(record.DeletionsNote, &deletions); err != nil || len(deletions) == 0 {
		return err
	}
	added := record.AddedSnapshots(e.Updates)
	if e.Base.Table == nil {
		added = slices.Collect(e.Next.Table.Snapshots())
	}
	// A merged snapshot has the time of its merge, and its files are older.
	written := added
	if e.mergedFrom != nil {
		written = []*metadata.Snapshot{e.mergedFrom}
	}
	var open, ended []filelist.Sorted
	for _, deletion := range deletions {
		writtenBefore := func(s *metadata.Snapshot) bool { return s.TimestampMs <= deletion.EndedMs }
		// A recovery checks its own files, so only a deletion that is still open can surprise it.
		overtaken := e.tx.byClient && !deletion.Forgotten(e.tx.nowMs) && slices.ContainsFunc(written, writtenBefore)
		if !deletion.Open() && !overtaken {
			continue
		}
		files, err := e.tx.w.deletionFiles(ctx, deletion.List)
		if err != nil {
			return problem.Unavailable(fmt.Errorf("checking what vacuum is deleting: %w", err))
		}
		if deletion.Open() {
			open = append(open, files)
		} else {
			ended = append(ended, files)
		}
	}
	if len(open)+len(ended) == 0 {
		return nil
	}
	mustRead := len(open) > 0 && !record.OwnFilesOnly(e.Next.Properties())
	return e.eachNewFile(ctx, added, mustRead, func(location string) error {
		has := func(files filelist.Sorted) bool { return files.Has(location) }
		if slices.ContainsFunc(open, has) {
			return e.needsDeleted(location)
		}
		if !slices.ContainsFunc(ended, has) {
			return nil
		}
		// Vacuum may have spared it after all, or someone may have put it back.
		switch _, err := e.tx.w.files.Stat(ctx, location); {
		case errors.Is(err, objstore.ErrNotFound), errors.Is(err, objstore.ErrRejected):
			return e.needsDeleted(location)
		case err != nil:
			return problem.Unavailable(err)
		}
		return nil
	})
}

func (e *Edit) needsDeleted(location string) error {
	kind := problem.BadRequest
	if e.adopted {
		kind = problem.NotRestorable
	}
	return kind.Errorf("%s would need the file %s, which vacuum has deleted or is deleting", e.after.Name(), location).
		Hintf("Nothing was changed. Write the rows to a new file, and commit that.")
}

// eachNewFile visits the files that the edit may add to a table. With mustRead, an unreadable manifest is an error.
func (e *Edit) eachNewFile(
	ctx context.Context, added []*metadata.Snapshot, mustRead bool, visit func(location string) error,
) error {
	for _, location := range e.Next.Table.StatisticsFiles() {
		if err := visit(location); err != nil {
			return err
		}
	}
	store, known := e.tx.w.files, filelist.Set{}
	for _, snapshot := range added {
		if e.Base.Table != nil && snapshot.ParentID != nil {
			if parent := e.Base.Table.Snapshot(*snapshot.ParentID); parent != nil {
				// If the parent can't be read, the walk only reads more.
				inherited, _ := manifest.List(ctx, store, parent)
				for _, m := range inherited {
					known.Add(m.FilePath())
				}
			}
		}
		skip := func(location string) bool { return !known.Add(location) }
		for file, err := range tablefiles.Walk(ctx, store, e.Next.Table, snapshot, skip) {
			if err != nil && (mustRead || !IsLoss(err)) {
				return problem.ServiceUnavailable.Errorf("vacuum is deleting files, and it can't be told whether %s "+
					"would need one: %v", e.after.Name(), err).
					Hintf("Nothing was changed. Try again once vacuum has finished.")
			}
			if err := visit(file.Location); err != nil {
				return err
			}
		}
	}
	return nil
}

// deletionFiles returns nothing for a lost list. Refusing every commit would not bring it back.
func (w *Warehouse) deletionFiles(ctx context.Context, stored record.FileList) (filelist.Sorted, error) {
	if files, ok := w.deletions.Get(stored.File); ok {
		return files, nil
	}
	return shared(ctx, w, stored.File.Location, func(ctx context.Context) (filelist.Sorted, error) {
		list, err := w.LoadList(ctx, stored)
		if errors.Is(err, ErrListLost) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		files, err := list.Sorted()
		if err == nil {
			w.deletions.Add(stored.File, files, files.MemoryBytes())
		}
		return files, err
	})
}

// IsLoss tells a file that is certainly gone, corrupt or out of bounds from a store that did not answer.
func IsLoss(err error) bool {
	_, missing := errors.AsType[*tablefiles.MissingError](err)
	return missing || problem.IsRefusal(err)
}

// VacuumStatus is what vacuum has noted of an object.
func (s *State) VacuumStatus(id string) (status record.VacuumStatus, err error) {
	err = s.Note(record.VacuumNote(id), &status)
	return status, err
}
