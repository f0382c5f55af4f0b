package restore

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/objstore/memory"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
	"github.com/backfloe/backfloe/internal/testlake/tabletest"
)

const address = "zz-to-be-forgotten@example.com"

// withPerson makes a table whose version 1 has the ids 1 to 3, of which 2 is to be erased, and whose version 2 adds 4.
func (l *lake) withPerson(location string) *tabletest.Table {
	l.CreateAt(orders, location, tabletest.Definition{})
	table := l.Writer(orders)
	table.Append(tabletest.Row{"id": 1}, tabletest.Row{"id": 2, "region": address}, tabletest.Row{"id": 3})
	table.Append(tabletest.Row{"id": 4})
	return table
}

func (l *lake) erasePerson(now bool) {
	l.call("erase", fields{"namespace": "sales", "where": "region = '" + address + "'", "now": now})
}

func TestALaterErasureAppliesToEveryCut(t *testing.T) {
	for format, location := range map[int]string{1: "", 2: allowedRoot + "/orders"} {
		l := newLake(t, testlake.Options{Format: format})
		table := l.withPerson(location)
		l.call("clone", fields{"table": orders, "as": copied})
		l.backUp()
		l.call("upgrade", fields{})
		table.Meta = l.Meta(orders)
		table.Compact(1, 4)
		l.erasePerson(false)
		from := l.backUp()

		for _, cut := range []int64{1, 0} {
			request := l.request(from, newRoot)
			request.Cut = cut
			require.Error(t, l.interrupted(request, stopAt("Put", firstEntry)))
			restored := l.restore(request)
			require.Equal(t, 2, restored.W.Cached().Format())
			require.Equal(t, []string{"1", "3", "4"}, restored.Column(orders, "id"))
			require.Equal(t, []string{"1", "3", "4"}, restored.Column(copied, "id"))
			restored.call("rollback", fields{"table": orders, "version": 1})
			require.Equal(t, []string{"1", "3"}, restored.Column(orders, "id"))
		}
	}
}

func TestWhatAnErasureDeletedIsNeverRestored(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.withPerson("")
	l.Filled(customers, 1)
	l.backUp()
	// As under Object Lock, the backup keeps its copies.
	locked := map[string][]byte{}
	for info, err := range l.vault.List(l.Ctx, backupRoot, "") {
		locked[must(info, err).Location] = must(l.vault.Get(l.Ctx, info.Location, storetest.NoLimit))
	}
	l.erasePerson(true)
	from := l.backUp()
	for location, content := range locked {
		require.NoError(t, l.vault.Put(l.Ctx, location, content))
	}

	for _, cut := range []int64{1, 0} {
		request := l.request(from, newRoot)
		request.Cut, request.To.Store = cut, memory.NewVersioned(l.Clock.Now)
		result := must(Run(l.Ctx, request))
		require.Empty(t, storetest.Search(t, request.To.Store, newRoot, address[:13]))
		restored := l.open(request)
		require.Len(t, restored.Rows(customers), 2)
		if cut == 1 {
			require.Nil(t, restored.object(orders))
			require.Contains(t, result.Warnings[0], "sales.orders is dropped")
		} else {
			require.Equal(t, []string{"1", "3", "4"}, restored.Column(orders, "id"))
		}
	}
}

func TestWhatAnErasureSparedForAnotherTableIsRestored(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.withPerson("")
	l.call("clone", fields{"table": orders, "as": copied})
	l.backUp()
	l.call("erase", fields{"table": copied, "where": "id = 2", "now": true})
	restored := l.restore(l.request(l.backUp(), newRoot))
	require.Equal(t, []string{"1", "2", "3", "4"}, restored.Column(orders, "id"))
	require.Equal(t, []string{"1", "3", "4"}, restored.Column(copied, "id"))

	l.Drop(orders, true)
	l.Drop(copied, true)
	for range 4 {
		l.Clock.Pass(8 * day)
		l.call("vacuum", fields{})
	}
	require.Empty(t, l.dataFiles())
	earlier := l.request(l.backUp(), newRoot)
	earlier.Cut = 1
	must(Run(l.Ctx, earlier))
	restored = l.open(earlier)
	require.Equal(t, []string{"1", "2", "3", "4"}, restored.Column(orders, "id"), "though no table needs them now")
	if restored.object(copied) != nil {
		require.Equal(t, []string{"1", "3", "4"}, restored.Column(copied, "id"))
	}
}

func TestATableThatALaterErasureBreaksIsDroppedDespiteClonesAndProtection(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.withPerson("")
	l.call("clone", fields{"table": orders, "as": copied})
	l.call("retention", fields{"table": copied, "protect": true})
	l.backUp()
	l.erasePerson(true)
	request := l.request(l.backUp(), newRoot)
	request.Cut = 1

	result, err := Run(l.Ctx, request)
	require.NoError(t, err)
	require.Len(t, result.Warnings, 2)
	restored := l.open(request)
	require.Nil(t, restored.object(orders))
	require.Nil(t, restored.object(copied))
}

func TestWhatAnErasureSparedOutlastsALaterErasure(t *testing.T) {
	l := newLake(t, testlake.Options{})
	l.withPerson("")
	l.Filled(customers, 1)
	l.call("clone", fields{"table": orders, "as": copied})
	l.call("erase", fields{"table": copied, "where": "id = 2", "now": true})
	l.backUp()
	l.Drop(orders, true)
	for range 4 {
		l.Clock.Pass(8 * day)
		l.call("vacuum", fields{})
	}
	l.Drop(copied, true)
	for range 2 {
		l.Clock.Pass(8 * day)
		l.call("vacuum", fields{})
	}
	l.call("erase", fields{"table": customers, "where": "id = 1", "now": true})

	request := l.request(l.backUp(), newRoot)
	request.Cut = 1
	_, err := Run(l.Ctx, request)
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2", "3", "4"}, l.open(request).Column(orders, "id"))
}

func TestARestoreDoesNotGoOnAfterAnErasure(t *testing.T) {
	for _, second := range []bool{false, true} {
		l := newLake(t, testlake.Options{})
		l.withPerson("")
		request := l.request(l.backUp(), newRoot)
		request.Cut = 1
		// The first try then writes a file without row 2. No record names that file, so none says that it has row 3.
		if second {
			l.erasePerson(false)
			l.backUp()
		}
		require.Error(t, l.interrupted(request, stopAt("Put", firstEntry)))
		l.call("erase", fields{"table": orders, "where": "id = 3", "now": !second})
		l.backUp()

		for _, request.DryRun = range []bool{true, false} {
			_, err := Run(l.Ctx, request)
			require.ErrorIs(t, err, problem.Conflict)
			require.ErrorContains(t, err, "rows were erased after the restore")
		}
		request.To.Store = memory.NewVersioned(l.Clock.Now)
		must(Run(l.Ctx, request))
		if restored := l.open(request); second {
			require.Equal(t, []string{"1", "4"}, restored.Column(orders, "id"))
		} else {
			require.Empty(t, storetest.Search(t, request.To.Store, newRoot, address[:13]))
		}
	}
}
