package restore

import (
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
)

// width is how many snapshots or log entries are worked on at once.
const width = parallel.Width / 2

// newPool returns the pool for one kind of task. Each kind has its own, since a manifest waits for its files.
func newPool() parallel.Pool { return parallel.NewPool(72<<20, parallel.Width) }

// once remembers what became of each file of one kind, since snapshots and tables share files.
type once[T any] struct {
	mu      sync.Mutex
	done    map[filelist.Digest]T
	running singleflight.Group
}

func (o *once[T]) get(location string) (result T, known bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	result, known = o.done[filelist.DigestOf(location)]
	return result, known
}

func (o *once[T]) do(location string, work func() (T, error)) (T, error) {
	shared, err, _ := o.running.Do(location, func() (any, error) {
		if result, known := o.get(location); known {
			return result, nil
		}
		result, err := work()
		if err != nil {
			return result, err
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.done == nil {
			o.done = map[filelist.Digest]T{}
		}
		o.done[filelist.DigestOf(location)] = result
		return result, nil
	})
	return shared.(T), err
}
