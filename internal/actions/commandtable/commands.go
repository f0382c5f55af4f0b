// Package commandtable lets any engine run a statement, by inserting it into the table "#commands" of a namespace.
// The table "#results" shows what became of it. Neither is in the log: their files lie in the caller's scratch folder.
package commandtable

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/statement"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/pasttable"
	"github.com/backfloe/backfloe/internal/scratch"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

var commandColumns = []iceberg.NestedField{{ID: 1, Name: "statement", Type: iceberg.StringType{}}}

// service has what the two tables of every namespace share.
type service struct {
	w       *warehouse.Warehouse
	scratch *scratch.Space
	actions action.Table
}

// Add gives every namespace the two tables.
func Add(past *pasttable.Service, w *warehouse.Warehouse, actions action.Table) {
	s := &service{w, past.Scratch, actions}
	past.Add("commands", s.commands)
	past.Add("results", s.results)
}

// commands is a table that is always empty, so that one INSERT never conflicts with another.
func (s *service) commands(ctx context.Context, namespace *record.Object) *pasttable.Table {
	load := func(ctx context.Context) (warehouse.Loaded, error) {
		def := scratch.Definition{
			UUID: scratch.UUID(namespace.ID, "commands"), Columns: commandColumns,
			Comment: "Insert one statement to run it. #results has what became of it.",
		}
		return s.scratch.Make(ctx, def.UUID, func(ctx context.Context, _ string) (*metadata.Table, error) {
			inbox := s.scratch.Inbox(ctx)
			// On a local disk, DuckDB doesn't make the folder for its manifests.
			if err := s.w.Files().Put(ctx, objstore.Join(inbox, "metadata", "placeholder"), nil); err != nil {
				return nil, err
			}
			return s.scratch.Empty(def, inbox)
		})
	}
	commit := func(ctx context.Context, request warehouse.Request) (warehouse.Loaded, error) {
		if err := s.admit(ctx); err != nil {
			return warehouse.Loaded{}, asRefusal(err)
		}
		// Loading first leaves nothing that could fail once the statement has run.
		empty, err := load(ctx)
		if err != nil {
			return empty, err
		}
		return empty, asRefusal(s.insert(ctx, namespace, empty.Table, request.Updates))
	}
	return &pasttable.Table{Load: load, Commit: commit, Access: pasttable.Access{Writable: s.admit(ctx) == nil}}
}

// admit refuses a caller who may write nowhere. Each statement then asks for its own role, on what it names.
func (s *service) admit(ctx context.Context) error {
	writer := auth.Enforce(ctx, auth.Needs(auth.Write).Filtered())
	if s.w.Authorizer(writer).Admit(s.w.Cached()) == nil {
		return nil
	}
	return problem.Forbidden.Errorf("%s lacks the role write, and so can't run commands", caller.From(ctx).User).
		Hintf("An admin can give a role with `catalog grant`. Reading #history and #dropped takes only read.")
}

// insert runs the statement that a commit adds, unless this commit was sent before.
func (s *service) insert(
	ctx context.Context, namespace *record.Object, table *metadata.Table, updates []metadata.Update,
) error {
	snapshot, err := appended(updates)
	if snapshot == nil {
		return err
	}
	file := s.outcomeFile(ctx, namespace, snapshot.ID)
	earlier, err := s.readOutcome(ctx, file)
	if err != nil {
		return err
	}
	text, found, err := s.readStatement(ctx, table, snapshot)
	switch {
	// An engine deletes the files of a commit that it thinks failed.
	case earlier != nil && (err != nil || text == earlier.Statement):
		return earlier.refusal()
	case earlier != nil:
		return problem.BadRequest.Errorf("the snapshot id %d was already used for another statement", snapshot.ID).
			Hintf("Nothing was run. Insert the statement again, which gives it a new id.")
	case err != nil || !found:
		return err
	}
	key := fmt.Sprintf("command-%s-%d", warehouse.Digest(caller.From(ctx).User), snapshot.ID)
	request := statement.Request{
		Statement: text, Namespace: namespace.Name(), Options: action.Options{IdempotencyKey: key},
	}
	began := s.w.Now()
	result, err := action.Run[statement.Result](ctx, s.actions, statement.Name, request)
	if err != nil && !problem.IsRefusal(err) {
		return err
	}
	ended := newOutcome(began, text, result, err)
	if err := s.writeOutcome(ctx, file, ended); err != nil {
		if ended.Status == listed || ended.Status == action.Planned {
			return problem.Unavailable(err) // Its result is all that it was run for.
		}
		s.w.Logger().WarnContext(ctx, "a command's outcome is missing from #results", "error", err)
	}
	return ended.refusal()
}

// asRefusal makes every refusal a 400. Engines retry a 409, and put words of their own in place of a 404's.
func asRefusal(err error) error {
	if !problem.IsRefusal(err) {
		return err
	}
	refusal := problem.From(err)
	return problem.BadRequest.Errorf("%s", refusal.Message).Hintf("%s", refusal.Hint)
}
