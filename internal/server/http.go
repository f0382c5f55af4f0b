// Package server serves the actions over HTTP, with their OpenAPI document.
package server

import (
	"log/slog"
	"mime"
	"net/http"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/jsonbody"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/base/trace"
)

const (
	keyHeader   = "Idempotency-Key"
	openAPIName = "openapi.json"
)

type handler struct {
	actions      action.Table
	maxBodyBytes int64
	logger       *slog.Logger
}

// Handler serves the actions and their OpenAPI document under /api/v1/.
func Handler(actions action.Table, maxBodyBytes int64, logger *slog.Logger) http.Handler {
	return &handler{actions, maxBodyBytes, logger}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	accepted := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	reply := &reply{w: w, streams: strings.Contains(accepted, action.StreamType)}
	result, err := h.answer(reply, r)
	if err != nil && !problem.IsRefusal(err) {
		h.logger.ErrorContext(r.Context(), "action failed", "path", r.URL.Path, "error", err)
	}
	reply.finish(result, err)
}

func (h *handler) answer(reply *reply, r *http.Request) ([]byte, error) {
	name := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, action.Prefix), "/")
	if name == openAPIName {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			return nil, wrongMethod(reply.w, r, http.MethodGet)
		}
		return action.EncodeLine(openAPI(h.actions))
	}
	a, err := h.actions.Find(name)
	if err != nil {
		return nil, err
	}
	trace.SetRoute(r.Context(), "POST "+action.Prefix+a.Name)
	if r.Method != http.MethodPost {
		return nil, wrongMethod(reply.w, r, http.MethodPost)
	}
	// Ignoring ?dry_run=true would make the change for real.
	if r.URL.RawQuery != "" {
		return nil, problem.BadRequest.Errorf("%s takes no query parameters, and got %.80q", name, r.URL.RawQuery).
			Hintf("Put every field in the JSON body.")
	}
	request, err := jsonbody.Read(r, h.maxBodyBytes)
	if err != nil {
		return nil, err
	}
	if a.Changes {
		if request, err = withHeaderKeys(request, r.Header.Values(keyHeader)); err != nil {
			return nil, err
		}
	}
	ctx := r.Context()
	if format := formatAccepted(r); format != "" && a.HasRows() {
		return nil, h.actions.WriteRows(ctx, name, request, format, fileReply{reply, format})
	}
	if reply.streams {
		ctx = progress.Watch(ctx, reply.progress)
	}
	return h.actions.Call(ctx, name, request)
}

func wrongMethod(w http.ResponseWriter, r *http.Request, allowed string) error {
	w.Header().Set("Allow", allowed)
	return problem.MethodNotAllowed.Errorf("%s does not take %.20s", r.URL.Path, r.Method).Hintf("Use %s.", allowed)
}

func withHeaderKeys(body []byte, keys []string) ([]byte, error) {
	for _, key := range keys {
		request, err := action.ParseRequest(body)
		if err != nil {
			return nil, err
		}
		// The header's standard form is a quoted string, and most clients send it bare.
		key = strings.Trim(key, `"`)
		if request.Has(action.FieldIdempotencyKey) && request.Text(action.FieldIdempotencyKey) != key {
			return nil, problem.BadRequest.Errorf("the request has two different idempotency keys").
				Hintf("Give one, in the %s header or as %s.", keyHeader, action.FieldIdempotencyKey)
		}
		body = action.With(request, action.FieldIdempotencyKey, key).JSON()
	}
	return body, nil
}

// formatAccepted is the file format that a request's Accept header puts first, or "".
func formatAccepted(r *http.Request) action.Format {
	first, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
	accepted, _, _ := mime.ParseMediaType(first) // A malformed one asks for no file.
	for format, mediaType := range action.MediaTypes {
		if accepted == mediaType {
			return format
		}
	}
	return ""
}
