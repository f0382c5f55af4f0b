package rollback_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
	"github.com/backfloe/backfloe/internal/testlake/tabletest"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/rollback"
)

func (l *lake) pins(name ident.Name) (tags []string) {
	for tag := range l.Meta(name).Refs() {
		if strings.HasPrefix(tag, "backfloe_clone_") {
			tags = append(tags, tag)
		}
	}
	return tags
}

func TestACloneOfThePastSharesFilesAndTakesItsOwnWrites(t *testing.T) {
	l := newLake(t)
	source := l.Create(orders,
		tabletest.Definition{Properties: map[string]string{
			"write.data.path": testlake.Root + "/data", "write.location-provider.impl": "com.example.Provider",
		}})
	source.AppendNew(2)
	want := l.Rows(orders)
	source.DropColumn("amount")
	source.DeleteCopyOnWrite(1)

	l.applied(l.Clone(t.Context(), rollback.CloneRequest{Table: orders, As: copied, Selector: version(1)}))
	require.Zero(t, l.Store.Counts()["Copy"])
	require.Equal(t, want, l.Rows(copied))
	require.NotContains(t, l.Meta(copied).Properties(), "write.data.path")
	require.NotContains(t, l.Meta(copied).Properties(), "write.location-provider.impl")
	require.NotEqual(t, l.Meta(orders).UUID(), l.Meta(copied).UUID())
	l.Add(copied, 7)
	l.Add(orders, 8)
	require.Equal(t, []string{"1", "2", "7"}, l.ids(copied))
	require.Equal(t, []string{"2", "8"}, l.ids(orders))
}

func TestNoClientCommandEndangersSharedFiles(t *testing.T) {
	l := newLake(t)
	pinned := l.Filled(orders, 1).Head()
	l.clone(orders, copied)
	l.Add(orders, 8)
	l.Add(copied, 7)
	tag := l.pins(orders)[0]
	for name, updates := range map[*ident.Name][]metadata.Update{
		&orders: {
			metadata.RemoveRef(tag),
			metadata.SetRef(tag,
				metadata.Ref{Type: metadata.TagRef, SnapshotID: pinned.ID, MaxRefAgeMs: new(int64(1))}),
		},
		&copied: {
			metadata.RemoveSnapshots(pinned.ID), metadata.RemoveProperties("gc.enabled"),
			metadata.SetProperties(map[string]string{"gc.enabled": "true"}),
		},
	} {
		for _, update := range updates {
			_, err := l.W.CommitTable(t.Context(), warehouse.Request{Name: *name, Updates: []metadata.Update{update}})
			require.ErrorIs(t, err, problem.BadRequest)
			require.Contains(t, problem.From(err).Hint, "detach")
		}
	}
	require.ErrorIs(t, l.W.Drop(t.Context(), record.KindTable, orders, false), problem.BadRequest)
	_, err := l.W.Unregister(t.Context(), copied)
	require.ErrorIs(t, err, problem.BadRequest)

	id := testlake.Load(t, l.W, copied).ID
	l.Drop(copied, false)
	require.Equal(t, record.DropPurge, l.W.Cached().Object(id).Dropped)
	l.Commit(orders, metadata.RemoveRef(tag))
	l.refused(problem.NotRestorable, "was a clone",
		func() (*rollback.Result, error) { return l.Undrop(t.Context(), undrop(copied)) })
}

func TestDetachedAndDeepClonesOutliveTheirSource(t *testing.T) {
	l := newLake(t)
	source := l.Filled(orders, 2)
	source.DeleteByPosition(1)
	deep, grandchild := ident.Name{"sales", "deep"}, ident.Name{"sales", "grandchild"}
	l.applied(l.Clone(t.Context(), rollback.CloneRequest{Table: orders, As: deep, Deep: true}))
	require.Empty(t, l.pins(orders))
	l.clone(orders, copied)
	l.Add(copied, 7)
	l.clone(copied, grandchild)
	require.Len(t, l.pins(orders), 2)

	l.refused(problem.Conflict, "a clone of its own", func() (*rollback.Result, error) {
		return l.Detach(t.Context(), rollback.DetachRequest{Table: copied})
	})
	for _, clone := range []ident.Name{grandchild, copied} {
		l.applied(l.Detach(t.Context(), rollback.DetachRequest{Table: clone}))
		l.unchanged(l.Detach(t.Context(), rollback.DetachRequest{Table: clone}))
		require.NotContains(t, l.Meta(clone).Properties(), "gc.enabled")
	}
	require.Empty(t, l.pins(orders))
	l.Drop(orders, false)
	l.deleteFiles(source.Meta.Location())
	require.Equal(t, []string{"2", "3", "4"}, l.ids(deep))
	require.Equal(t, []string{"2", "3", "4", "7"}, l.ids(copied))
	l.deleteFiles(l.Meta(copied).Location())
	require.Equal(t, []string{"2", "3", "4", "7"}, l.ids(grandchild))
}

func TestInterruptedCopyingResumes(t *testing.T) {
	restore := one(orders, version(8))
	restore.Mode = rollback.Overwrite
	for name, action := range map[string]func(*rollback.Service) (*rollback.Result, error){
		"overwrite": func(s *rollback.Service) (*rollback.Result, error) { return s.Rollback(t.Context(), restore) },
		"deep clone": func(s *rollback.Service) (*rollback.Result, error) {
			return s.Clone(t.Context(),
				rollback.CloneRequest{Table: orders, As: copied, Selector: version(8), Deep: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			l.Filled(orders, 8)
			l.Replace(orders, 666)
			var copies atomic.Int64
			l.Store.SetPlan(func(call storetest.Call) storetest.Fault {
				if call.Op == "Copy" && copies.Add(1) > 5 {
					return storetest.FailBefore
				}
				return storetest.None
			})
			l.refused(problem.ServiceUnavailable, "injected",
				func() (*rollback.Result, error) { return action(l.Service) })
			l.Store.SetPlan(nil)
			l.Store.Reset()
			result := l.applied(action(rollback.New(testlake.Open(t, l.Store))))
			require.Less(t, l.Store.Counts()["Copy"], 8)
			require.Len(t, l.Rows(result.Tables[0].Table), 16)
		})
	}
}

func TestANamespaceIsClonedAsItWas(t *testing.T) {
	l := newLake(t)
	l.Filled(orders, 1)
	l.Filled(ident.Name{"sales", "eu", "t"}, 2)
	l.createView("select 1")
	then := l.now()
	l.Add(orders, 7)
	l.Rename(orders, customers)
	l.Filled(copied, 1)

	request := rollback.CloneRequest{Namespace: sales, As: ident.Name{"dev"}, Selector: then}
	require.Equal(t, map[string]string{
		"dev": "create", "dev.eu": "create", "dev.orders": "clone", "dev.eu.t": "clone", "sales.report": "left alone",
	}, actions(l.applied(l.Clone(t.Context(), request))))
	require.Len(t, l.Rows(ident.Name{"dev", "orders"}), 2)
	require.Len(t, l.Rows(ident.Name{"dev", "eu", "t"}), 4)
	l.refused(problem.AlreadyExists, "dev is taken",
		func() (*rollback.Result, error) { return l.Clone(t.Context(), request) })
}
