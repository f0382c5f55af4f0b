package restore

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/verify"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/produce"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
	"github.com/backfloe/backfloe/internal/testlake/tabletest"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// interrupted runs a request with a plan for the calls to both stores. The plan may end the context, as a kill would.
func (l *lake) interrupted(request Request, plan func(storetest.Call, context.CancelFunc) storetest.Fault) error {
	ctx, kill := context.WithCancel(l.Ctx)
	defer kill()
	both := storetest.NewFaulty(objstore.Split(func(location string) objstore.Store {
		if objstore.Within(backupRoot, location) {
			return l.vault
		}
		return request.To.Store
	}), func(call storetest.Call) storetest.Fault { return plan(call, kill) })
	from, faulty := *request.From, request
	from.Store, faulty.From, faulty.To.Store = both, &from, both
	_, err := Run(ctx, faulty)
	return err
}

func stopAt(op, suffix string) func(storetest.Call, context.CancelFunc) storetest.Fault {
	return func(call storetest.Call, _ context.CancelFunc) storetest.Fault {
		if call.Op == op && strings.HasSuffix(call.Location, suffix) {
			return storetest.FailBefore
		}
		return storetest.None
	}
}

const firstEntry = "/log/00000000000000000001.json"

func TestAnyFailedStoreCallLeavesNothingServableAndTheNextRunFinishes(t *testing.T) {
	l := newLake(t, testlake.Options{})
	table := l.Filled(orders, 1)
	table.DeleteByPosition(1)
	from := l.backUp()
	for name, fault := range map[string]storetest.Fault{
		"before": storetest.FailBefore, "after": storetest.FailAfter, "killed": storetest.FailAfter,
	} {
		for n, reached := 1, true; reached; n++ {
			request := l.request(from, newRoot)
			request.SameStore = name == "after"
			hit := make(chan struct{}, 1)
			err := l.interrupted(request, func(call storetest.Call, kill context.CancelFunc) storetest.Fault {
				if call.N != n {
					return storetest.None
				}
				hit <- struct{}{}
				if name == "killed" {
					kill()
					return storetest.None
				}
				return fault
			})
			reached = len(hit) > 0
			if err != nil {
				serving := request.To
				serving.Create = true
				// It opens only before the first write or after the last.
				if w, err := warehouse.Open(l.Ctx, serving); err == nil && w.Cached().At().Position > 0 {
					l.checked(request)
				} else if err == nil {
					require.Empty(t, l.open(request).Files(newRoot))
				} else {
					require.ErrorContains(t, err, "restore that has not finished", "%s call %d", name, n)
				}
				request.SameStore = false
				require.Empty(t, must(Run(l.Ctx, request)).Incomplete, "%s call %d", name, n)
			}
			l.checked(request).requireRowsOf(orders, table)
		}
	}
}

func TestAnUnfinishedRestoreKeepsItsCutAndItsCopies(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.Filled(orders, 2)
	request := l.request(l.backUp(), newRoot)
	require.ErrorIs(t, l.interrupted(request, stopAt("Put", firstEntry)), problem.ServiceUnavailable)
	_, err := verify.Plan(l.Ctx, request.To)
	require.ErrorContains(t, err, "restore that has not finished", "a repair must not make it servable")

	l.Add(orders, 9)
	l.backUp()
	other := request
	other.Cut = 2
	_, err = Run(l.Ctx, other)
	require.ErrorIs(t, err, problem.AlreadyExists)

	result := must(Run(l.Ctx, request))
	require.True(t, result.Resumed)
	require.Zero(t, result.FilesCopied)
	require.Equal(t, action.Unchanged, must(Run(l.Ctx, request)).Status)
	restored := l.checked(request)
	require.Len(t, restored.Rows(orders), 4)

	restored.Add(orders, 5)
	_, err = Run(l.Ctx, request)
	require.ErrorContains(t, err, "is not empty")
}

func TestARestoreGoesOnAfterTheBackupHasChanged(t *testing.T) {
	l := newLake(t, testlake.Options{})
	table := l.Filled(orders, 1)
	l.backUp()
	table.AppendNew(2)
	request := l.request(l.backUp(), newRoot)
	require.Error(t, l.interrupted(request, stopAt("Put", firstEntry)))
	log := warehouse.NewLog(request.To.Store, newRoot)
	last := l.Position() - 1 // The backup has noted its cut since.
	before := must(log.Stored(l.Ctx, last)).Sum

	require.NoError(t, l.vault.Delete(l.Ctx, must(request.From.CopyOf(table.Meta.MetadataLog()[1]))))
	l.restore(request).requireRowsOf(orders, table)
	require.NotEqual(t, before, must(log.Stored(l.Ctx, last)).Sum, "the first try's commit followed another log")
}

func TestRequestsThatAreRefusedWriteNothing(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.Filled(orders, 1)
	from := l.backUp()
	for refusal, change := range map[string]func(*Request){
		"is not empty":             func(r *Request) { r.To.Store, r.To.Root = l.Bucket, l.Root },
		"it holds s3://bucket/":    func(r *Request) { r.To.Store, r.To.Root = l.Bucket, "s3://bucket" },
		"one inside the other":     func(r *Request) { r.To.Root = backupRoot + "/restored" },
		"belongs to a catalog":     func(r *Request) { r.To.Root = "s3://other/_backfloe/x" },
		"has no cut 7":             func(r *Request) { r.Cut = 7 },
		"has no cut from 2001":     func(r *Request) { r.Time = time.Unix(1e9, 0) },
		"a cut and a time were bo": func(r *Request) { r.Cut, r.Time = 1, time.Now() },
		"":                         func(r *Request) { r.DryRun = true },
	} {
		request := l.request(from, newRoot)
		change(&request)
		err := l.interrupted(request, func(call storetest.Call, _ context.CancelFunc) storetest.Fault {
			if call.Op != "Get" && call.Op != "List" && call.Op != "Stat" {
				t.Errorf("%s of %s", call.Op, call.Location)
			}
			return storetest.None
		})
		if refusal == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, refusal)
		}
	}
}

func TestATableThatCannotBeRestoredWholeStopsTheRestoreUnlessAllowed(t *testing.T) {
	l := newLake(t, testlake.Options{})
	orc := l.Filled(customers, 1)
	deletes := orc.Meta.Location() + "/data/deletes.orc"
	require.NoError(t, l.Bucket.Put(l.Ctx, deletes, []byte("ORC")))
	orc.Change(produce.Change{Operation: "delete", Add: []iceberg.DataFile{must(iceberg.NewDataFileBuilder(
		*iceberg.UnpartitionedSpec,
		iceberg.EntryContentPosDeletes,
		deletes,
		iceberg.OrcFile,
		nil,
		nil,
		nil,
		1,
		3,
	)).Build()}})
	old := l.Create(orders, tabletest.Definition{})
	lostFile := old.Entries(old.AppendNew(1))[0].DataFile().FilePath()
	l.Replace(orders, 9)
	request := l.request(l.backUp(), newRoot)
	require.NoError(t, l.vault.Delete(l.Ctx, must(request.From.CopyOf(lostFile))))

	_, err := Run(l.Ctx, request)
	require.ErrorIs(t, err, problem.NotRestorable)
	require.ErrorContains(t, err, "sales.customers ("+deletes)
	require.NotContains(t, err.Error(), "sales.orders", "an older state stops nothing")

	request.AllowIncomplete = true
	incomplete := must(Run(l.Ctx, request)).Incomplete
	require.Len(t, incomplete, 2)
	require.Contains(t, incomplete[0].Reason, "format ORC")
	require.True(t, incomplete[0].Present)
	require.Equal(
		t,
		Incomplete{Table: "sales.orders", States: 1, Reason: "the backup lacks " + lostFile},
		incomplete[1],
	)
	restored := l.open(request)
	require.Equal(t, []string{"9"}, restored.Column(orders, "id"))
	restored.requireNoMention(l.Root)

	require.Len(t, must(Run(l.Ctx, l.request(request.From, l.Root))).Incomplete, 1, "in its old place ORC is copied")
}

func TestATryThatAnotherOvertookCommitsNothing(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.Filled(orders, 1)
	l.call("principal", fields{"operation": "create", "name": "leaver"})
	request := l.request(l.backUp(), newRoot)
	var revoked []string
	err := l.interrupted(request, func(call storetest.Call, _ context.CancelFunc) storetest.Fault {
		if call.Op == "List" && strings.Contains(call.Location, "/payloads") {
			served := l.restore(request)
			served.call("principal", fields{"operation": "delete", "name": "leaver"})
			revoked = served.accessNotes()
		}
		return storetest.None
	})
	require.ErrorIs(t, err, problem.AlreadyExists)
	require.Equal(t, revoked, l.open(request).accessNotes())
}

func TestAStoreThatDoesNotKnowTheBackupsBucketIsSentTheFiles(t *testing.T) {
	l := newLake(t, testlake.Options{})
	table := l.Filled(orders, 1)
	request := l.request(l.backUp(), newRoot)
	request.SameStore = true
	l.restore(request).requireRowsOf(orders, table)
}

func TestATableThatNamesALogEntryDoesNotOverwriteIt(t *testing.T) {
	l := newLake(t, testlake.Options{})
	table := l.Filled(orders, 1)
	table.ApplyJSON(fmt.Sprintf(`{"action": "set-statistics", "statistics": {"snapshot-id": %d, "statistics-path": %q,
		"file-size-in-bytes": 8, "file-footer-size-in-bytes": 1, "blob-metadata": []}}`, table.Head().ID,
		l.W.Log().EntryLocation(1)))
	l.restore(l.request(l.backUp(), newRoot)).requireRowsOf(orders, table)
}

func TestATryThatIsOvertakenAtItsLastCommitLeavesAccessAsItIs(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.Filled(orders, 1)
	l.call("principal", fields{"operation": "create", "name": "leaver"})
	request := l.request(l.backUp(), newRoot)
	var revoked []string
	err := l.interrupted(request, func(call storetest.Call, _ context.CancelFunc) storetest.Fault {
		isCommit := call.Op == "Create" && strings.Contains(call.Location, "/log/")
		if isCommit && !strings.HasSuffix(call.Location, firstEntry) && revoked == nil {
			served := l.restore(request)
			served.call("principal", fields{"operation": "delete", "name": "leaver"})
			revoked = append([]string{}, served.accessNotes()...)
		}
		return storetest.None
	})
	require.ErrorIs(t, err, problem.AlreadyExists)
	require.ElementsMatch(t, revoked, l.open(request).accessNotes())
}
