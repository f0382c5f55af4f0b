package webhook

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/actions/events"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	lookEvery      = 500 * time.Millisecond
	longestBackOff = 30 * time.Second
	// timeToFlush is the most that a process which is about to stop or freeze spends on posts.
	timeToFlush = 5 * time.Second
)

// Sender is one process's part in the delivery to a receiver.
type Sender struct {
	receiver *Receiver
	w        *warehouse.Warehouse
	events   *events.Service
	file     warehouse.WebhookFile
	id       string

	// stop ends what Start began, and waits for it.
	stop func()

	// mu guards the rest, and is held for a whole delivery.
	mu sync.Mutex
	// All before cursor is delivered. Until the shared progress is loaded, it is where this process found the log.
	cursor events.Cursor
	shared progress
	loaded bool
	// After a failure, the next try is due at retryAt.
	backOff time.Duration
	retryAt time.Time
}

// Open joins the delivery. A receiver that is new to the warehouse gets the events from now on.
// If the store fails, that is logged, and the first delivery tries again.
func Open(ctx context.Context, receiver *Receiver, w *warehouse.Warehouse, source *events.Service) *Sender {
	s := &Sender{
		receiver: receiver, w: w, events: source, file: w.WebhookFile(receiver.url), id: record.NewID(),
		stop: func() {}, cursor: events.EndOf(w.Cached()),
	}
	if err := s.join(auth.Trusted(ctx)); err != nil {
		w.Logger().Warn("the webhook could not start, and will try again", "error", err)
	}
	return s
}

func (s *Sender) join(ctx context.Context) error {
	if err := s.load(ctx); err != nil {
		return err
	}
	changed := !slices.Equal(s.askedTypes(), s.shared.Types)
	// A log that was put back from a copy can be shorter than the one that the cursor was for.
	if events.EndOf(s.w.Cached()).Before(s.cursor) {
		catalog, err := s.w.Read(ctx)
		if err != nil {
			return err
		}
		if end := events.EndOf(catalog); end.Before(s.cursor) {
			s.cursor, changed = end, true
		}
	}
	if !changed {
		return nil
	}
	return s.save(ctx, "")
}

// Start delivers in the background, until Close. Call it at most once.
func (s *Sender) Start() {
	ctx, cancel := context.WithCancel(auth.Trusted(context.Background()))
	var running sync.WaitGroup
	s.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		for when.Sleep(ctx, lookEvery) == nil {
			if !s.BackingOff() {
				s.look(ctx)
			}
		}
	})
}

// look delivers what any process has committed.
func (s *Sender) look(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := parallel.Try(func() error {
		catalog, err := s.w.Read(ctx)
		if err != nil {
			return err
		}
		return s.deliver(ctx, catalog)
	})
	if ctx.Err() == nil {
		s.noteOutcome(err)
	}
}

func (s *Sender) noteOutcome(err error) {
	if err == nil || errors.Is(err, errLeaseHeld) {
		s.backOff = 0
		return
	}
	s.backOff = min(max(2*s.backOff, lookEvery), longestBackOff)
	s.retryAt = time.Now().Add(s.backOff)
	s.w.Logger().Warn("events were not delivered to the webhook, and will be sent again", "error", err)
}

// BackingOff reports whether the last delivery failed, and the next is not yet due.
func (s *Sender) BackingOff() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backOff > 0 && time.Now().Before(s.retryAt)
}

// Flush delivers the events that this process has seen, or waits for the process that does, for a few seconds at most.
// It leaves the lease free. What it could not deliver waits for any process with the same address.
func (s *Sender) Flush(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx = auth.Trusted(ctx)
	posting, cancel := context.WithTimeout(ctx, timeToFlush)
	defer cancel()
	catalog := s.w.Cached()
	err := s.deliver(posting, catalog)
	for errors.Is(err, errLeaseHeld) && when.Sleep(posting, claimDelay) == nil {
		err = s.deliver(posting, catalog)
	}
	if s.shared.Holder == s.id && s.leaseAge() < leaseTime {
		err = errors.Join(err, s.save(ctx, ""))
	}
	s.noteOutcome(err)
}

// Close ends the background delivery, and flushes.
func (s *Sender) Close(ctx context.Context) {
	s.stop()
	s.Flush(ctx)
}
