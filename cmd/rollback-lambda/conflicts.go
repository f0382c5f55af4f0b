package main

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/backfloe/backfloe/internal/base/problem"
)

const (
	// conflictsMark comes before the JSON of a revert's conflicts, since a function's error has only a message.
	conflictsMark     = " Conflicts: "
	maxConflictsBytes = 16 << 10
	// handOverMark comes before the JSON of work that is left to Spark.
	handOverMark = " Hand-over: "
)

// withConflicts is the message that the caller gets for an error.
func withConflicts(err error) string {
	failure := problem.From(err)
	if work := failure.HandOver; work != nil {
		encoded, _ := json.Marshal(work) // It is only text.
		return failure.WithHint() + handOverMark + string(encoded)
	}
	if failure.Conflicts == nil {
		return failure.WithHint()
	}
	for conflicts := *failure.Conflicts; ; conflicts.Sample = conflicts.Sample[:len(conflicts.Sample)-1] {
		encoded, _ := json.Marshal(conflicts) // Its rows are in their JSON forms.
		if len(encoded) <= maxConflictsBytes || len(conflicts.Sample) == 0 {
			return failure.WithHint() + conflictsMark + string(encoded)
		}
	}
}

// withoutConflicts keeps rows' values and a condition's literals out of the function's log, to which Lambda's runtime
// copies every error.
type withoutConflicts struct{ log io.Writer }

func (w withoutConflicts) Write(line []byte) (int, error) {
	kept := line
	for _, mark := range []string{conflictsMark, handOverMark} {
		if before, _, found := bytes.Cut(kept, []byte(mark)); found {
			kept = []byte(string(before) + "\"}\n")
		}
	}
	_, err := w.log.Write(kept)
	return len(line), err
}
