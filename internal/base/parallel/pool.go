package parallel

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// memoryPerByte is about what it takes to read, decode and rewrite each byte of a file.
const memoryPerByte = 4

// Pool bounds the memory and the number of tasks that each work on a file. A task must not wait for another of its
// own pool.
type Pool struct {
	free        *semaphore.Weighted
	size, least int64
}

// NewPool returns a pool of that much memory, for at most that many tasks at once.
func NewPool(memory, tasks int64) Pool {
	return Pool{free: semaphore.NewWeighted(memory), size: memory, least: memory / tasks}
}

// With waits for the memory that a file of that size takes, and calls do. One too large for the pool runs alone.
func (p Pool) With(ctx context.Context, fileBytes int64, do func() error) error {
	share := max(p.least, memoryPerByte*min(fileBytes, p.size/memoryPerByte))
	if err := p.free.Acquire(ctx, share); err != nil {
		return err
	}
	defer p.free.Release(share)
	return do()
}
