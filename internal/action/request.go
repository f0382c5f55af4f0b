package action

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/backfloe/backfloe/internal/base/jsonbody"
	"github.com/backfloe/backfloe/internal/base/problem"
)

// The request fields that every action which changes something has.
const (
	FieldDryRun         = "dry_run"
	FieldIdempotencyKey = "idempotency_key"
	FieldExpectPlan     = "expect_plan"
)

// Request is a request's fields, still as JSON, so that no number passes through a float.
type Request map[string]json.RawMessage

// ParseRequest reads a JSON object that repeats no field.
func ParseRequest(data []byte) (Request, error) {
	var request Request
	err := jsonbody.DecodeStrict(data, &request)
	return request, err
}

// With returns a copy of r in which a field is text or a boolean.
func With[Value string | bool](r Request, field string, value Value) Request {
	changed := Request{}
	maps.Copy(changed, r)
	changed[field], _ = json.Marshal(value) // Text and booleans always encode.
	return changed
}

// Text returns a field that is text, or "".
func (r Request) Text(field string) string {
	var text string
	_ = json.Unmarshal(r[field], &text) // Check reports a field of another type.
	return text
}

// Has reports whether a field is given and is not null.
func (r Request) Has(field string) bool { return r[field] != nil && string(r[field]) != "null" }

// DryRun reports whether the request asks only for a plan.
func (r Request) DryRun() bool { return string(r[FieldDryRun]) == "true" }

// JSON returns the request as one object.
func (r Request) JSON() []byte {
	data, _ := json.Marshal(r) // Every field came from valid JSON.
	return data
}

// Limit returns how many items a request may list: usual if it gives no limit, and never more than most.
func Limit(asked, usual, most int) (int, error) {
	if asked < 0 {
		return 0, problem.BadRequest.Errorf("the limit %d is negative", asked).
			Hintf("Give a number from 1 to %d.", most)
	}
	return min(cmp.Or(asked, usual), most), nil
}
