package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/tidwall/gjson"

	"github.com/backfloe/backfloe/internal/app"
	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/problem"
)

const (
	// timeToAnswer is kept back from the deadline. A function that Lambda stops can't say what it did.
	timeToAnswer = 3 * time.Second
	// timeToSettle is the most that an answer waits for a checkpoint, or for a commit that its caller gave up on.
	timeToSettle = 5 * time.Second
)

// function is a lambda.Handler. It takes the event as bytes, so that no id passes through a float.
// Lambda gives a process one event at a time.
type function struct {
	logger *slog.Logger
	// catalog is nil until an event has opened it.
	catalog *catalog
}

func (f *function) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	working, cancel := endingEarly(ctx, timeToAnswer, 4)
	defer cancel()
	// ctx outlasts working, so that a commit which the deadline interrupted still has time to settle.
	ctx, cancel = endingEarly(ctx, timeToAnswer/3, 12)
	defer cancel()
	user := cmp.Or(os.Getenv("BACKFLOE_USER"), strings.TrimSuffix("lambda:"+lambdacontext.FunctionName, ":"))
	working = caller.With(working, caller.Caller{User: user, Client: "backfloe-lambda/" + app.Version()})
	result, err := f.dispatch(working, event)
	// Lambda freezes the process once it has the answer.
	if f.catalog != nil && f.catalog.app != nil {
		settling, cancel := context.WithTimeout(ctx, timeToSettle)
		defer cancel()
		f.catalog.app.Warehouse.Log().AwaitQuiet(settling)
		// A function has no background work. An engine's request does not wait for a sweep that it has no part in.
		if !isHTTP(event) {
			f.catalog.app.Past.Scratch.StartSweep()
		}
		f.catalog.app.Past.Scratch.AwaitSweep(settling)
		// A receiver that is down must not slow every request of an engine.
		if hook := f.catalog.app.Webhook; hook != nil && (!isHTTP(event) || !hook.BackingOff()) {
			hook.Flush(ctx)
		}
	}
	if err != nil {
		return nil, messages.InvokeResponse_Error{Type: problem.From(err).Type, Message: withConflicts(err)}
	}
	return result, nil
}

// endingEarly brings a context's deadline forward by most, or by 1/parts of the time left if that is less.
func endingEarly(ctx context.Context, most time.Duration, parts int) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(most, time.Until(deadline)/time.Duration(parts))))
}

func isHTTP(event []byte) bool {
	return gjson.GetBytes(event, "requestContext").IsObject() && gjson.GetBytes(event, "headers").Exists()
}

// dispatch tells the kinds of event apart by fields that no action has.
func (f *function) dispatch(ctx context.Context, event []byte) ([]byte, error) {
	switch {
	case isHTTP(event):
		return f.serveHTTP(ctx, event)
	case gjson.GetBytes(event, "Records").IsArray():
		return f.runBatch(ctx, event)
	}
	requestID := rand.Text()
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		requestID = cmp.Or(invocation.AwsRequestID, requestID)
	}
	// Lambda retries an asynchronous event under the same request id.
	return f.run(ctx, delivery{body: event, key: "lambda-" + requestID, maxResultBytes: maxResponseBytes}.unwrapped())
}
