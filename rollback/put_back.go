package rollback

import (
	"context"
	"errors"
	"time"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/iceberg/finder"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	// defaultQuiet is how long nothing must have been deleted under a table for deletes to count as stopped.
	defaultQuiet = 5 * time.Second
	// These are in such periods. An engine takes a while after its drop to start deleting. A live table may never be
	// quiet for long, and its readers are waiting.
	quietAfterDrop     = 2
	patienceForLive    = 12
	patienceForDropped = 120

	checksAfterCommit = 3
)

// putBack puts a table's lost files back in their own place. That adds a version to each object and deletes nothing,
// so it needs no commit, and a repeat goes on where it stopped.
type putBack struct {
	w     *warehouse.Warehouse
	table *timeline.Table
	// name is the table's afterwards.
	name   ident.Name
	needed *metadata.Snapshot
	quiet  time.Duration

	// seen is what the table's folders showed at seenAt.
	seen   finder.Survey
	seenAt time.Time
	// inventory is nil if only the metadata file is looked after. withOthers says that it covers more than needed.
	inventory  *tablefiles.Inventory
	withOthers bool
	// givenUp counts the snapshots that are damaged and past the window.
	givenUp int

	// losses and lacksMetadata are what the latest check found, and hasWork says that any check found something.
	losses        *tablefiles.Losses
	lacksMetadata bool
	hasWork       bool
	// ran and wroteMetadata say what has been done.
	ran, wroteMetadata bool
}

// survey lists the table's folders, and takes the inventory that they call for.
func (b *putBack) survey(ctx context.Context) (err error) {
	b.seenAt = b.w.Now()
	if b.seen, err = b.table.Finder().Survey(ctx); err != nil {
		return err
	}
	// Without versions, nothing shows whether a file that the backup has was deleted.
	disturbed := b.seen.Disturbed || takesFromVersions(b.table) || !b.seen.Versioned && b.w.HasBackup()
	if disturbed {
		// Vacuum condemns a file in the log before it deletes it, so this shows which of the deletes are its own.
		if _, err := b.w.Read(ctx); err != nil {
			return err
		}
	}
	if b.inventory != nil && (b.withOthers || !disturbed) {
		return nil
	}
	var others []*metadata.Snapshot
	if disturbed {
		b.withOthers = true
		if others, b.givenUp, err = b.table.SnapshotsToKeepWhole(ctx); err != nil {
			return err
		}
	}
	b.inventory, err = tablefiles.TakeInventory(ctx, b.w.Files(), stateOf(b.table, b.needed), others)
	return err
}

func (b *putBack) surveyAgain(ctx context.Context) error {
	b.table.Finder().Forget()
	return b.survey(ctx)
}

// check finds what is not in its place.
func (b *putBack) check(ctx context.Context) (err error) {
	b.losses = &tablefiles.Losses{}
	if b.inventory != nil {
		if b.losses, err = b.inventory.Check(ctx); err != nil {
			return err
		}
	}
	b.lacksMetadata = false
	// Engines delete metadata files that are no longer current.
	if now := b.w.Cached().Object(b.table.ID); now != nil && now.File == b.table.File {
		_, err = b.w.StoredDocument(ctx, &b.table.Record)
		b.lacksMetadata = errors.Is(err, problem.NotFound)
		if err != nil && !b.lacksMetadata {
			return err
		}
	}
	b.hasWork = b.hasWork || b.lacksFiles()
	return nil
}

func (b *putBack) lacksFiles() bool { return b.lacksMetadata || len(b.losses.Versions) > 0 }

// mayBePurged says that the table's drop may be the start of an engine's purge, which the catalog is not told of.
func (b *putBack) mayBePurged() bool { return b.table.Dropped == record.DropKeep && b.seen.Versioned }

// run waits for deletes under the table to stop, and puts back all that is lost by then.
func (b *putBack) run(ctx context.Context) error {
	b.ran = true
	if b.seen.Versioned && (len(b.losses.Versions) > 0 || b.mayBePurged()) {
		waited, err := b.awaitQuiet(ctx)
		if err == nil && waited {
			err = b.check(ctx)
		}
		if err != nil {
			return err
		}
	}
	if !b.lacksFiles() {
		return nil
	}
	if len(b.losses.Versions) > 0 {
		if err := b.inventory.PutBack(ctx, b.losses.Versions); err != nil {
			return err
		}
	}
	if b.lacksMetadata {
		if err := b.w.RestoreFile(ctx, b.table.File, b.table.Current); err != nil {
			return err
		}
		b.wroteMetadata = true
	}
	b.w.Logger().InfoContext(ctx, "put lost files back", "table", b.name.String(),
		"from_versions", len(b.losses.Versions), "metadata_file", b.lacksMetadata)
	return nil
}

// awaitQuiet is needed because an engine commits its drop or expiry first, and then deletes for minutes. A file that
// is still there may be the next.
func (b *putBack) awaitQuiet(ctx context.Context) (waited bool, _ error) {
	patience := patienceForLive * b.quiet
	if !b.table.Live() {
		patience = patienceForDropped * b.quiet
	}
	advance := progress.Start(ctx, "waiting for deletes to stop", 0)
	for began := time.Now(); ; waited = true {
		lastDelete := b.seen.LastDelete
		quietAt := lastDelete.Add(b.quiet)
		if dropped := time.UnixMilli(b.table.MovedMs); b.mayBePurged() && lastDelete.Before(dropped) {
			quietAt = dropped.Add(quietAfterDrop * b.quiet)
		}
		switch outOfPatience := time.Since(began) > patience; {
		case !b.seenAt.Before(quietAt), outOfPatience && b.table.Live():
			return waited, nil
		case outOfPatience:
			return waited, problem.Conflict.Errorf("files of %s are still being deleted", b.table.Name()).
				Hintf("Nothing was changed. Stop the job that deletes them, or let it finish, and try again.")
		}
		advance(1)
		// The store's clock may be ahead of ours.
		if err := when.Sleep(ctx, min(quietAt.Sub(b.w.Now()), quietAfterDrop*b.quiet)); err != nil {
			return waited, err
		}
		if err := b.surveyAgain(ctx); err != nil || b.seen.LastDelete.Equal(lastDelete) {
			return true, err
		}
	}
}

var errStillDeleted = errors.New("something goes on deleting them")

// checkAgain catches the deletes of an engine that had only paused. It returns how many more files it put back.
func (b *putBack) checkAgain(ctx context.Context) (more int, _ error) {
	recentlyDropped := b.mayBePurged() && b.w.Now().Sub(time.UnixMilli(b.table.MovedMs)) < engineDeletesFor
	if !b.seen.Versioned && !b.w.HasBackup() || !b.hasWork && !recentlyDropped {
		return 0, nil
	}
	for range checksAfterCommit {
		if err := b.surveyAgain(ctx); err != nil {
			return more, err
		}
		if err := b.check(ctx); err != nil || !b.lacksFiles() {
			return more, err
		}
		if err := b.run(ctx); err != nil {
			return more, err
		}
		more += len(b.losses.Versions)
	}
	return more, errStillDeleted
}
