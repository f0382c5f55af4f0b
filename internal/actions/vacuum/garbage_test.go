package vacuum

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

func TestTheCollectorIsChangedOnlyForLargeMetadataAndSetBack(t *testing.T) {
	const large, tuned = 1 << 40, 400
	defer debug.SetGCPercent(debug.SetGCPercent(defaultGCPercent))
	for _, c := range []struct {
		bytes          int64
		before, during int
	}{
		{largeMetadataBytes - 1, defaultGCPercent, defaultGCPercent},
		{large, defaultGCPercent, tightGCPercent},
		{large, tuned, tuned},
	} {
		catalog := warehouse.EmptyState()
		table := record.Record{ID: "id", Kind: record.KindTable, Parts: orders, File: record.File{Bytes: c.bytes}}
		catalog.Apply(commitlog.Stamp{Position: 1}, &record.Commit{Changes: []*record.Change{{Record: table}}})
		debug.SetGCPercent(c.before)
		restore := limitGarbage(catalog)
		require.Equal(t, c.during, debug.SetGCPercent(c.during))
		restore()
		require.Equal(t, c.before, debug.SetGCPercent(c.before))
	}
}
