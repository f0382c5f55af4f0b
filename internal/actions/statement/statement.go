// Package statement is the action sql. It reads one of the recovery statements of Delta, Snowflake and BigQuery,
// and runs the action that it stands for, under that action's own rule.
package statement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/rollback"
	"github.com/backfloe/backfloe/snapshots"
)

// Name is the action's name.
const Name = "sql"

// Action declares the action sql, which can run the others.
func Action(w *warehouse.Warehouse, all *action.Table) action.Action {
	run := func(ctx context.Context, request Request) (*Result, error) { return execute(ctx, w, *all, request) }
	return action.Changes(Name, auth.Needs(auth.Read).Filtered(),
		"Run a statement such as RESTORE, UNDROP or DESCRIBE HISTORY, and give the result of the action it stands for",
		run, `"DESCRIBE HISTORY sales.orders LIMIT 5"`, `"RESTORE TABLE orders TO VERSION AS OF 5" --namespace sales`)
}

// Request is one statement, with what a SQL session would know.
type Request struct {
	Statement string         `json:"statement" arg:"STATEMENT" help:"One statement, such as RESTORE TABLE sales.orders TO VERSION AS OF 5"`
	Namespace ident.Name     `json:"namespace,omitempty" names:"namespace" help:"The namespace of a table that is named without one"`
	Timezone  string         `json:"timezone,omitempty" help:"The zone of a time that names none, such as UTC or Asia/Seoul"`
	Tabular   bool           `json:"tabular,omitempty" help:"Give the result as columns and rows"`
	Describe  bool           `json:"describe,omitempty" help:"Run nothing, and give only the columns of the tabular result"`
	CountFrom snapshots.Time `json:"count_from,omitempty" help:"The time that CURRENT_TIMESTAMP and OFFSET count from (default: now)"`

	SQLCatalog string `json:"sql_catalog,omitempty" help:"This catalog's name in SQL (default: any first part of a name that is no namespace)"`
	MaxBytes   int64  `json:"max_bytes,omitempty" help:"Give SQL for Spark rather than read more than this (default and at most: the max-merge-size setting)"`
	Staged     string `json:"staged,omitempty" help:"Publish this branch, which that SQL wrote for the same statement"`
	action.Options
}

// Summary is what can be told of a statement without a catalog.
type Summary struct {
	// Action is the name of the action that it stands for.
	Action string
	DryRun bool
}

// Summarize reads a statement without running it.
func Summarize(text string) (Summary, error) {
	parsed, err := parse(text)
	if err != nil {
		return Summary{}, err
	}
	return Summary{parsed.action(), parsed.DryRun}, nil
}

func execute(ctx context.Context, w *warehouse.Warehouse, all action.Table, request Request) (*Result, error) {
	parsed, err := parse(request.Statement)
	if err != nil {
		return nil, err
	}
	if request.Describe {
		return emptyResult(parsed), nil
	}
	request.DryRun = request.DryRun || parsed.DryRun
	if request.Staged != "" && parsed.Restore == nil && parsed.Revert == nil {
		return nil, problem.BadRequest.Errorf("staged goes only with RESTORE and REVERT").Hintf("Leave it out.")
	}
	times := clock{now: w.Now(), zone: request.Timezone, fixed: request.CountFrom != ""}
	if times.fixed {
		if times.now, err = times.read(string(request.CountFrom)); err != nil {
			return nil, err
		}
	}
	// The statement may not use the request's namespace at all, so no role is asked for there.
	names := &catalogNames{ctx: auth.Enforce(ctx, auth.SignedIn), w: w}
	t := translator{
		names: resolver{
			namespace: request.Namespace, catalog: request.SQLCatalog, lookUp: names.lookUp, nested: names.nested,
		},
		clock:   times,
		options: request.Options,
		inSpark: rollback.InSpark{MaxBytes: request.MaxBytes, SQLCatalog: request.SQLCatalog, Staged: request.Staged},
	}
	inner, err := t.request(parsed)
	if names.err != nil {
		return nil, names.err
	}
	if err != nil {
		return nil, err
	}
	result, err := all.RunTyped(ctx, parsed.action(), inner)
	if parsed.Clone != nil && parsed.Clone.IfNotExists && errors.Is(err, problem.AlreadyExists) {
		result = &rollback.Result{
			Status: action.Unchanged, Tables: []rollback.TableResult{}, Warnings: []string{fmt.Sprintf("%v.", err)},
		}
	} else if err != nil {
		return nil, inSQLTerms(withoutWorkForDryRun(request, err))
	}
	return newResult(result, request.Tabular), nil
}

// clauseHints has the clause for each field that the actions' hints ask for.
var clauseHints = strings.NewReplacer(
	"Send key with", "Add KEY (…) with", "Send key,", "Add KEY (…),", "Send on_conflict", "Add ON CONFLICT",
	"on_conflict", "ON CONFLICT", `"keep_later"`, "KEEP LATER", `"restore"`, "RESTORE",
)

func inSQLTerms(err error) error {
	if refusal, ok := errors.AsType[*problem.Error](err); ok {
		return refusal.Hintf("%s", clauseHints.Replace(refusal.Hint))
	}
	return err
}

// withoutWorkForDryRun keeps a SQL client, which can't tell that a statement was a dry run, from starting Spark's job.
func withoutWorkForDryRun(request Request, err error) error {
	if !request.Tabular || !request.DryRun || problem.From(err).HandOver == nil {
		return err
	}
	refusal := problem.From(err).Hintf("Spark can do the work, but has no plan to show. Run it there without DRY RUN.")
	refusal.HandOver = nil
	return refusal
}

// catalogNames reads the catalog when it is first asked about a name. Most statements never ask.
type catalogNames struct {
	ctx   context.Context
	w     *warehouse.Warehouse
	state *warehouse.State
	err   error
}

// read reports whether state is set.
func (c *catalogNames) read() bool {
	if c.state == nil && c.err == nil {
		c.state, c.err = c.w.Read(c.ctx)
	}
	return c.err == nil
}

func (c *catalogNames) nested(kind record.Kind, name ident.Name) ident.Name {
	if !c.read() {
		return nil
	}
	for o := range c.state.Objects() {
		full := o.Name()
		if len(full) == len(name)+1 && (o.Kind == record.KindNamespace) == (kind == record.KindNamespace) &&
			slices.EqualFunc(full[1:], name, strings.EqualFold) && auth.Sees(c.ctx, c.w, o) {
			return full
		}
	}
	return nil
}

func (c *catalogNames) lookUp(kind record.Kind, name ident.Name) presence {
	if !c.read() {
		return absent
	}
	holders := timeline.DroppedAs(c.state, kind, name)
	if live := c.state.Holder(kind, name); live != nil && live.Name().Equal(name) {
		holders = append(holders, live)
	}
	found := absent
	for _, o := range holders {
		if auth.Sees(c.ctx, c.w, o) {
			return visible
		}
		found = hidden
	}
	return found
}
