package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/rowmerge"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// DefaultMaxMergeBytes is the most that a revert or a partial rollback reads of a table, unless a setting raises it.
const DefaultMaxMergeBytes = 4 << 30

// InSpark controls the hand-over to Spark of work by rows that is too large, or whose files can't be read here.
type InSpark struct {
	MaxBytes   int64  `json:"max_bytes,omitempty" help:"Give SQL for Spark rather than read more than this (default and at most: the max-merge-size setting)"`
	SQLCatalog string `json:"sql_catalog,omitempty" help:"This catalog's name in Spark, for that SQL (default: its current one)"`
	Staged     string `json:"staged,omitempty" help:"Publish this branch, which that SQL wrote for the same request"`
}

func (s InSpark) check(merges bool) error {
	switch {
	case s.MaxBytes < 0:
		return problem.BadRequest.Errorf("max_bytes is negative").Hintf("Leave it out for the default.")
	case s.Staged != "" && !merges:
		return problem.BadRequest.Errorf("staged goes only with a revert or a partial rollback").
			Hintf("Send the request that gave the SQL, with staged added.")
	}
	return nil
}

// stagedWork is a branch that a request asks to publish.
type stagedWork struct {
	branch   string
	snapshot *metadata.Snapshot
	// head is the table now. The merge is planned for the head that Spark started from.
	head tablefiles.State
}

const handOverAgain = "Send the request without staged, run the SQL that it gives, and publish that."

func (s InSpark) branches() []string {
	return strings.FieldsFunc(s.Staged, func(r rune) bool { return r == ',' })
}

// baseOf returns the head that Spark started a staging branch from.
func baseOf(branch string) (int64, error) {
	rest, isStaging := strings.CutPrefix(branch, metadata.StagingPrefix)
	digits, _, _ := strings.Cut(rest, "_")
	base, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || !isStaging {
		return 0, problem.BadRequest.Errorf("%.100q is not a staging branch", branch).Hintf(handOverAgain)
	}
	return int64(base), nil
}

func errNotStaged(what string) error {
	return problem.Conflict.Errorf("there is no branch %s: Spark has not written it, or it has been published", what).
		Hintf("Look at history. If it has not been published, run the SQL to its end first.")
}

// startFromStaged makes a new merge begin where Spark did, if the request publishes a branch of its table.
func (p *plan) startFromStaged(m *merge) error {
	head := m.request.Head
	for _, branch := range p.inSpark.branches() {
		base, err := baseOf(branch)
		if err != nil {
			return err
		}
		if !head.Table.Refs()[branch].IsBranch() {
			continue
		}
		m.staged = &stagedWork{branch, head.Table.Head(branch), head}
		if m.request.Head.Snapshot = head.Table.Snapshot(base); m.request.Head.Snapshot == nil {
			return problem.Conflict.Errorf("the snapshot that Spark started from has been expired").Hintf(handOverAgain)
		}
	}
	return nil
}

// checkAllStaged refuses a planned request that names a branch which none of its tables has.
func (p *plan) checkAllStaged() error {
	found := map[string]bool{}
	for _, m := range p.merges.byTable {
		if m != nil && m.staged != nil {
			found[m.staged.branch] = true
		}
	}
	for _, branch := range p.inSpark.branches() {
		if !found[branch] {
			return errNotStaged(fmt.Sprintf("%.100q", branch))
		}
	}
	return nil
}

// joinHandOvers makes one refusal of several tables' hand-overs. If there are other refusals it returns those,
// since Spark's work would be in vain.
func joinHandOvers(refusals []error) []error {
	others := slices.DeleteFunc(slices.Clone(refusals),
		func(err error) bool { return problem.From(err).HandOver != nil })
	if len(others) > 0 {
		return others
	}
	var statements, branches []string
	for _, refusal := range refusals {
		work := problem.From(refusal).HandOver
		statements = append(statements, work.Spark...)
		branches = append(branches, work.Staged)
	}
	why := problem.From(refusals[0]).Message
	if len(refusals) > 1 {
		why += fmt.Sprintf(". The same goes for %s of the run", plural(len(refusals)-1, "more table", "more tables"))
	}
	return []error{errHandOver(why, statements, strings.Join(branches, ","))}
}

func errHandOver(why string, statements []string, staged string) error {
	refusal := problem.UnprocessableEntity.Errorf("%s", why)
	refusal.HandOver = &problem.HandOver{Spark: statements, Staged: staged}
	return refusal.Hintf("Run this SQL in Spark. Then send the same request with staged %s, to publish the result.",
		staged)
}

// chooseWorker comes between planning a merge and reading any rows. It lets the merge go on here, gives it
// Spark's result, or returns the error that has the SQL.
func (p *plan) chooseWorker(ctx context.Context, m *merge, table *timeline.Table) error {
	if m.staged != nil {
		return m.adoptStaged(ctx, p.catalog, table)
	}
	if !m.rows.NeedsRows() {
		return nil
	}
	var why, otherwise string
	most := min(cmp.Or(p.inSpark.MaxBytes, p.maxMergeBytes), p.maxMergeBytes)
	if err := m.rows.Readable(); err != nil {
		why = "it can't be done here (" + strings.TrimSuffix(err.Error(), ".") + ")"
		otherwise = "A rollback of the whole table reads no rows."
	} else if m.rows.Cost.Bytes > most {
		why = fmt.Sprintf("it would read %d bytes, and the limit is %d", m.rows.Cost.Bytes, most)
		otherwise = "To do it here, raise the max-merge-size setting, and max_bytes if you sent it."
	} else {
		return nil
	}
	if p.inSpark.Staged != "" {
		return errNotStaged("of that name in " + table.Name().String())
	}
	refusal := fmt.Sprintf("%s was not changed: %s", table.Name(), why)
	work, branch, err := m.handOver(ctx, p.catalog, table)
	if errors.Is(err, problem.BadRequest) {
		return problem.UnprocessableEntity.Errorf("%v. Spark can't do it the same way, because %v", refusal, err).
			Hintf("%s", strings.TrimSpace(problem.From(err).Hint+" "+otherwise))
	}
	if err != nil {
		return err
	}
	statements, err := work.Statements(strings.TrimSpace(p.inSpark.SQLCatalog), table.Name(), branch)
	if err != nil {
		return err
	}
	return errHandOver(refusal, statements, branch)
}

// handOver returns the work for Spark and its branch. The name has the head that Spark starts from, and a digest
// that changes with anything that would change the result.
func (m *merge) handOver(
	ctx context.Context, catalog *warehouse.State, table *timeline.Table,
) (*rowmerge.HandOver, string, error) {
	work, err := m.rows.HandOver(ctx,
		func(s *metadata.Snapshot) (string, error) { return versionSuffix(ctx, table, s) })
	if err != nil {
		return nil, "", err
	}
	work.GoneIsReverted = m.afterPart && work.RefuseConflicts
	statements, err := work.Statements("", ident.Name{table.ID}, "branch")
	head := work.Head()
	digest := warehouse.Digest(m.branch, statements, head.Schema.JSON(), head.Table.DefaultSpec().ID)
	branch := fmt.Sprintf("%s%x_%s", metadata.StagingPrefix, uint64(head.Snapshot.ID), digest)
	return work, branch + catalog.StagingSuffix(table.UUID), err
}

// versionSuffix makes of a table's name that of a version which left main at a snapshot. It is "" if none did.
func versionSuffix(ctx context.Context, table *timeline.Table, snapshot *metadata.Snapshot) (string, error) {
	version, err := table.Arrival(ctx, snapshot, metadata.MainBranch)
	if err != nil || version == nil || version.Head.SnapshotID == nil || *version.Head.SnapshotID != snapshot.ID {
		return "", err
	}
	return fmt.Sprintf("#v%d", version.Version), nil
}

func (m *merge) adoptStaged(ctx context.Context, catalog *warehouse.State, table *timeline.Table) error {
	work, branch, err := m.handOver(ctx, catalog, table)
	if err != nil && !errors.Is(err, problem.BadRequest) {
		return err
	}
	if branch != m.staged.branch {
		return problem.Conflict.Errorf("the branch %s was written for another request, or before an erasure or a "+
			"change of the schema or the partitioning", m.staged.branch).
			Hintf("Send the very request that gave the SQL. If this is it: " + handOverAgain)
	}
	m.warnf("Spark did the work, so the counts are of whole files. Its output has the conflicts.")
	if work.Head().Table.FormatVersion() >= 3 {
		m.warnf("The rows that Spark wrote get new row ids.")
	}
	return m.rows.Adopt(ctx, work, m.staged.snapshot, m.staged.head)
}

// explain turns an error in publishing into the one that users see.
func (s *stagedWork) explain(err error) error {
	switch {
	case s == nil:
	case errors.Is(err, rowmerge.ErrNotStaged):
		return problem.Conflict.Errorf("the branch %s does not hold the SQL's result: Spark has not finished, "+
			"or something else was written there", s.branch).Hintf("Run all of the SQL again. It resets the branch.")
	case errors.Is(err, rowmerge.ErrTouched), errors.Is(err, rowmerge.ErrReshaped):
		return problem.Conflict.Errorf("the branch %s is out of date: %v", s.branch, err).
			Hintf("Nothing was changed. Pause what writes or compacts those rows. " + handOverAgain)
	}
	return err
}

// moved reports whether the branch is no longer where it was found.
func (s *stagedWork) moved(table *metadata.Table) bool {
	return s != nil && snapshotText(table.Head(s.branch)) != snapshotText(s.snapshot)
}
