package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/tidwall/gjson"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions"
	"github.com/backfloe/backfloe/internal/actions/backups"
	"github.com/backfloe/backfloe/internal/actions/statement"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/base/when"
)

const (
	actionField   = "action"
	defaultAction = "rollback"

	// maxResponseBytes is Lambda's limit on an answer.
	maxResponseBytes = 6 << 20
	// maxRelayedBytes fits the 256 KiB of a Step Functions state or an SQS message, with room for what they add.
	maxRelayedBytes = 200 << 10
)

// incomplete is work that stopped for the deadline, with nothing committed and its copies kept.
var incomplete = problem.Kind{Code: http.StatusServiceUnavailable, Type: "Incomplete"}

// delivery is one request for an action, however it came.
type delivery struct {
	body           []byte
	maxResultBytes int
	// key is the same for every delivery of the request. It applies unless the body has its own.
	key string
	// sent is zero if the event does not say.
	sent time.Time
	// fromArchive marks an event that EventBridge is replaying.
	fromArchive bool
}

// unwrapped takes the request out of an EventBridge event. Anything else is returned as it is.
func (d delivery) unwrapped() delivery {
	var event struct {
		events.EventBridgeEvent

		ReplayName string `json:"replay-name"`
	}
	if json.Unmarshal(d.body, &event) != nil || event.DetailType == "" || event.ID == "" || event.Detail == nil {
		return d
	}
	return delivery{
		body: event.Detail, key: "event-" + event.ID, sent: event.Time, maxResultBytes: maxRelayedBytes,
		fromArchive: event.ReplayName != "",
	}
}

// run also logs the outcome, since nobody waits for that of an event or a message.
func (f *function) run(ctx context.Context, d delivery) ([]byte, error) {
	result, err := f.call(ctx, d)
	if err != nil {
		f.logger.ErrorContext(ctx, "action failed",
			"key", d.key, "type", problem.From(err).Type, "error", problem.From(err).WithHint())
		return nil, err
	}
	if field := gjson.ParseBytes(result).Get; field("status").Exists() {
		f.logger.InfoContext(ctx, "action done",
			"key", d.key, "status", field("status").Str, "replayed", field("replayed").Bool(),
			"table", field("tables.0.table").String(), "commit_id", field("commit_id").Str)
	}
	return result, nil
}

func (f *function) call(ctx context.Context, d delivery) ([]byte, error) {
	began := time.Now()
	act, request, err := readRequest(d.body)
	if err != nil {
		return nil, err
	}
	// An archive outlasts every idempotency key, and AWS does not promise that a replay keeps the event's id.
	if d.fromArchive && act.Changes && !request.DryRun() {
		return nil, problem.BadRequest.Errorf(
			"the event is replayed from an archive, so its %s may have been applied before", act.Name).
			Hintf("Nothing was changed. Look in history, and send the request anew if it is still wanted.")
	}
	if !d.sent.IsZero() {
		request = countedFrom(d.sent, request)
	}
	catalog, err := f.connect(ctx)
	if err != nil {
		return nil, err
	}
	var copied atomic.Pointer[progress.Step]
	watched := progress.Watch(ctx, func(step progress.Step) {
		if unitsOf[step.Stage] != "" {
			copied.Store(&step)
		}
	})
	// Whoever may invoke the function has its rights.
	result, err := action.CallOnce(auth.Trusted(watched), catalog.actions, act, request, d.key)
	switch {
	case err == nil:
		return fitted(result, act, d.maxResultBytes)
	case ctx.Err() == nil || !errors.Is(err, problem.ServiceUnavailable):
		return nil, err
	case copied.Load() == nil:
		return nil, problem.ServiceUnavailable.Errorf("the function ran out of time: %w", err).
			Hintf("Nothing was committed. Try again with a longer time-out, or use `catalog %s`, which has none.",
				act.Name)
	}
	next := action.With(countedFrom(began, request), actionField, act.Name)
	if !next.Has(action.FieldIdempotencyKey) {
		next = action.With(next, action.FieldIdempotencyKey, d.key)
	}
	step := copied.Load()
	unit := unitsOf[step.Stage]
	return nil, incomplete.Errorf("the function ran out of time with %d of %d %s", step.Done, step.Total, unit).
		Hintf("Nothing was committed, and the copies are kept for 12 hours. To go on, send: %s", next.JSON())
}

// unitsOf has the stages of progress whose work a repeat finds again.
var unitsOf = map[string]string{
	progress.CopyingBytes:     "bytes copied",
	progress.WritingFiles:     "files written",
	progress.PuttingFilesBack: "files put back",
	backups.CopyingTables:     "tables backed up",
	backups.CopyingLog:        "log entries backed up",
}

func readRequest(body []byte) (action.Action, action.Request, error) {
	request, err := action.ParseRequest(body)
	if err != nil {
		return action.Action{}, nil, err
	}
	for field := range request {
		if field != actionField && strings.EqualFold(field, actionField) {
			return action.Action{}, nil, problem.BadRequest.Errorf("unknown field %q", field).
				Hintf("Write it as %q.", actionField)
		}
	}
	name := defaultAction
	// A null is not the default here: what was meant to be a question must not become a rollback.
	if _, given := request[actionField]; given {
		name = request.Text(actionField)
		delete(request, actionField)
	}
	act, err := actions.List(actions.Services{}).Find(name)
	if err != nil {
		return action.Action{}, nil, problem.BadRequest.Errorf("%s", err.Error()).Hintf("%s", problem.From(err).Hint)
	}
	return act, request, act.Check(request.JSON())
}

// countedFrom fixes what ago or a statement counts from, so that a request means the same moment however late it runs.
// A plan_id holds its own time, and goes only with the request as it was planned.
func countedFrom(sent time.Time, request action.Request) action.Request {
	if request.Has(action.FieldExpectPlan) || request.DryRun() {
		return request
	}
	if request.Has("statement") && !request.Has("count_from") {
		if summary, err := statement.Summarize(request.Text("statement")); err == nil && !summary.DryRun {
			return action.With(request, "count_from", sent.UTC().Format(time.RFC3339Nano))
		}
	}
	ago, err := when.ParseAgo(gjson.ParseBytes(request["ago"]).String())
	if err != nil || request.Has("timestamp") {
		return request
	}
	request = action.With(request, "timestamp", sent.Add(-ago).UTC().Format(time.RFC3339Nano))
	delete(request, "ago")
	return request
}

// fitted returns a result of at most limit bytes. That of a change is cut short, never refused: the change was made.
func fitted(result []byte, act action.Action, limit int) ([]byte, error) {
	if len(result) <= limit {
		return result, nil
	}
	if !act.Changes {
		return nil, problem.TooLarge.
			Errorf("the result takes %d bytes, and the function can return %d", len(result), limit).
			Hintf("Lower the limit, or use `catalog %s`.", act.Name)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(result, &fields); err != nil {
		return nil, err
	}
	var warnings []string
	_ = json.Unmarshal(fields["warnings"], &warnings) // Not every result has them.
	const mostWarnings = 20
	warnings = warnings[:min(len(warnings), mostWarnings)]
	for i, warning := range warnings {
		warnings[i] = fmt.Sprintf("%.500s", warning)
	}
	warnings = append(warnings,
		fmt.Sprintf("This result took %d bytes, so its lists are cut short. History has every change.", len(result)))
	fields["warnings"], _ = json.Marshal(warnings) // Text always encodes.
	for len(result) > limit {
		longest := ""
		for name, value := range fields {
			if name != "warnings" && len(value) > len(fields[longest]) {
				longest = name
			}
		}
		var list []json.RawMessage
		if json.Unmarshal(fields[longest], &list) != nil || len(list) == 0 {
			delete(fields, longest)
		} else {
			fields[longest], _ = json.Marshal(list[:len(list)/2]) // It came from valid JSON.
		}
		result = action.Request(fields).JSON()
	}
	return result, nil
}
