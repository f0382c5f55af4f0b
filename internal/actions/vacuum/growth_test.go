//go:build unix

package vacuum

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/memory"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/tabletest"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

var growthSize = flag.Int("growth-size", 100_000, "how many commits or tables the benchmarks of growth make")

// countedStore counts reads and listings. Unlike a Faulty it keeps no trace, which would count as memory.
type countedStore struct {
	objstore.Store
	calls, entryReads atomic.Int64
}

func (s *countedStore) Get(ctx context.Context, location string, limit int64) ([]byte, error) {
	s.calls.Add(1)
	if strings.Contains(location, "/_backfloe/log/") {
		s.entryReads.Add(1)
	}
	return s.Store.Get(ctx, location, limit)
}

func (s *countedStore) List(ctx context.Context, folder, after string) iter.Seq2[objstore.Info, error] {
	s.calls.Add(1)
	return s.Store.List(ctx, folder, after)
}

// untraced returns a replica on a store, with the clock and root of options.
func untraced(t testing.TB, options testlake.Options, store objstore.Store) *lake {
	options.Bucket = store
	w := testlake.Open(t, store, func(cfg *warehouse.Config) { cfg.Root, cfg.Now = options.Root, options.Clock.Now })
	return lakeOf(&testlake.Lake{Options: options, T: t, Ctx: t.Context(), W: w})
}

func newUntraced(t testing.TB, root string) *lake {
	l := untraced(t, testlake.Options{Root: root, Clock: &testlake.Clock{Start: time.Now()}}, memory.New())
	l.Namespace(sales)
	return l
}

// inCommitsOf makes tables and then drops or changes them, a number of them to each commit.
func (l *lake) inCommitsOf(perCommit, tables int, change func(*warehouse.Tx, *record.Object, record.Document) error) {
	definition := tabletest.Definition{Schema: idSchema}.TableDefinition()
	write := func(stage func(*warehouse.Tx, ident.Name) error) {
		for from := 0; from < tables; from += perCommit {
			require.NoError(l.T, action.Write(l.Ctx, l.W, warehouse.UpdateOptions{}, func(tx *warehouse.Tx) error {
				for i := from; i < min(from+perCommit, tables); i++ {
					require.NoError(l.T, stage(tx, sales.Child(fmt.Sprint("table_", i))))
				}
				return nil
			}))
		}
	}
	write(func(tx *warehouse.Tx, name ident.Name) error {
		edit := tx.Create(record.KindTable, name)
		table, err := metadata.NewTable(definition, uuid.NewString(), l.Root+"/sales/"+edit.Record().ID, tx.NowMs())
		require.NoError(l.T, err)
		return edit.SetDocument(record.Document{Table: table})
	})
	write(func(tx *warehouse.Tx, name ident.Name) error {
		o := tx.Holder(record.KindTable, name)
		d, err := l.W.Document(l.Ctx, o)
		require.NoError(l.T, err)
		return change(tx, o, d)
	})
}

// purgeMany creates tables with a grant each, purges them, and vacuums until they are forgotten.
func (l *lake) purgeMany(tables int) {
	l.inCommitsOf(500, tables, func(tx *warehouse.Tx, o *record.Object, _ record.Document) error {
		grant := map[string]any{"user:etl": map[string]string{"role": "write"}}
		require.NoError(l.T, tx.SetNote(warehouse.GrantNotes+o.ID, grant))
		return tx.Drop(o, record.DropPurge)
	})
	l.forgetPurged()
}

func TestPurgedTablesLeaveTheStateAsSmallAsBefore(t *testing.T) {
	l := newUntraced(t, testlake.Root)
	l.purgeMany(1)
	before := l.encodedState()
	l.purgeMany(100)
	// Only the digits of the log's position, and the note on vacuum's last deletions, may differ.
	require.Equal(t, strings.Count(before, "\n"), strings.Count(l.encodedState(), "\n"))
	require.Less(t, len(l.encodedState()), len(before)+300)
}

// liveBytes is the heap after two collections, since a pool takes two to empty.
func liveBytes() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// reportPurges purges tables on a replica of its own. It measures memory by letting go of the replica, and then of
// its state.
func reportPurges(b *testing.B, options testlake.Options, tables int, label string) {
	const perRound = 2000
	w, err := warehouse.Open(b.Context(), warehouse.Config{
		Root: options.Root, Store: options.Bucket, Now: options.Clock.Now, Unrestricted: true,
	})
	require.NoError(b, err)
	l := lakeOf(&testlake.Lake{Options: options, T: b, Ctx: b.Context(), W: w})
	for left := tables; left > 0; left -= perRound {
		l.purgeMany(min(left, perRound))
	}
	w.Log().AwaitQuiet(l.Ctx)
	b.ReportMetric(float64(len(l.Files(w.Own("checkpoints")))), "checkpoints-"+label)
	require.NoError(b, w.Log().WriteCheckpoint(l.Ctx, w.Log().Cached()))
	checkpoint, err := l.Bucket.Stat(l.Ctx, w.Log().CheckpointLocation(l.Position()))
	require.NoError(b, err)
	b.ReportMetric(float64(checkpoint.Size), "checkpoint-B-"+label)
	b.ReportMetric(float64(len(l.encodedState())), "encoded-B-"+label)

	state := w.Cached()
	withReplica := liveBytes()
	require.NoError(b, w.Close(b.Context()))
	withState := liveBytes()
	runtime.KeepAlive(state)
	b.ReportMetric(withState-liveBytes(), "state-B-"+label)
	b.ReportMetric((withReplica-withState)/1e6, "caches-MB-"+label)
	runtime.KeepAlive(options.Bucket)
}

func BenchmarkPurgedTables(b *testing.B) {
	options := newUntraced(b, testlake.Root).Options
	reportPurges(b, options, 1, "before")
	reportPurges(b, options, *growthSize, "after")
}

// usageOfBatches measures usage, on a new replica, of tables that were created and changed in batches.
func usageOfBatches(t testing.TB, tables, perCommit int, value string) (store *countedStore, cpu time.Duration) {
	l := newUntraced(t, testlake.Root)
	l.inCommitsOf(perCommit, tables, func(tx *warehouse.Tx, o *record.Object, d record.Document) error {
		_, err := tx.Edit(o).Apply(d, set("key", value))
		return err
	})
	l.W.Log().AwaitQuiet(l.Ctx)
	require.NoError(t, l.W.Log().WriteCheckpoint(l.Ctx, l.W.Log().Cached()))
	store = &countedStore{Store: l.Bucket}
	l = untraced(t, l.Options, store)
	store.calls.Store(0)
	store.entryReads.Store(0)
	runtime.GC()
	cpuBefore := cpuTime(t)
	usage, err := l.Usage(l.Ctx, UsageRequest{})
	require.NoError(t, err)
	require.Len(t, usage.Tables, min(tables, mostListed))
	return store, cpuTime(t) - cpuBefore
}

func TestUsageReadsASharedEntryOnce(t *testing.T) {
	// Large changes make a few entries more than the cache holds.
	const tables, perCommit = 1200, 100
	store, _ := usageOfBatches(t, tables, perCommit, strings.Repeat("x", 14<<10))
	require.LessOrEqual(t, store.entryReads.Load(), int64(2*tables/perCommit+2))
}

func BenchmarkUsage(b *testing.B) {
	for _, tables := range []int{*growthSize / 10, *growthSize / 2} {
		b.Run(fmt.Sprint("tables=", tables), func(b *testing.B) {
			store, cpu := usageOfBatches(b, tables, 500, "value")
			b.ReportMetric(float64(store.entryReads.Load()), "entry-reads")
			b.ReportMetric(float64(store.calls.Load())/float64(tables), "calls/table")
			b.ReportMetric(float64(cpu.Microseconds())/float64(tables), "cpu-µs/table")
		})
	}
}

// BenchmarkCommitFootprint measures what an append stores and which store calls it makes, with metadata of 500 snapshots.
func BenchmarkCommitFootprint(b *testing.B) {
	const snapshots, measured = 500, 1024
	for name, properties := range map[string]map[string]string{
		"default":             nil,
		"max_snapshots":       {record.MaxSnapshotsProperty: "500"},
		"delete_after_commit": {record.MaxSnapshotsProperty: "500", warehouse.DeleteAfterCommitProperty: "true"},
	} {
		b.Run(name, func(b *testing.B) {
			l := testlake.With(b, testlake.Options{Clock: &testlake.Clock{Start: time.Now()}})
			l.Create(orders, tabletest.Definition{Properties: properties})
			head := l.Add(orders, 1)
			table := l.Meta(orders)
			commit := func(times int) {
				for range times {
					l.Clock.Pass(time.Second)
					table = l.Commit(orders,
						testlake.SparkAppend(head.ID, head.SequenceNumber+1, l.W.Now(), head.ManifestList)...)
					head = table.Head("main")
				}
				l.W.Log().AwaitQuiet(l.Ctx)
			}
			stored := func(folder string) (bytes float64) {
				for info, err := range l.Bucket.List(l.Ctx, l.W.Own(folder), "") {
					require.NoError(b, err)
					bytes += float64(info.Size)
				}
				return bytes
			}
			commit(snapshots)
			log, history, document := stored("log"), stored("history"), len(table.JSON())
			l.Store.Reset()
			commit(measured)
			for op, calls := range l.Store.Counts() {
				b.ReportMetric(float64(calls)/measured, op+"/commit")
			}
			b.ReportMetric((stored("log")-log)/measured, "log-B/commit")
			b.ReportMetric((stored("history")-history)/measured, "history-B/commit")
			b.ReportMetric(float64(len(table.JSON())-document)/measured, "metadata-growth-B/commit")
			b.ReportMetric(float64(len(table.JSON())), "metadata-B")
		})
	}
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
