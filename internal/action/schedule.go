package action

import (
	"context"
	"time"

	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/warehouse"
)

const longestBackOff = 5 * time.Minute

// Repeat runs work as the user backfloe after each pause, until ctx ends.
// It logs a failure as "<what> failed", and doubles the pause until work succeeds again.
func Repeat(
	ctx context.Context, w *warehouse.Warehouse, what string, pause time.Duration, work func(context.Context) error,
) {
	ctx = caller.With(ctx, caller.Caller{User: "backfloe"})
	for wait := pause; when.Sleep(ctx, wait) == nil; {
		if err := parallel.Try(func() error { return work(ctx) }); err != nil && ctx.Err() == nil {
			w.Logger().Warn(what+" failed", "error", err)
			wait = max(pause, min(2*wait, longestBackOff))
		} else {
			wait = pause
		}
	}
}

// Claim takes a turn at scheduled work by writing a note, so that of several replicas only one does it.
// next is given the note of the last turn. It returns the note of this one, and whether a turn is due.
func Claim[Note any](
	ctx context.Context, w *warehouse.Warehouse, key string, next func(tx *warehouse.Tx, last Note) (Note, bool),
) (note Note, claimed bool, err error) {
	err = Write(ctx, w, warehouse.UpdateOptions{}, func(tx *warehouse.Tx) error {
		var last Note
		if err := tx.Note(key, &last); err != nil {
			return err
		}
		note, claimed = next(tx, last)
		if !claimed {
			return nil
		}
		return tx.SetNote(key, note)
	})
	return note, claimed && err == nil, err
}
