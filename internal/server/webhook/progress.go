package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/backfloe/backfloe/internal/actions/events"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/objstore"
)

// A lease only keeps processes from posting the same events. Nothing is lost when two hold it: each saves only a cursor
// before which all was delivered, so whichever write wins, the worst is a repeat.
const (
	leaseTime  = 4 * time.Second
	renewEvery = time.Second
	// claimDelay lets the write of a rival that saw the same free lease land, so that both find the same winner.
	claimDelay = 100 * time.Millisecond
)

var errLeaseHeld = errors.New("another process is delivering")

// progress is what the processes with one address share.
type progress struct {
	Cursor events.Cursor `json:"cursor"`
	// Types are those that were last asked for. A process that names none keeps them, and so skips no event of another.
	Types []string `json:"types,omitempty"`
	// Holder has the lease, which it last renewed at RenewedMs.
	Holder    string `json:"holder,omitempty"`
	RenewedMs int64  `json:"renewed_ms,omitempty"`
}

// load reads the shared progress, and takes over a cursor that is further on. If there is none, it creates it.
func (s *Sender) load(ctx context.Context) error {
	data, err := s.file.Get(ctx)
	if errors.Is(err, objstore.ErrNotFound) {
		// Of several first starts one must win: a later cursor that replaced an earlier one would skip events.
		data = progress{Cursor: s.cursor, Types: s.receiver.types}.encode()
		if err = s.file.Create(ctx, data); errors.Is(err, objstore.ErrExists) {
			data, err = s.file.Get(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("reading the webhook's cursor: %w", err)
	}
	var shared progress
	if err := json.Unmarshal(data, &shared); err != nil {
		return fmt.Errorf("the webhook's cursor in _backfloe/webhooks/ is damaged; delete it to start anew: %w", err)
	}
	if !s.loaded || s.cursor.Before(shared.Cursor) {
		s.cursor = shared.Cursor
	}
	s.shared = shared
	s.loaded = true
	return nil
}

func (p progress) encode() []byte {
	data, _ := json.Marshal(p) // Text and numbers always encode.
	return data
}

// save writes this process's cursor. holder is its id, or "" to leave the lease free.
func (s *Sender) save(ctx context.Context, holder string) error {
	next := progress{Cursor: s.cursor, Types: s.askedTypes(), Holder: holder, RenewedMs: s.w.Now().UnixMilli()}
	if err := s.file.Put(ctx, next.encode()); err != nil {
		return fmt.Errorf("saving the webhook's cursor: %w", err)
	}
	s.shared = next
	return nil
}

func (s *Sender) askedTypes() []string {
	if s.receiver.types != nil {
		return s.receiver.types
	}
	return s.shared.Types
}

// leaseAge is absolute, so that a holder whose clock was far ahead does not keep the lease after its death.
func (s *Sender) leaseAge() time.Duration {
	return s.w.Now().Sub(time.UnixMilli(s.shared.RenewedMs)).Abs()
}

func (s *Sender) heldByAnother() bool {
	return s.shared.Holder != "" && s.shared.Holder != s.id && s.leaseAge() < leaseTime
}

// claim takes the lease, unless this process has it and it will last until the next renewal.
func (s *Sender) claim(ctx context.Context) error {
	if s.shared.Holder == s.id && s.leaseAge() < leaseTime/2 {
		return nil
	}
	if err := s.renew(ctx); err != nil {
		return err
	}
	if err := when.Sleep(ctx, claimDelay); err != nil {
		return err
	}
	return s.checkLease(ctx)
}

func (s *Sender) checkLease(ctx context.Context) error {
	if err := s.load(ctx); err != nil {
		return err
	}
	if s.heldByAnother() {
		return errLeaseHeld
	}
	return nil
}

// renew saves the cursor and extends the lease, unless another process has taken it.
func (s *Sender) renew(ctx context.Context) error {
	if err := s.checkLease(ctx); err != nil {
		return err
	}
	return s.save(ctx, s.id)
}
