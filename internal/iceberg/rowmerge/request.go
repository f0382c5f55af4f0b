// Package rowmerge takes a change out of a table and keeps the changes after it.
//
// A change took the table from a state Before to a state After, and the table is now at its head. Where
// the manifests show that nothing since has come near the change, whole files are removed and brought
// back. Otherwise the files that differ are read, their rows are grouped by key in temporary files, and
// each group is merged three ways. The result is one overwrite snapshot, which the caller commits.
package rowmerge

import (
	"cmp"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
)

// RevertsKey, in a snapshot's summary, lists with commas the snapshots that it takes out whole.
const RevertsKey = "backfloe.reverts-snapshot-id"

// OnConflict says what to do where a later write and the revert disagree.
type OnConflict string

// The ways to settle a conflict. The empty value refuses.
const (
	Refuse    OnConflict = "refuse"
	KeepLater OnConflict = "keep_later"
	Restore   OnConflict = "restore"
)

// Request says which table to work on, and how.
type Request struct {
	Head tablefiles.State
	// Schema is the one to write, and nil for the head's. A column that a change dropped gets its values
	// back if Schema has it under its old field id.
	Schema *metadata.Schema
	// Key names the columns that identify a row. Without it the schema's identifier fields do, or else
	// the row ids of format 3.
	Key []string
	// Columns and Where, if set, limit the work to those cells and rows.
	Columns    []string
	Where      string
	OnConflict OnConflict
	// InEffect says that the head has the changes even if it does not descend from them, as when a pointer
	// rollback took them out and was itself reverted.
	InEffect bool
}

// Change is a step from one state of a table to another. Each state has the schema that the table had then.
type Change struct {
	Before, After tablefiles.State
	// Appended says that After is an append whose parent has expired. Before's snapshot is then not used.
	Appended bool
}

// ChangeOf returns the change that one snapshot made.
func ChangeOf(head tablefiles.State, snapshot *metadata.Snapshot) (Change, error) {
	after := tablefiles.State{Table: head.Table, Snapshot: snapshot, Schema: head.Schema, Finder: head.Finder}
	if snapshot.SchemaID != nil {
		after.Schema = cmp.Or(head.Table.Schema(*snapshot.SchemaID), head.Schema)
	}
	change := Change{Before: after, After: after}
	change.Before.Snapshot = nil
	if snapshot.ParentID != nil {
		change.Before.Snapshot = head.Table.Snapshot(*snapshot.ParentID)
	}
	// Some writers clear the parent's id when they expire it, so an append is never taken for a first snapshot.
	if change.Before.Snapshot == nil && snapshot.Operation() == "append" {
		change.Appended = true
	} else if change.Before.Snapshot == nil && !isFirst(snapshot) {
		return change, parentExpired(snapshot)
	}
	return change, nil
}

// isFirst reports whether a snapshot has no parent, and its summary shows no trace of one.
func isFirst(snapshot *metadata.Snapshot) bool {
	summary := snapshot.Summary()
	count := func(key string) string { return cmp.Or(summary[key], "0") }
	return snapshot.ParentID == nil && count("deleted-data-files") == "0" &&
		count("total-data-files") == count("added-data-files")
}

func parentExpired(snapshot *metadata.Snapshot) error {
	return problem.NotRestorable.Errorf(
		"Snapshot %d cannot be reverted: its parent has expired, and with it the rows as they were.", snapshot.ID).
		Hintf("Load those rows again from where they came from.")
}

// Result says what a plan does to the head.
type Result struct {
	// Unchanged says that there is nothing to write.
	Unchanged bool
	// ByRows says that rows were read. Only then are the next four counted.
	ByRows                                 bool
	RowsRestored, RowsRemoved, RowsUpdated int64
	// Conflicts counts those that OnConflict settled.
	Conflicts int64
	// Uncompared says that later writes came near the change, and whole files were used all the same, because
	// the rows can't be compared here.
	Uncompared bool
	// Files has the head's files that go, and the earlier files that come back whole.
	Files tablefiles.Delta
	// Copy and Rewrite count the files that are copied, and those that are written again with other rows.
	Copy, Rewrite tablefiles.Stats
	// Unseen lists, newest first, the later snapshots that deleted or updated rows without seeing those
	// that come back.
	Unseen []int64
}

func sameSnapshot(a, b *metadata.Snapshot) bool {
	return a == b || a != nil && b != nil && a.ID == b.ID
}

// joinAdjacent makes one change of each series that has no other commit inside it.
func joinAdjacent(changes []Change) (joined []Change) {
	for _, change := range changes {
		last := len(joined) - 1
		if last >= 0 && !change.Appended && !joined[last].Appended &&
			sameSnapshot(joined[last].After.Snapshot, change.Before.Snapshot) {
			joined[last].After = change.After
		} else {
			joined = append(joined, change)
		}
	}
	return joined
}

// The states in play are numbered from the oldest: each change's Before and After, and then the head.
func stateBefore(change int) int { return 2 * change }
func stateAfter(change int) int  { return 2*change + 1 }

// span is the states from one up to, but not including, another.
type span struct{ from, to int }

func (s span) has(state int) bool { return s.from <= state && state < s.to }

func (s span) addedByChange() bool { return s.from%2 == 1 }

func (s span) removedByChange(head int) bool { return s.to%2 == 1 && s.to < head }
