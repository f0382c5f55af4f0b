package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions"
	"github.com/backfloe/backfloe/internal/app"
	"github.com/backfloe/backfloe/internal/base/problem"
)

// serveHTTP answers with a status whatever happens. A function error would reach the client as a bare 502.
func (f *function) serveHTTP(ctx context.Context, data []byte) ([]byte, error) {
	var request *http.Request
	event, err := readHTTPEvent(data)
	if err == nil {
		request, err = event.request(ctx)
	}
	if err != nil {
		return nil, problem.BadRequest.Errorf("the event is not a Function URL's or API Gateway's: %w", err).
			Hintf("Use a proxy integration.")
	}
	reply := &httpReply{header: http.Header{}}
	handler, err := f.handlerFor(ctx, event.user, request)
	if err == nil {
		err = reply.record(handler, request)
	}
	if err == nil {
		if encoded := reply.encode(event, request); len(encoded) <= maxResponseBytes {
			return encoded, nil
		}
		err = answerTooLarge(request)
	}
	reply = &httpReply{header: http.Header{}}
	app.Refuse(reply, request, err)
	return reply.encode(event, request), nil
}

func (f *function) handlerFor(ctx context.Context, user string, request *http.Request) (http.Handler, error) {
	if user != "" {
		request.Header.Set(action.UserHeader, user)
	}
	// Iceberg's clients move their token aside when they sign a request.
	if token := request.Header.Get("Original-Authorization"); token != "" {
		request.Header.Set("Authorization", token)
	}
	s, err := readSettings()
	if err == nil && user == "" && !s.InsecureNoAuth && !app.Authenticates(s.Config) {
		return nil, problem.Forbidden.Errorf("nothing has checked who is calling").
			Hintf("Set BACKFLOE_AUTH=true, give the URL AWS_IAM or the API an authorizer, " +
				"or set BACKFLOE_INSECURE_NO_AUTH=true if anyone may change every table.")
	}
	catalog, err := f.connect(ctx)
	switch {
	case err != nil:
		f.logger.ErrorContext(ctx, "cannot open the catalog", "error", problem.From(err).WithHint())
		return nil, problem.ServiceUnavailable.Errorf("the function can't open its catalog").
			Hintf("Nothing was changed. The function's log says why.")
	case catalog.handler == nil:
		return nil, problem.ServiceUnavailable.Errorf("the function does not pass HTTP requests on to a server").
			Hintf("Call the server itself.")
	}
	return catalog.handler, nil
}

// answerTooLarge must not tell an engine that a commit failed, or it would delete the files that the table now uses.
func answerTooLarge(request *http.Request) error {
	const hint = "Expire old snapshots, ask for less, or use `catalog serve`, which has no such limit."
	name, isAction := strings.CutPrefix(strings.TrimSuffix(request.URL.Path, "/"), action.Prefix)
	act, _ := actions.List(actions.Services{}).Find(name)
	if request.Method == http.MethodGet || isAction && !act.Changes {
		return problem.TooLarge.Errorf("the answer is past Lambda's limit of %d bytes", maxResponseBytes).Hintf(hint)
	}
	return problem.CommitStateUnknown.
		Errorf("the request ran, and its answer is past Lambda's limit of %d bytes", maxResponseBytes).
		Hintf("Delete no files, and look in history. " + hint)
}

// httpReply collects an answer, since Lambda takes it whole.
type httpReply struct {
	header http.Header
	status int
	body   bytes.Buffer
	// full says that the body is past what any answer can hold.
	full bool
}

func (r *httpReply) Header() http.Header { return r.header }

func (r *httpReply) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *httpReply) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.full || r.body.Len()+len(data) > maxResponseBytes {
		r.full = true
		return 0, errors.New("the answer is past Lambda's limit")
	}
	return r.body.Write(data)
}

// record runs a handler. A handler panics to abort an answer that it has begun.
func (r *httpReply) record(handler http.Handler, request *http.Request) (err error) {
	defer func() {
		aborted := recover() != nil
		if r.full {
			err = answerTooLarge(request)
		} else if aborted {
			err = problem.Internal.Errorf("the answer broke off").
				Hintf("See the function's log, and check the table's history before trying again.")
		}
	}()
	handler.ServeHTTP(r, request)
	return nil
}

// encode does not use the library's response types, which leave out isBase64Encoded when it is false.
func (r *httpReply) encode(event *httpEvent, request *http.Request) []byte {
	r.WriteHeader(http.StatusOK)
	body := r.body.Bytes()
	if request.Method == http.MethodHead {
		body = nil
	}
	answer := map[string]any{"statusCode": r.status, "body": string(body), "isBase64Encoded": false}
	if !utf8.Valid(body) || r.header.Get("Content-Encoding") != "" {
		answer["body"], answer["isBase64Encoded"] = base64.StdEncoding.EncodeToString(body), true
	}
	headers := map[string]string{}
	for name, values := range r.header {
		switch {
		case name != "Set-Cookie":
			headers[name] = strings.Join(values, ", ")
		case event.isFormat2():
			answer["cookies"] = values
		default:
			answer["multiValueHeaders"] = http.Header{name: values}
		}
	}
	answer["headers"] = headers
	encoded, _ := json.Marshal(answer) // It holds only text and a number.
	return encoded
}
