package backups

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/actions/erase"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/iceberg/erased"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Known returns this process's own backup, and every other that has left word in the warehouse.
func (s *Service) Known(ctx context.Context) (known []erase.Backup, _ error) {
	noted, err := s.noted(auth.Trusted(ctx))
	if err != nil {
		return nil, err
	}
	keepMs := s.target.Keep.Milliseconds()
	for _, status := range noted {
		if status.Location == s.target.Root {
			keepMs = cmp.Or(keepMs, status.KeepMs)
		} else {
			known = append(known, erase.Backup{Location: status.Location, Keep: longestStay(status.KeepMs)})
		}
	}
	if s.target.Root == "" {
		return known, nil
	}
	own := erase.Backup{Location: s.target.Root, Keep: longestStay(keepMs)}
	switch b, err := s.open(ctx); {
	case err != nil:
		// A backup that is down must not hold up the erasure of the rows from the tables.
		s.w.Logger().WarnContext(ctx, "the backup can't be reached", "error", err)
	case b == nil:
		return known, nil
	default:
		own.Files = b.Copies()
		own.CatchUp = func(ctx context.Context) error {
			_, err := s.run(auth.Trusted(ctx), false)
			return err
		}
	}
	return append(known, own), nil
}

// givenUpBy returns the test for a table's files that an erasure has had deleted.
func givenUpBy(ctx context.Context, w *warehouse.Warehouse, o *record.Object) (func(string) bool, error) {
	gone, err := w.Erased(ctx, o.UUID)
	return gone.GivenUp, err
}

// erasureNotes returns the notes of a commit that name a record of erased rows.
func erasureNotes(commit *record.Commit) (notes []json.RawMessage) {
	for key, note := range commit.Notes {
		if strings.HasPrefix(key, record.ErasedNotes) && string(note) != "null" {
			notes = append(notes, note)
		}
	}
	return notes
}

// dropErased deletes every version of the copies that erasures have given up, unless a cut needs them for
// another table. It follows the cut that has those erasures, so there is always a cut that is whole.
func (r *run) dropErased(ctx context.Context) error {
	latest := r.head.State.LastErasure()
	if latest == r.last.Erasures {
		return nil
	}
	doomed, err := r.givenUpCopies(ctx)
	if err != nil {
		return err
	}
	if doomed, err = r.withoutNeeded(ctx, doomed); err != nil {
		return err
	}
	var plain []string
	var versions []objstore.Version
	for _, v := range doomed {
		if v.ID == "" {
			plain = append(plain, v.Location)
		} else {
			versions = append(versions, v)
		}
	}
	if err := errors.Join(
		r.backup.Store.Delete(ctx, plain...),
		r.backup.Store.DeleteVersions(ctx, versions...),
	); err != nil {
		return err
	}
	r.result.FilesDeleted += int64(len(doomed))
	return r.amend(ctx, func(cut *backup.Cut) { cut.Erasures = latest })
}

// withoutNeeded takes out the copies that any cut needs. Damage to an earlier cut must not hold up an erasure.
func (r *run) withoutNeeded(ctx context.Context, copies []objstore.Version) ([]objstore.Version, error) {
	if len(copies) == 0 {
		return nil, nil
	}
	needed, err := r.neededBy(ctx, []*backup.Cut{r.last})
	if err != nil {
		return nil, err
	}
	isNeeded := func(v objstore.Version) bool { return needed.has(v.Location) }
	if copies = slices.DeleteFunc(copies, isNeeded); len(copies) == 0 {
		return nil, nil
	}
	cuts, err := r.backup.Cuts(ctx)
	if err != nil {
		return nil, err
	}
	needed.despiteDamage = true
	if err := needed.find(ctx, cuts); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(copies, isNeeded), nil
}

// GivenUp returns the test for the files of a cut that erasures have deleted, though Object Lock may have kept their
// copies. One table's record also names the files that were spared for another, and those fail the test.
// newest is the warehouse at the newest cut.
func GivenUp(
	ctx context.Context, b *backup.Backup, cut *backup.Cut, newest *warehouse.Warehouse,
) (func(location string) bool, error) {
	all, err := allErased(ctx, newest)
	if err != nil || all.Empty() {
		return all.GivenUp, err
	}
	needed := &needs{backup: b, newest: newest, despiteDamage: true}
	return func(location string) bool {
		copied, err := b.CopyOf(location)
		return all.GivenUp(location) && (err != nil || !needed.has(copied))
	}, needed.find(ctx, []*backup.Cut{cut})
}

// allErased merges the records of all tables.
func allErased(ctx context.Context, w *warehouse.Warehouse) (*erased.Record, error) {
	all := erased.New(w.Root())
	merged := map[string]bool{}
	for key := range w.Cached().NotesUnder(record.ErasedNotes) {
		if uuid, _, _ := strings.Cut(key, "/"); !merged[uuid] {
			merged[uuid] = true
			gone, err := w.Erased(ctx, uuid)
			if err != nil {
				return nil, err
			}
			all.Merge(gone)
		}
	}
	return all, nil
}

// givenUpCopies lists the whole backup, since a record of erased rows has only digests of locations.
func (r *run) givenUpCopies(ctx context.Context) (found []objstore.Version, _ error) {
	newest, err := r.backup.OpenCut(ctx, r.last)
	if err != nil {
		return nil, err
	}
	all, err := allErased(ctx, newest)
	if err != nil {
		return nil, err
	}
	for v, err := range everyVersion(ctx, r.backup.Store, r.backup.Root) {
		if err != nil {
			return nil, err
		}
		if original, isCopy := r.backup.OriginalOf(v.Location); isCopy && all.GivenUp(original) {
			found = append(found, v)
		}
	}
	return found, nil
}

// everyVersion gives the objects of a store that keeps no versions as versions with no id.
func everyVersion(ctx context.Context, store objstore.Store, folder string) iter.Seq2[objstore.Version, error] {
	return func(yield func(objstore.Version, error) bool) {
		versioned := true
		for v, err := range store.ListVersions(ctx, folder+"/") {
			versioned = !errors.Is(err, objstore.ErrNoVersions)
			if versioned && !yield(v, err) {
				return
			}
		}
		if versioned {
			return
		}
		for info, err := range store.List(ctx, folder, "") {
			if !yield(objstore.Version{Info: info, Latest: true}, err) {
				return
			}
		}
	}
}
