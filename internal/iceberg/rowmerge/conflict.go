package rowmerge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/parquetfile"
)

// A sample has this many conflicts, each with this many rows of each state, and leaves out longer rows.
const (
	sampleSize     = 10
	sampleRows     = 3
	sampleRowBytes = 8 << 10
)

// Reason is a kind of conflict.
type Reason string

// The kinds of conflict. explanations says what each means.
const (
	Changed      Reason = "changed"
	Reused       Reason = "reused"
	Gone         Reason = "gone"
	NotUnique    Reason = "not_unique"
	DeletedLater Reason = "deleted_later"
	Overwritten  Reason = "overwritten"
	Crossed      Reason = "crossed"
	Unmatched    Reason = "unmatched"
)

var explanations = map[Reason]string{
	Changed:      "rows that it wrote and that were changed again",
	Reused:       "rows that it deleted and whose key is back with other values",
	Gone:         "rows that it wrote and that were since deleted or updated",
	NotUnique:    "keys that several rows have",
	DeletedLater: "returning rows that a later delete matches",
	Overwritten:  "returning rows whose partition was since overwritten",
	Crossed:      "rows that an update may have moved into or out of the condition",
	Unmatched:    "old rows that have no partner with the same row id",
}

// Conflict shows one key, or one row, before and after the change and now. Rows are in cell's JSON forms.
type Conflict struct {
	Reason Reason           `json:"reason"`
	Before []map[string]any `json:"before"`
	After  []map[string]any `json:"after"`
	Now    []map[string]any `json:"now"`
}

// ConflictError refuses a revert that has more than one right answer. Its text holds no value of a row.
type ConflictError struct {
	// Count is the number of keys, or without a key of distinct rows. Reasons divides it.
	Count   int64
	Reasons map[Reason]int64
	// Sample holds values, and so must not be stored in history.
	Sample []Conflict
	// Send is the request's field that settles it: "key" or "on_conflict".
	Send string
}

func (e *ConflictError) Error() string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(e.Reasons)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", explanations[reason], e.Reasons[reason]))
	}
	return fmt.Sprintf("The change cannot be taken out without guessing. In conflict: %s.", strings.Join(parts, "; "))
}

// Unwrap returns the refusal as a Conflict problem.
func (e *ConflictError) Unwrap() error {
	refusal := problem.Conflict.Errorf("%s", e.Error())
	switch {
	case e.Send == "key":
		return refusal.Hintf("Send key with the columns that identify one row.")
	case e.Reasons[Gone] > 0:
		return refusal.Hintf(`Send key with the columns that identify one row, or on_conflict "keep_later" ` +
			`to leave those rows as they are.`)
	}
	return refusal.Hintf(`Send on_conflict "keep_later" to keep the later writes there, or "restore" ` +
		`to put back what was there before the change.`)
}

func needsKey(reason Reason, count int) error {
	return &ConflictError{Count: int64(count), Reasons: map[Reason]int64{reason: int64(count)}, Send: "key"}
}

// conflict notes one, and reports whether the request says to restore all the same.
func (m *merger) conflict(reason Reason, change int) bool { return m.conflictOver(reason, change, nil) }

// conflictOver is conflict with the row to show for the head, if that is not among the group's.
func (m *merger) conflictOver(reason Reason, change int, now cell.Encoded) bool {
	m.tally.conflicts[reason]++
	if len(m.tally.sample) < sampleSize {
		shown := Conflict{reason, m.show(stateBefore(change)), m.show(stateAfter(change)), m.show(m.head)}
		if now != nil {
			shown.Now = m.appendShown(nil, now)
		}
		m.tally.sample = append(m.tally.sample, shown)
	}
	return m.plan.request.OnConflict == Restore
}

func (g *group) show(state int) []map[string]any {
	shown := []map[string]any{}
	for _, d := range g.rows {
		for range min(d.copies[state], sampleRows-len(shown)) {
			shown = g.appendShown(shown, d.row)
		}
	}
	return shown
}

func (g *group) appendShown(shown []map[string]any, row cell.Encoded) []map[string]any {
	if len(row) > sampleRowBytes {
		return shown
	}
	return append(shown, cell.RowToJSON(g.layout.columns, row.DecodeRow(g.layout.columns)))
}

func (t *tally) conflictCount() (count int64) {
	for _, n := range t.conflicts {
		count += n
	}
	return count
}

// refusal returns the error for an outcome that must not be written, or nil.
func (p *Plan) refusal() error {
	t := &p.outcome.tally
	keyOnly := t.needsKey
	for _, c := range t.changes {
		switch {
		case c.crossings() > 0 && p.versions == nil:
			return needsKey(Crossed, c.crossings())
		case c.mayHaveUpdated() && p.layout.selected != nil:
			return needsKey(Unmatched, c.matching.removed)
		}
		keyOnly = keyOnly || c.gone > 0 && c.mayHaveUpdated()
	}
	refusal := &ConflictError{Count: t.conflictCount(), Reasons: t.conflicts, Sample: t.sample, Send: "on_conflict"}
	if keyOnly {
		refusal.Send = "key"
	} else if refusal.Count == 0 || p.request.OnConflict == KeepLater || p.request.OnConflict == Restore {
		if t.missingValue != "" {
			return cannotPutBack(fmt.Errorf("%w %q", parquetfile.ErrRequired, t.missingValue))
		}
		return nil
	}
	return refusal
}
