// Package progress carries reports of long work from where it is done to whoever is watching.
package progress

import (
	"context"
	"sync"
)

// Step says how far one stage of the work has come.
type Step struct {
	// Stage is a phrase for people, such as "copying files".
	Stage string `json:"stage"`
	Done  int64  `json:"done"`
	// Total is 0 when it is not known.
	Total int64 `json:"total"`
}

// The work of these stages is found again by a request that repeats one which was cut short.
const (
	CopyingBytes     = "copying bytes"
	WritingFiles     = "writing files"
	PuttingFilesBack = "putting files back"
)

type watcherKey struct{}

// Watch returns a context whose work reports to watch, one call at a time.
func Watch(ctx context.Context, watch func(Step)) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, watcherKey{}, func(step Step) {
		mu.Lock()
		defer mu.Unlock()
		watch(step)
	})
}

// Start begins a stage and returns a function, safe for concurrent use, that adds finished units to it.
func Start(ctx context.Context, stage string, total int64) (advance func(units int64)) {
	watch, ok := ctx.Value(watcherKey{}).(func(Step))
	if !ok {
		return func(int64) {}
	}
	var mu sync.Mutex
	step := Step{Stage: stage, Total: total}
	return func(units int64) {
		mu.Lock()
		defer mu.Unlock()
		step.Done += units
		watch(step)
	}
}

// StartParts is Start for work in parts that have stages of their own, to be done with the returned context. Those
// stages would talk over one another, so they show only if there is one part, and then this one does not.
func StartParts(ctx context.Context, stage string, parts int) (_ context.Context, advance func(units int64)) {
	if parts <= 1 {
		return ctx, func(int64) {}
	}
	return Watch(ctx, func(Step) {}), Start(ctx, stage, int64(parts))
}
