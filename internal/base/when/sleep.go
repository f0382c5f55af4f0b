package when

import (
	"context"
	"time"
)

// Sleep waits for a length of time. If ctx ends first, it returns that error.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
