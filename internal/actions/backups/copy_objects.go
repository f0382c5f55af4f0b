package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// The stages of progress whose work a repeat finds again.
const (
	CopyingTables = "backing up tables"
	CopyingLog    = "backing up the log"
)

const (
	objectsAtOnce   = 32
	snapshotsAtOnce = 8
)

// errTableChanged means that a table got a newer commit during the run, and lost files that were not copied yet.
var errTableChanged = errors.New("a table's files were deleted before they could be copied")

// These bound the memory of the documents and of the manifests that are in work.
var documentMemory, manifestMemory = parallel.NewPool(48<<20, 48), parallel.NewPool(48<<20, 48)

// eachObject works on objects in parallel, within the memory for their documents.
func eachObject(ctx context.Context, objects []*record.Object, work func(context.Context, *record.Object) error) error {
	return parallel.Each(ctx, len(objects), objectsAtOnce, func(ctx context.Context, i int) error {
		return documentMemory.With(ctx, objects[i].File.Bytes, func() error { return work(ctx, objects[i]) })
	})
}

// objectCopy is how the copying of one version of a table or view went.
type objectCopy struct {
	object *record.Object

	mu   sync.Mutex
	lost []backup.Lost
	// broken is why its present state is not whole, or nil.
	broken error
}

func (c *objectCopy) lose(snapshot *metadata.Snapshot, present bool, loss error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lost := backup.Lost{ID: c.object.ID, Table: c.object.Name().String(), Reason: loss.Error()}
	if snapshot != nil {
		lost.SnapshotID = strconv.FormatInt(snapshot.ID, 10)
	}
	if present {
		c.broken = cmp.Or(c.broken, loss)
	} else {
		c.lost = append(c.lost, lost)
	}
}

// copyObjects copies the files of every table and view that has changed. It returns the older states that are lost.
func (r *run) copyObjects(ctx context.Context) (lost []backup.Lost, _ error) {
	changed := r.changed()
	r.result.Tables = len(changed)
	copies := make([]*objectCopy, len(changed))
	advance := progress.Start(ctx, CopyingTables, int64(len(changed)))
	advance(0)
	if err := parallel.Each(ctx, len(changed), objectsAtOnce, func(ctx context.Context, i int) error {
		o := changed[i]
		copies[i] = r.copied[o.ID]
		if copies[i] == nil || copies[i].object.Version != o.Version {
			copies[i] = &objectCopy{object: o}
			err := documentMemory.With(ctx, o.File.Bytes, func() error { return r.copyObject(ctx, copies[i]) })
			if err != nil {
				return err
			}
		}
		advance(1)
		return nil
	}); err != nil {
		return nil, err
	}
	var broken []*objectCopy
	for _, c := range copies {
		r.copied[c.object.ID] = c
		slices.SortFunc(c.lost, func(a, b backup.Lost) int { return strings.Compare(a.SnapshotID, b.SnapshotID) })
		lost = append(lost, c.lost...)
		if c.broken != nil {
			broken = append(broken, c)
		}
	}
	if len(broken) > 0 {
		return nil, r.explainBroken(ctx, broken)
	}
	return lost, nil
}

func (r *run) explainBroken(ctx context.Context, broken []*objectCopy) error {
	const named = 5
	now, err := r.w.Read(ctx)
	if err != nil {
		return err
	}
	var reasons []string
	hint := "Put the files back with `catalog heal`, roll the table back, or drop it."
	for _, c := range broken {
		if o := now.Object(c.object.ID); o == nil || o.Version != c.object.Version {
			return fmt.Errorf("%w: %s: %w", errTableChanged, c.object.Name(), c.broken)
		}
		if errors.Is(c.broken, objstore.ErrOutsideRoots) {
			hint = "Give the backup the same --allowed-root as the servers."
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", c.object.Name(), c.broken))
	}
	if more := len(reasons) - named; more > 0 {
		reasons = append(reasons[:named], fmt.Sprintf("and %d more tables", more))
	}
	return problem.NotRestorable.Errorf("no cut was made, because it would lack files that a table has now. %s",
		strings.Join(reasons, "; ")).Hintf("%s The earlier cuts are whole, and what was copied is kept.", hint)
}

func (r *run) copyObject(ctx context.Context, c *objectCopy) error {
	o := c.object
	before, err := r.w.VersionAsOf(ctx, o, r.reliedOn().EntryMs)
	if err != nil {
		return err
	}
	if err := r.copyHistory(ctx, o, before); err != nil {
		return err
	}
	d, err := r.w.ReadDocument(ctx, o)
	if isLoss(err) {
		c.lose(nil, o.Live(), err)
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.copyDocument(ctx, o.File, d); err != nil || d.Table == nil {
		return err
	}
	if tablefiles.Encrypted(d.Table) {
		return r.copyFolders(ctx, o)
	}
	t, err := r.newTableCopy(ctx, o, d.Table, before)
	if err != nil {
		return err
	}
	wanted, err := span{r.w, r.head.State, r.reliedOn(), r.readAt, r.w.FailSafe()}.snapshots(ctx, o, d)
	if err != nil {
		return err
	}
	wanted = slices.DeleteFunc(
		wanted,
		func(s *metadata.Snapshot) bool { return t.settled(s, isPresent(o, d.Table, s)) },
	)
	if err := parallel.Each(ctx, len(wanted), snapshotsAtOnce, func(ctx context.Context, i int) error {
		err := t.copySnapshot(ctx, wanted[i])
		if isLoss(err) {
			c.lose(wanted[i], isPresent(o, d.Table, wanted[i]), err)
			return nil
		}
		return err
	}); err != nil {
		return err
	}
	return t.copyStatistics(ctx, func(loss error) { c.lose(nil, false, loss) })
}

// copyHistory copies the pages that were filled after a version. The log could make them again, but only with one
// read after another.
func (r *run) copyHistory(ctx context.Context, o *record.Object, after int64) error {
	first := max(after, 0) / record.PageSize
	return parallel.Each(
		ctx,
		int(o.Version/record.PageSize-first),
		snapshotsAtOnce,
		func(ctx context.Context, i int) error {
			location := r.w.PageLocation(o.ID, first+int64(i))
			info, err := r.w.OwnStore().Stat(ctx, location)
			if err == nil {
				err = r.copyIfAbsent(ctx, r.w.OwnStore(), location, info.Size)
			}
			if isLoss(err) {
				return nil
			}
			return err
		},
	)
}

// copyDocument leaves a copy with other content alone: a location can be registered again, and an earlier cut needs
// the first. The log has all of a registered document.
func (r *run) copyDocument(ctx context.Context, file record.File, d record.Document) error {
	stored, err := r.backup.Copies().Get(ctx, file.Location, max(file.Bytes, r.w.MaxMetadataBytes()))
	switch {
	case errors.Is(err, objstore.ErrNotFound):
	case err != nil:
		return backup.Unreachable(r.backup.Root, err)
	case record.FileOf(file.Location, stored) == file:
		return nil
	case !r.full:
		return nil
	}
	return r.putTableFile(ctx, file.Location, d.JSON())
}

// copyFolders is for a table whose manifests Backfloe can't read.
func (r *run) copyFolders(ctx context.Context, o *record.Object) error {
	for _, folder := range o.Folders() {
		files := r.w.Files().List(ctx, folder, "")
		if err := inBatches(ctx, files, func(ctx context.Context, file objstore.Info) error {
			err := r.copyIfAbsent(ctx, r.w.Files(), file.Location, file.Size)
			if !errors.Is(err, objstore.ErrNotFound) {
				return err
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
