package action

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/backfloe/backfloe/internal/base/problem"
)

// ErrNoAnswer marks a request that may have reached the server, whose answer did not come back.
var ErrNoAnswer = errors.New("no answer")

// CallOnce runs an action so that it takes effect at most once. A change goes under the request's
// idempotency key, or else defaultKey, and is repeated while its outcome is unknown. If that is
// never settled, the error is CommitStateUnknown and names the key.
func CallOnce(ctx context.Context, via Caller, a Action, request Request, defaultKey string) ([]byte, error) {
	if !a.Changes || request.DryRun() {
		return via.Call(ctx, a.Name, request.JSON())
	}
	if !request.Has(FieldIdempotencyKey) {
		request = With(request, FieldIdempotencyKey, defaultKey)
	}
	var first, last error
	call := func() (result []byte, _ error) {
		result, last = via.Call(ctx, a.Name, request.JSON())
		first = cmp.Or(first, last)
		if last != nil && (!outcomeUnknown(first) || !mayPass(last)) {
			return nil, backoff.Permanent(last)
		}
		return result, last
	}
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, Multiplier: 4, MaxInterval: 2 * time.Second,
	}
	// There is no limit on time, since one call can take hours.
	result, err := backoff.Retry(ctx, call,
		backoff.WithBackOff(pauses), backoff.WithMaxTries(5), backoff.WithMaxElapsedTime(0))
	if err == nil {
		return result, nil
	}
	if !outcomeUnknown(first) {
		return nil, first
	}
	// A repeat that was refused says nothing about the first try.
	cause := first.Error()
	if last.Error() != cause {
		cause += "; then: " + last.Error()
	}
	return nil, problem.CommitStateUnknown.Errorf("it is not known whether the %s was applied: %s", a.Name, cause).
		Hintf("Look in history, or repeat the request with the idempotency key %q, which applies it at most once.",
			request.Text(FieldIdempotencyKey))
}

func outcomeUnknown(err error) bool {
	return errors.Is(err, ErrNoAnswer) || problem.From(err).Code == http.StatusInternalServerError
}

// mayPass reports whether a failure is neither a refusal nor a bug, so that a repeat could succeed.
func mayPass(err error) bool {
	return !problem.IsRefusal(err) && !errors.Is(err, problem.Internal)
}
