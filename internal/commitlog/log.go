// Package commitlog is an ordered log of commits in an object store, and the state that is its fold.
// It knows nothing of Iceberg.
//
// These hold at every instant, and the order of reads and writes follows from them:
//
//  1. Entry n is created once, only if absent, by a writer that has folded entries 1 to n-1.
//     So winning a slot proves that the writer's state was current, and the log has no holes.
//  2. No entry is deleted. So "not found" for entry n+1 proves that n is the newest.
//  3. A commit is acknowledged only once its entry is known to be in the store.
//  4. A commit is refused only if it was never sent, or its slot holds another entry.
//  5. A checkpoint is only a cache of the fold. One is deleted only after a later one is written.
package commitlog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/backfloe/backfloe/internal/base/cache"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/objstore"
)

// State is the fold of commits of type C. A state that the log has published is never changed again.
type State[S, C any] interface {
	// Fork returns a copy that Apply may change.
	Fork() S
	// Apply folds in one commit. It must be deterministic.
	Apply(at Stamp, commit *C)
	// Encode returns the state's bytes for a checkpoint. Equal states give equal bytes.
	Encode() ([]byte, error)
	// Format is the highest that RaiseFormat was given, or 0.
	// Nothing is written in a higher one unless a Proposal asks.
	Format() int
	// RaiseFormat is told the format of each entry before its commits, and that of a checkpoint after Decode.
	RaiseFormat(format int)
}

// Stamp places an entry, or one of its commits, in the log.
// Both fields strictly increase from one entry to the next.
type Stamp struct {
	Position int64 `json:"position"`
	TimeMs   int64 `json:"time_ms"`
}

// Head is the state after one entry.
type Head[S any] struct {
	Stamp
	// Sum is what the next entry must name as its parent.
	Sum   string
	State S
}

// Config says where a log lives and how to make its state.
type Config[S any] struct {
	Store objstore.Store
	// Folder holds log/ and checkpoints/.
	Folder string
	Empty  func() S
	Decode func([]byte) (S, error)

	Logger *slog.Logger
	Now    func() time.Time
	// Wrote, if set, is told of each entry that won or lost its slot.
	Wrote func(commits int, won bool)
	// CallTimeout bounds one small store call.
	CallTimeout time.Duration
	// CheckpointEvery is the most entries that are written between two checkpoints.
	CheckpointEvery int64
}

const entryCacheBytes = 48 << 20

// Log is one replica's view of the log. It is safe for concurrent use.
type Log[S State[S, C], C any] struct {
	cfg     Config[S]
	entries *cache.Cache[int64, *Entry[C]]
	fetches singleflight.Group

	foldMu sync.Mutex
	head   atomic.Pointer[Head[S]]
	// Until Load has succeeded once, every read and write tries it again.
	loaded   atomic.Bool
	provedMs atomic.Int64

	probes      probes
	queue       queue[S, C]
	pace        pace
	checkpoints checkpointSchedule

	// Work that is shared between requests runs under the log's own context, not one of theirs.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
}

// New returns a log at position 0, having read nothing. Call Load next.
func New[S State[S, C], C any](cfg Config[S]) *Log[S, C] {
	l := &Log[S, C]{cfg: cfg, entries: cache.New[int64, *Entry[C]](entryCacheBytes)}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.head.Store(&Head[S]{State: cfg.Empty()})
	return l
}

// Cached returns the newest state this replica has seen. It is durable, but may be behind.
func (l *Log[S, C]) Cached() *Head[S] { return l.head.Load() }

// Fork copies a state that the log has published. Two copies of one state must not be made at once.
func (l *Log[S, C]) Fork(s S) S {
	l.foldMu.Lock()
	defer l.foldMu.Unlock()
	return s.Fork()
}

// Close refuses new commits, and waits until those in flight are settled or ctx ends.
func (l *Log[S, C]) Close(ctx context.Context) error {
	l.queue.mu.Lock()
	l.queue.closed = true
	l.queue.mu.Unlock()
	defer context.AfterFunc(ctx, l.stop)()
	l.work.Wait()
	l.stop()
	return ctx.Err()
}

// fold advances the head over those of the consecutive entries that follow it.
func (l *Log[S, C]) fold(entries ...*Entry[C]) error {
	l.foldMu.Lock()
	defer l.foldMu.Unlock()
	head := l.head.Load()
	next := *head
	var err error
	for _, entry := range entries {
		if entry.Position <= next.Position {
			continue
		}
		if entry.Parent != next.Sum {
			err = l.damaged(entry.Position, "does not follow from the entry before it")
			break
		}
		if next.Position == head.Position {
			next.State = head.State.Fork()
		}
		next.State.RaiseFormat(entry.Format)
		for at, commit := range entry.All() {
			next.State.Apply(at, commit)
		}
		next.Stamp, next.Sum = entry.Stamp, entry.Link()
		l.remember(entry)
		l.checkpoints.count(entry.size)
	}
	// This is not deferred, because a panic would leave next with half of an entry.
	if next.Position > head.Position {
		l.head.Store(&next)
	}
	return err
}

// Go starts work that no answer has to wait for, though Close does. Once Close has been called, it drops the work.
func (l *Log[S, C]) Go(work func()) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	if !l.queue.closed {
		l.inBackground(work)
	}
}

// inBackground starts work that Close waits for, and logs its panic.
func (l *Log[S, C]) inBackground(work func()) {
	l.work.Go(func() {
		err := parallel.Try(func() error {
			work()
			return nil
		})
		if err != nil {
			l.cfg.Logger.Error("background work on the log failed", "error", err)
		}
	})
}

func (l *Log[S, C]) remember(entry *Entry[C]) {
	const decodedPerEncodedByte = 2
	l.entries.Add(entry.Position, entry, decodedPerEncodedByte*entry.size)
}

// EntryLocation is where the entry at a position is stored.
func (l *Log[S, C]) EntryLocation(position int64) string {
	return objstore.Join(l.cfg.Folder, "log", fmt.Sprintf("%020d.json", position))
}

// bounded sets the time-out for a store call that moves about size bytes.
func (l *Log[S, C]) bounded(ctx context.Context, size int64) (context.Context, context.CancelFunc) {
	const slowestBytesPerSecond = 1 << 20
	return context.WithTimeout(ctx, l.cfg.CallTimeout+time.Duration(size)*time.Second/slowestBytesPerSecond)
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

// AwaitQuiet waits until no entry and no checkpoint is being written, or ctx ends. It is for a process
// that is about to be frozen, where such work would otherwise never finish.
func (l *Log[S, C]) AwaitQuiet(ctx context.Context) {
	for ctx.Err() == nil && l.writing() {
		sleep(ctx, time.Millisecond)
	}
}

// writing asks the queue first, because its writer starts a checkpoint before it stops.
func (l *Log[S, C]) writing() bool {
	l.queue.mu.Lock()
	entry := l.queue.writing
	l.queue.mu.Unlock()
	l.checkpoints.mu.Lock()
	defer l.checkpoints.mu.Unlock()
	return entry || l.checkpoints.writing
}
