package vacuum

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/retention"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/produce"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/rollback"
)

func commitFiles(
	t testing.TB, w *warehouse.Warehouse, name ident.Name, parent *metadata.Snapshot, locations ...string,
) *metadata.Snapshot {
	updates := stageFiles(t, w, testlake.Load(t, w, name).Table, parent, locations...)
	return testlake.Commit(t, w, name, updates...).Table.Head("main")
}

// stageFiles makes a snapshot that names data files as they are spelled here, and does not write them.
func stageFiles(
	t testing.TB, w *warehouse.Warehouse, table *metadata.Table, parent *metadata.Snapshot, locations ...string,
) []metadata.Update {
	change := produce.Change{Operation: "append", NowMs: w.Now().UnixMilli()}
	for _, location := range locations {
		file, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, location,
			iceberg.ParquetFile, nil, nil, nil, 1, 1)
		require.NoError(t, err)
		change.Add = append(change.Add, file.Build())
	}
	id, snapshot, err := change.Write(t.Context(), w.Files(), table, parent)
	require.NoError(t, err)
	return []metadata.Update{
		metadata.AddSnapshot(snapshot), metadata.SetRef("main", metadata.Ref{Type: metadata.BranchRef, SnapshotID: id}),
	}
}

func (l *lake) put(location string, data []byte) string {
	require.NoError(l.T, l.Bucket.Put(l.Ctx, location, data))
	return location
}

func TestAFileThatItsTableSpellsAnotherWayIsNoOrphan(t *testing.T) {
	l, home := newLake(t), testlake.Root+"/orders"
	l.createAt(orders, home, nil)
	_, rest, _ := strings.Cut(home, "://")
	var spellings, files []string
	for stored, spelled := range map[string]string{
		"1.parquet":            "s3a://" + rest + "/data/1.parquet",
		"2.parquet":            home + "//data/./2.parquet",
		"3.parquet":            "oss://" + rest + "/data/3.parquet",
		"4.parquet":            "s3://an-access-point-s3alias/orders/data/4.parquet",
		"5.parquet":            "data/5.parquet",
		"city=a b/6 .parquet":  home + "/data/city=a%20b/6%20.parquet",
		"city=Paris/7.parquet": home + "/data/city=paris/7.parquet",
	} {
		spellings, files = append(spellings, spelled), append(files, l.put(home+"/data/"+stored, nil))
	}
	orphan := l.put(home+"/data/8.parquet", nil)
	commitFiles(t, l.W, orders, nil, spellings...)
	l.outlast()
	require.Subset(t, l.files(home), files)
	require.False(t, l.has(orphan))
}

func TestALocalFolderThatTwoTablesReachByDifferentPathsIsSafe(t *testing.T) {
	l := newLake(t)
	l = lakeOf(testlake.With(t, testlake.Options{Bucket: l.Bucket, Clock: l.Clock, Root: "file:///lake"}))
	l.createAt(orders, "file:///lake/real", nil)
	l.createAt(customers, "file:///lake/link", nil)
	file := l.put("file:///lake/real/data/1.parquet", nil)
	commitFiles(t, l.W, customers, nil, "file:/lake/link/data/1.parquet")
	l.outlast()
	require.True(t, l.has(file))
}

func TestAnExpiredFileGoesThoughALiveOneHasItsName(t *testing.T) {
	l, home := newLake(t), testlake.Root+"/orders"
	l.createAt(orders, home, nil)
	old, live := l.put(home+"/data/day=1/part-0", nil), l.put(home+"/data/day=2/part-0", nil)
	commitFiles(t, l.W, orders, nil, old)
	commitFiles(t, l.W, orders, nil, live)
	l.outlast()
	require.Equal(t, []bool{false, true}, []bool{l.has(old), l.has(live)})
}

func TestATableThatAnotherCatalogStillWritesIsLeftAlone(t *testing.T) {
	for name, purge := range map[string]bool{"live": false, "purged": true} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			l.overwritten(orders)
			here := testlake.Load(t, l.W, orders)
			_, ahead := l.elsewhere(here.Table, here.MetadataLocation, 3)
			for i := range 2 * straysRead {
				l.put(fmt.Sprintf("%s/metadata/%d-failed.metadata.json", here.Table.Location(), i), here.Table.JSON())
			}
			if purge {
				l.Drop(orders, true)
			}
			before := l.files(testlake.Root)
			result := l.outlast()
			require.Equal(t, before, l.files(testlake.Root))
			require.Contains(t, result.Tables[0].Skipped, ahead)

			_, err := l.W.Register(t.Context(), record.KindTable, orders, ahead, true)
			require.NoError(t, err)
			require.Positive(t, l.outlast().FilesDeleted)
			require.Equal(t, []string{"3"}, l.ids(orders))
		})
	}
}

// elsewhere commits to a table as another catalog would, and returns the new metadata file.
func (l *lake) elsewhere(table *metadata.Table, base string, id int64) (*metadata.Table, string) {
	load, err := tablerows.Replace(l.Ctx, l.Bucket, table,
		tablerows.Load{NowMs: l.Clock.Now().UnixMilli(), Rows: []tablerows.Row{{"id": id}}})
	require.NoError(l.T, err)
	next, err := metadata.ApplyTable(table, load.Updates,
		metadata.Stamp{NowMs: l.Clock.Now().UnixMilli(), BaseLocation: base})
	require.NoError(l.T, err)
	return next, l.put(fmt.Sprintf("%s/metadata/%d-elsewhere.metadata.json", next.Location(), id), next.JSON())
}

func TestAStreamThroughAnotherCatalogIsSeenThoughItDeletesItsOldMetadata(t *testing.T) {
	l := newLake(t)
	l.Service = New(l.W, 0)
	l.overwritten(orders)
	here := testlake.Load(t, l.W, orders)
	there, old := l.elsewhere(here.Table, here.MetadataLocation, 3)
	l.Clock.Pass(8 * day)
	_, latest := l.elsewhere(there, old, 4)
	require.NoError(t, l.Bucket.Delete(t.Context(), old))
	before := l.files(testlake.Root)
	result := l.vacuumAll()
	require.Equal(t, before, l.files(testlake.Root))
	require.Contains(t, result.Tables[0].Skipped, latest)
}

func TestATablesOwnOldMetadataIsNotReadInTheSearchForAnotherCatalog(t *testing.T) {
	l := newLake(t)
	l.overwritten(orders)
	l.Commit(orders, set("write.metadata.previous-versions-max", "1"))
	l.Clock.Pass(8 * day)
	l.Add(orders, 3)
	own, version := testlake.Load(t, l.W, orders), l.W.Cached().Find(record.KindTable, orders).Version
	for i := range 3 {
		l.Commit(orders, set("key", fmt.Sprint(i)))
	}
	l.Clock.Pass(2 * time.Hour)
	dryRun := func() *Vacuum {
		result, err := l.Vacuum(t.Context(), VacuumRequest{Options: action.Options{DryRun: true}})
		require.NoError(t, err)
		return result
	}
	l.Store.Reset()
	require.Positive(t, dryRun().FilesMarked)
	for _, call := range l.Store.Trace() {
		require.False(t, isMetadataFile(call.Location), call.Location)
	}

	// A file with the number of a version, or even in its place, can still be another catalog's.
	there, ahead := l.elsewhere(own.Table, own.MetadataLocation, version)
	l.Clock.Pass(2 * time.Hour)
	require.Contains(t, dryRun().Tables[0].Skipped, ahead)
	require.NoError(t, l.Bucket.Delete(t.Context(), ahead))
	l.put(own.MetadataLocation, there.JSON())
	l.Clock.Pass(2 * time.Hour)
	require.Contains(t, dryRun().Tables[0].Skipped, own.MetadataLocation)
}

func TestACommitInFlightDoesNotLookLikeAnotherCatalog(t *testing.T) {
	l := newLake(t)
	l.overwritten(orders)
	l.Clock.Pass(8 * day)
	here := testlake.Load(t, l.W, orders)
	l.elsewhere(here.Table, here.MetadataLocation, 3)
	require.EqualValues(t, 1, l.vacuumAll().SnapshotsExpired)
}

func TestTheWindowCoversWhatHappenedWhileATableLivedElsewhere(t *testing.T) {
	l := newLake(t)
	l.overwritten(orders)
	here := testlake.Load(t, l.W, orders)
	l.Drop(orders, false)
	l.Clock.Pass(30 * day)
	there, location := l.elsewhere(here.Table, here.MetadataLocation, 3)
	yesterdays := there.Head("main")
	l.Clock.Pass(day)
	there, err := metadata.ApplyTable(there, []metadata.Update{metadata.RemoveSnapshots(*yesterdays.ParentID)},
		metadata.Stamp{NowMs: l.Clock.Now().UnixMilli(), BaseLocation: location})
	require.NoError(t, err)
	_, location = l.elsewhere(there, location, 4)
	_, err = l.W.Register(t.Context(), record.KindTable, orders, location, false)
	require.NoError(t, err)

	require.EqualValues(t, 1, l.vacuumAll().SnapshotsExpired, "only the first was never current in the window")
	l.must(l.recover.Rollback(t.Context(), backTo(orders, yesterdays)))
	require.Equal(t, []string{"3"}, l.ids(orders))
}

func TestAPinKeepsWhatIsUnreadAfterAnEngineExpiredWhatWasRead(t *testing.T) {
	l := newLake(t)
	read, _ := l.overwritten(orders)
	unread := l.Meta(orders).Head("main")
	file := l.dataFile(orders, unread)
	l.Replace(orders, 3)
	_, err := l.settings().Pin(t.Context(),
		retention.PinRequest{Table: orders, Consumer: "billing", SnapshotID: new(timeline.ID(read.ID))})
	require.NoError(t, err)
	l.Commit(orders, metadata.RemoveSnapshots(read.ID))
	l.outlast()
	require.NotNil(t, l.Meta(orders).Snapshot(unread.ID))
	require.True(t, l.has(file))
}

func TestGoingBackByRegisterDoesNotLookLikeAnotherCatalog(t *testing.T) {
	l := newLake(t)
	l.create(orders)
	l.Add(orders, 1)
	earlier := testlake.Load(t, l.W, orders).MetadataLocation
	given := l.dataFile(orders, l.Replace(orders, 2))
	_, err := l.W.Register(t.Context(), record.KindTable, orders, earlier, true)
	require.NoError(t, err)
	require.Empty(t, l.outlast().Warnings)
	require.False(t, l.has(given))
}

func TestRegisterRefusesAFileWhoseSharedFilesAreGone(t *testing.T) {
	l := newLake(t)
	l.create(orders)
	l.Add(orders, 1)
	l.must(l.recover.Clone(l.Ctx, rollback.CloneRequest{Table: orders, As: copied}))
	shared := testlake.Load(t, l.W, copied).MetadataLocation
	l.must(l.recover.Detach(l.Ctx, rollback.DetachRequest{Table: copied}))
	l.Drop(copied, false)
	l.Drop(orders, true)
	l.outlast()
	require.True(t, l.has(shared))
	_, err := l.W.Register(l.Ctx, record.KindTable, copied, shared, false)
	require.ErrorIs(t, err, problem.NotRestorable)
}

func TestAStagedCreateInAPurgedTablesFolderIsAWriteInFlight(t *testing.T) {
	l, home := newLake(t), testlake.Root+"/orders"
	l.Service = New(l.W, 0)
	l.createAt(orders, home, nil)
	failed := l.put(home+"/data/failed.parquet", nil)
	l.Drop(orders, true)
	l.Clock.Pass(8 * day)
	inFlight := l.put(home+"/data/new.parquet", nil)
	l.vacuumAll()
	require.Equal(t, []bool{false, true}, []bool{l.has(failed), l.has(inFlight)})
	l.outlast()
	require.Empty(t, l.files(home))
}

func TestAViewNeverOwnsDataFiles(t *testing.T) {
	l, home := newLake(t), testlake.Root+"/once-a-hive-table"
	file := l.put(home+"/data/000000_0", nil)
	_, err := l.W.CreateView(t.Context(), orders, home, metadata.ViewDefinition{
		Schema: []byte(`{"type":"struct","fields":[{"id":1,"name":"id","type":"long","required":true}]}`),
		Version: []byte(
			`{"version-id":1,"timestamp-ms":1,"schema-id":0,"summary":{},"default-namespace":[],"representations":[{"type":"sql","sql":"select 1","dialect":"spark"}]}`,
		),
	})
	require.NoError(t, err)
	require.NoError(t, l.W.Drop(t.Context(), record.KindView, orders, true))
	l.outlast()
	require.Equal(t, []string{file}, l.files(home))
}

func TestNothingBackdatesTheFailSafe(t *testing.T) {
	for name, mark := range map[string]func(l *lake) (*Vacuum, error){
		"an old plan": func(l *lake) (*Vacuum, error) {
			plan, err := l.Vacuum(t.Context(), VacuumRequest{Options: rollback.Options{DryRun: true}})
			require.NoError(t, err)
			l.Clock.Pass(8 * day)
			return l.Vacuum(t.Context(), VacuumRequest{Options: rollback.Options{ExpectPlan: plan.PlanID}})
		},
		"a slow clock": func(l *lake) (*Vacuum, error) {
			l.create(copied)
			slow := testlake.Open(t, l.Bucket,
				func(cfg *warehouse.Config) { cfg.Now = func() time.Time { return l.Clock.Now().Add(-8 * day) } })
			return New(slow, DefaultFailSafe).Vacuum(t.Context(), VacuumRequest{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			l.overwritten(orders)
			l.overwritten(customers)
			l.Drop(customers, true)
			l.Clock.Pass(20 * day)
			marked, err := mark(l)
			require.NoError(t, err)
			require.Positive(t, marked.FilesMarked)
			require.Zero(t, l.vacuumAll().FilesDeleted)
			l.must(l.recover.Undrop(t.Context(), undrop(customers, true)))
		})
	}
}

func TestATableDroppedInsideItsWindowKeepsWhatCannotBeRead(t *testing.T) {
	l, home := newLake(t), testlake.Root+"/shared"
	l.createAt(orders, home, nil)
	l.createAt(customers, home, map[string]string{record.RetainProperty: "90d"})
	snapshot := l.Add(customers, 1)
	file := l.dataFile(customers, snapshot)
	l.Drop(customers, true)
	// As with an encrypted table, engines could read what Backfloe can't.
	l.put(snapshot.ManifestList, []byte("ciphertext"))
	l.outlast()
	require.True(t, l.has(file))
}

func TestAClientCannotShortenTheWindowOfADroppedProtectedTable(t *testing.T) {
	l := newLake(t)
	l.overwritten(orders)
	l.window(retention.WindowRequest{Scope: action.Scope{Table: orders}, Protect: new(true)})
	l.Drop(orders, true)
	_, err := l.W.UpdateNamespace(t.Context(), sales, map[string]string{record.RetainProperty: "1s"}, nil)
	require.ErrorIs(t, err, problem.BadRequest)
	_, err = l.W.UpdateNamespace(t.Context(), sales, map[string]string{record.RetainProperty: "30d"}, nil)
	require.NoError(t, err)
}

func TestAReplicaThatIsBehindAVacuumCanRegister(t *testing.T) {
	l := newLake(t)
	l.overwritten(orders)
	l.create(customers)
	location := testlake.Load(t, l.W, customers).MetadataLocation
	l.Drop(customers, false)
	l.Store.SetPlan(failing("Delete"))
	l.outlast()
	behind := l.open()
	l.Store.SetPlan(nil)
	require.Positive(t, l.vacuumAll().FilesDeleted)
	_, err := behind.W.Register(t.Context(), record.KindTable, customers, location, false)
	require.NoError(t, err)
}

func failing(op string) func(storetest.Call) storetest.Fault {
	return func(call storetest.Call) storetest.Fault {
		if call.Op == op {
			return storetest.FailBefore
		}
		return storetest.None
	}
}
