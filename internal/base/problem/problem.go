// Package problem defines the errors that users see: a status, a type, a cause and a next step.
package problem

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Kind is a class of failure. It is a target for errors.Is.
// The Iceberg protocol names a kind by its Type followed by "Exception".
type Kind struct {
	Code int
	Type string
}

// Every kind but CommitStateUnknown and Internal promises that nothing was committed.
var (
	BadRequest          = Kind{http.StatusBadRequest, "BadRequest"}
	IllegalArgument     = Kind{http.StatusBadRequest, "IllegalArgument"}
	NotAuthorized       = Kind{http.StatusUnauthorized, "NotAuthorized"}
	GuardRejected       = Kind{http.StatusBadRequest, "GuardRejected"}
	Forbidden           = Kind{http.StatusForbidden, "Forbidden"}
	NotFound            = Kind{http.StatusNotFound, "NotFound"}
	NoSuchNamespace     = Kind{http.StatusNotFound, "NoSuchNamespace"}
	NoSuchTable         = Kind{http.StatusNotFound, "NoSuchTable"}
	NoSuchView          = Kind{http.StatusNotFound, "NoSuchView"}
	NoSuchMoment        = Kind{http.StatusNotFound, "NoSuchMoment"}
	MethodNotAllowed    = Kind{http.StatusMethodNotAllowed, "MethodNotAllowed"}
	AlreadyExists       = Kind{http.StatusConflict, "AlreadyExists"}
	NamespaceNotEmpty   = Kind{http.StatusConflict, "NamespaceNotEmpty"}
	CommitFailed        = Kind{http.StatusConflict, "CommitFailed"}
	Conflict            = Kind{http.StatusConflict, "Conflict"}
	NotRestorable       = Kind{http.StatusGone, "NotRestorable"}
	TooLarge            = Kind{http.StatusRequestEntityTooLarge, "TooLarge"}
	UnprocessableEntity = Kind{http.StatusUnprocessableEntity, "UnprocessableEntity"}
	Internal            = Kind{http.StatusInternalServerError, "Internal"}
	CommitStateUnknown  = Kind{http.StatusInternalServerError, "CommitStateUnknown"}
	ServiceUnavailable  = Kind{http.StatusServiceUnavailable, "ServiceUnavailable"}
	WarehouseDamaged    = Kind{http.StatusServiceUnavailable, "WarehouseDamaged"}
)

func (k Kind) Error() string { return k.Type }

// Errorf makes an error of this kind. A %w verb keeps the cause for errors.Is.
func (k Kind) Errorf(format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: k.Code, Type: k.Type, Message: cause.Error(), cause: cause}
}

// Error is a failure as the API reports it.
type Error struct {
	// Code is the HTTP status.
	Code int `json:"code"`
	// Type names the class of failure, such as "NotRestorable".
	Type string `json:"type"`
	// Message says what happened.
	Message string `json:"message"`
	// Hint says what to do next.
	Hint string `json:"hint,omitempty"`
	// Conflicts is set where a revert was refused over rows that later writes changed too.
	Conflicts *Conflicts `json:"conflicts,omitempty"`
	// HandOver is set where work by rows was left to Spark.
	HandOver *HandOver `json:"hand_over,omitempty"`

	cause error
}

// Hintf returns a copy of e that names the next step.
func (e *Error) Hintf(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

// WithHint returns the message and the hint as one text, for where there is room for only one.
func (e *Error) WithHint() string {
	if e.Hint == "" {
		return e.Message
	}
	return strings.TrimSuffix(e.Message, ".") + ". " + e.Hint
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// Is reports whether target is e's Kind.
func (e *Error) Is(target error) bool {
	kind, ok := target.(Kind)
	return ok && kind.Type == e.Type
}

// From returns the Error in err's chain. Anything unclassified is Internal, because a 500 is the one
// answer that never makes an engine delete its files.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return Internal.Errorf("%w", err).Hintf("See the server's log, and check the table's history before trying again.")
}

// Unavailable classifies a failure that came before any commit was sent, such as a failed read of
// the store. An err that is already classified is returned as it is.
func Unavailable(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return ServiceUnavailable.Errorf("%w", err).
		Hintf("Nothing was changed. Check that the store is reachable and try again.")
}

// IsRefusal reports whether the request itself is at fault, so that sending it again would be of no use.
func IsRefusal(err error) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.Code < http.StatusInternalServerError
}

// IsLasting reports whether an error is a refusal or damage to the warehouse, neither of which a repeat cures.
func IsLasting(err error) bool { return IsRefusal(err) || errors.Is(err, WarehouseDamaged) }

// About returns a copy of e whose message begins with the name of what it is about.
func About(name fmt.Stringer, e *Error) *Error {
	named := *e
	named.cause = fmt.Errorf("%s: %w", name, e)
	named.Message = named.cause.Error()
	return &named
}
