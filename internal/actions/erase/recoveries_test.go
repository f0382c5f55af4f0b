package erase_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/produce"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
	"github.com/backfloe/backfloe/internal/pasttable"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/tabletest"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Each case starts from a table whose version 3 deleted the rows 2 and 3, and from which row 2 was then erased.
func TestNoRecoveryBringsAnErasedRowBack(t *testing.T) {
	other := testlake.Name("sales.other")
	all := []string{"1", "3", "4", "5"}
	recoveries := map[string]func(l *lake, deletion string){
		"rollback": func(l *lake, _ string) {
			result := l.call("rollback", fields{"table": orders, "version": 2})
			assert.Equal(l.T, "overwrite", result.Get("tables.0.mode").Str)
			assert.Len(l.T, result.Get("tables.0.discards").Array(), 1, "the erasure is not among the writes that go")
		},
		"rollback by overwrite": func(l *lake, _ string) {
			l.call("rollback", fields{"table": orders, "version": 2, "mode": "overwrite"})
		},
		"rollback of rows": func(l *lake, _ string) {
			l.call("rollback", fields{"table": orders, "version": 2, "where": "id < 4"})
		},
		"rollback of a namespace": func(l *lake, deletion string) {
			l.call("rollback", fields{"namespace": "sales", "commit_id": deletion, "before": true})
		},
		"revert": func(l *lake, _ string) { l.call("revert", fields{"table": orders, "version": 3}) },
		"revert by key": func(l *lake, _ string) {
			l.call("revert", fields{"table": orders, "version": 3, "key": []string{"id"}, "where": "id < 4"})
		},
		"undo": func(l *lake, deletion string) { l.call("undo", fields{"commit_id": deletion}) },
		"clone and swap": func(l *lake, _ string) {
			l.call("clone", fields{"table": orders, "version": 2, "as": other})
			l.call("swap", fields{"table": orders, "with": other})
		},
		"rollback from the bucket's versions": func(l *lake, _ string) {
			require.NoError(l.T, l.Bucket.Delete(l.Ctx, l.Files(l.Meta(orders).Location()+"/data")...))
			l.Clock.Pass(time.Minute)
			l.call("heal", fields{"table": orders})
			for _, location := range l.search() {
				if _, err := l.Bucket.Stat(l.Ctx, location); err == nil {
					assert.NotContains(l.T, location, "/data/", "heal put a file with the row back")
				}
			}
			l.call("rollback", fields{"table": orders, "version": 2})
		},
	}
	deletions := map[string]struct {
		format int
		delete func(*tabletest.Table, ...int64) *metadata.Snapshot
	}{
		"copy on write": {1, (*tabletest.Table).DeleteCopyOnWrite},
		"positions":     {2, (*tabletest.Table).DeleteByPosition},
		"equality":      {2, (*tabletest.Table).DeleteByEquality},
		"vectors":       {3, (*tabletest.Table).DeleteByPosition},
	}
	for kind, how := range deletions {
		for name, recovery := range recoveries {
			t.Run(kind+"/"+name, func(t *testing.T) {
				l := newLake(t)
				how.delete(l.fill(orders, tabletest.Definition{FormatVersion: how.format}), 2, 3)
				deletion := l.call("history", fields{"table": orders}).Get("versions.0.commit_id").Str
				result := l.erase(false)
				assert.EqualValues(t, 0, result.Get("tables.0.rows_removed").Int())
				assert.EqualValues(t, 1, result.Get("tables.0.stored_rows").Int())
				l.requireIDs(orders, "1", "4", "5")
				l = lakeOn(t, l.Options)
				recovery(l, deletion)
				l.requireIDs(orders, all...)
			})
		}
	}
}

func TestNoReadOfThePastShowsAnErasedRow(t *testing.T) {
	l := newLake(t)
	l.fill(orders, tabletest.Definition{})
	past := pasttable.New(l.W, l.services.Snapshots)
	load := func(name string) (warehouse.Loaded, error) {
		table, err := past.Find(l.Ctx, orders.Parent().Child(name))
		require.NoError(t, err)
		return table.Load(l.Ctx)
	}
	changes, err := load("orders#v0..v2")
	require.NoError(t, err)
	require.Len(t, tabletest.Scan(t, l.Bucket, changes.Table), 5)
	_, err = load("orders#v1")
	require.NoError(t, err)

	assert.EqualValues(t, 1, l.erase(false).Get("tables.0.rows_removed").Int())
	l.requireIDs(orders, "1", "3", "4", "5")
	assert.JSONEq(t, "[1,3]", l.call("preview", fields{"table": orders, "version": 1}).Get("rows.#.id").Raw)
	diff := l.call(
		"diff",
		fields{"table": orders, "from": fields{"version": 0}, "to": fields{"version": 2}, "rows": true},
	)
	assert.EqualValues(t, 4, diff.Get("rows_added").Int())
	assert.NotContains(t, diff.Raw, telltale)
	tooLarge := fields{"table": orders, "from": fields{"version": 1}, "rows": true, "max_bytes": 1}
	assert.False(t, l.call("diff", tooLarge).Get("sql").Exists(), "an engine would show the row")
	assert.Empty(t, l.call("blame", fields{"table": orders, "where": "id = 2"}).Get("changes").Array())
	assert.Len(t, l.call("blame", fields{"table": orders, "where": "id = 1"}).Get("changes").Array(), 1)

	changes, err = load("orders#v0..v2")
	require.NoError(t, err)
	assert.Len(t, tabletest.Scan(t, l.Bucket, changes.Table), 4, "the table from before the erasure is not reused")
	_, err = load("orders#v1")
	require.ErrorIs(t, err, problem.NotRestorable)
	_, err = load("orders#v3")
	require.NoError(t, err)

	assert.Equal(t, "erase", l.call("history", fields{"table": orders}).Get("versions.0.operation").Str)
	for name, request := range map[string]fields{"undo": {"table": orders}, "revert": {"table": orders, "version": 3}} {
		_, err = l.try(name, request)
		require.ErrorContains(t, err, "can't be undone")
	}
}

func TestNoCommitLeadsAnEngineToAnErasedRow(t *testing.T) {
	l := newLake(t)
	table := l.fill(orders, tabletest.Definition{})
	old, oldFile := table.Head(), testlake.Load(t, l.W, orders).MetadataLocation
	begunBefore := l.Stage(orders, false, tablerows.Load{Rows: rows(6)})
	l.erase(false)

	for name, updates := range map[string][]metadata.Update{
		"the engine's own rollback": {setRef("main", "branch", old)},
		"a new branch":              {setRef("audit", "branch", old)},
		"a new tag":                 {setRef("then", "tag", old)},
	} {
		_, err := l.W.CommitTable(l.Ctx, warehouse.Request{Name: orders, Updates: updates})
		require.ErrorContains(t, err, "rows that were erased", name)
	}
	_, err := l.W.CommitTable(l.Ctx, begunBefore)
	require.ErrorIs(t, err, problem.CommitFailed, "an engine tries such a commit again")

	// A new snapshot that takes the old one's manifests, as a cherry-pick or add_files would.
	table.Meta = l.Meta(orders)
	table.Commit = func(updates []metadata.Update) *metadata.Table {
		_, err := l.W.CommitTable(l.Ctx, warehouse.Request{Name: orders, Updates: updates})
		require.ErrorContains(t, err, "rows that were erased")
		return table.Meta
	}
	table.Restored(table.Head(), old)
	table.Change(addingAgain(table, old))

	_, err = l.W.Register(l.Ctx, record.KindTable, orders, oldFile, true)
	require.ErrorContains(t, err, "rows that were erased")
	newest := testlake.Load(t, l.W, orders).MetadataLocation
	l.Drop(orders, false)
	_, err = l.W.Register(l.Ctx, record.KindTable, orders, oldFile, false)
	require.ErrorContains(t, err, "rows that were erased")
	_, err = l.W.Register(l.Ctx, record.KindTable, orders, newest, false)
	require.NoError(t, err)
	l.append(orders, 6)
	l.requireIDs(orders, "1", "3", "4", "5", "6")
}

func addingAgain(table *tabletest.Table, old *metadata.Snapshot) produce.Change {
	change := produce.Change{Operation: "append"}
	for _, entry := range table.Entries(old) {
		change.Add = append(change.Add, entry.DataFile())
	}
	return change
}

func TestSparkIsHandedNoStateWithAnErasedRow(t *testing.T) {
	l := newLake(t)
	l.fill(orders, tabletest.Definition{}).DeleteCopyOnWrite(2, 3)
	l.services.Rollback.MaxMergeBytes = 1
	request := fields{"table": orders, "version": 3, "key": []string{"id"}, "where": "id < 4"}
	_, err := l.try("revert", request)
	require.NotNil(t, problem.From(err).HandOver)
	l.erase(false)
	_, err = l.try("revert", request)
	assert.Nil(t, problem.From(err).HandOver)
	assert.Contains(t, problem.From(err).WithHint(), "erased rows")
}

func TestSparkCannotStageWhatItReadBeforeAnErasure(t *testing.T) {
	l := newLake(t)
	table := l.Create(orders, tabletest.Definition{})
	table.Append(rows(1, 2, 3)...)
	table.DeleteCopyOnWrite(2, 3)
	l.services.Rollback.MaxMergeBytes = 1
	handOver := func(request fields) string {
		_, err := l.try("revert", request)
		require.NotNil(t, problem.From(err).HandOver, "%v", err)
		branch := problem.From(err).HandOver.Staged
		l.Commit(orders, setRef(branch, "branch", l.Meta(orders).Head("main")))
		return branch
	}
	// Another table's files stand for those that Spark writes.
	spark := l.Create(testlake.Name("work.output"), tabletest.Definition{})
	insert := func(branch string, ids ...int) error {
		meta := l.Meta(orders)
		change := addingAgain(spark, spark.Append(rows(ids...)...))
		change.NowMs = meta.LastUpdatedMs()
		id, snapshot, err := change.Write(l.Ctx, table.Store, meta, meta.Head(branch))
		require.NoError(t, err)
		_, err = l.W.CommitTable(l.Ctx, warehouse.Request{Name: orders, Updates: []metadata.Update{
			metadata.AddSnapshot(snapshot),
			metadata.SetRef(branch, metadata.Ref{Type: metadata.BranchRef, SnapshotID: id}),
		}})
		return err
	}

	request := fields{"table": orders, "version": 2, "key": []string{"id"}, "where": "id < 4"}
	branch := handOver(request)
	l.erase(false)
	require.ErrorContains(t, insert(branch, 1, 2, 3), "before rows were erased")
	request["staged"] = branch
	_, err := l.try("revert", request)
	require.ErrorIs(t, err, problem.Conflict)
	l.requireIDs(orders, "1")

	l.Replace(orders, 7, 8, 9)
	l.Replace(orders, 9)
	version := l.W.Cached().Find(record.KindTable, orders).Version
	branch = handOver(fields{"table": orders, "version": version, "key": []string{"id"}, "where": "id < 9"})
	require.NoError(t, insert(branch, 7, 8, 9), "a hand-over from after the erasure")
}
