package scratch

import (
	"context"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/objstore/local"
)

const (
	sweepEvery   = 30 * time.Minute
	sweepTimeout = 10 * time.Minute
	deleteBatch  = 1000
)

// sweeper remembers a replica's last sweep.
type sweeper struct {
	mu      sync.Mutex
	started time.Time
	// done is closed when that sweep ends. It is nil before the first.
	done chan struct{}
}

// Maintain sweeps now and then until ctx ends, so that files go even if no more are written.
func (s *Space) Maintain(ctx context.Context) {
	for when.Sleep(ctx, time.Minute) == nil {
		s.StartSweep()
	}
}

// StartSweep deletes old files in the background, unless this replica did so lately.
func (s *Space) StartSweep() {
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	now := s.w.Now()
	if now.Sub(s.sweeper.started) < sweepEvery {
		return
	}
	done := make(chan struct{})
	s.sweeper.started = now
	s.sweeper.done = done
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(auth.Trusted(context.Background()), sweepTimeout)
		defer cancel()
		if err := parallel.Try(func() error { return s.sweep(ctx, now.Add(-Lifetime)) }); err != nil {
			s.w.Logger().Warn("could not delete old scratch files", "folder", Root(s.w), "error", err)
		}
	}()
}

// AwaitSweep waits for a sweep that is running, until ctx ends.
func (s *Space) AwaitSweep(ctx context.Context) {
	s.sweeper.mu.Lock()
	done := s.sweeper.done
	s.sweeper.mu.Unlock()
	if done == nil {
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// sweep goes by a listing alone. It follows no manifest, since those name real tables' files.
func (s *Space) sweep(ctx context.Context, before time.Time) error {
	var old []string
	for file, err := range s.w.Files().List(ctx, Root(s.w), "") {
		if err != nil {
			return err
		}
		if !file.Modified.IsZero() && file.Modified.Before(before) {
			old = append(old, file.Location)
		}
		if len(old) == deleteBatch {
			if err := s.deleteUnowned(ctx, old); err != nil {
				return err
			}
			old = nil
		}
	}
	return s.deleteUnowned(ctx, old)
}

// deleteUnowned spares a real table's files. An earlier release lets a client put a table in this folder.
func (s *Space) deleteUnowned(ctx context.Context, locations []string) error {
	if len(locations) == 0 {
		return nil
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return err
	}
	var unowned []string
	for _, location := range locations {
		if len(catalog.Occupants(location)) == 0 {
			unowned = append(unowned, location)
		}
	}
	if err := s.w.Files().Delete(ctx, unowned...); err != nil {
		return err
	}
	for _, location := range unowned {
		local.RemoveEmptyFolders(Root(s.w), location)
	}
	return nil
}
