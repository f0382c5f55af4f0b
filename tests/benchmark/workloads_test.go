//go:build linux

package benchmark

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
)

func clientsOf(work string, n int, role string) string {
	if n == 1 {
		return work + ", 1 " + role
	}
	return fmt.Sprintf("%s, %d %ss", work, n, role)
}

// loads reads one table of 20 snapshots.
func loads(readers int) workload {
	return workload{name: clientsOf("Load", readers, "reader"), request: (*writer).load,
		clients: func(b *testing.B, c *catalog) []*writer {
			table := newWriters(b, c.endpoint, 1)[0]
			for range 20 {
				require.NoError(b, table.appendSnapshot())
			}
			return sharing(table, readers)
		}}
}

// commits gives each writer a table of its own.
func commits(writers int) workload {
	return workload{name: clientsOf("Commit", writers, "writer"), request: (*writer).appendSnapshot, most: 40,
		clients: func(b *testing.B, c *catalog) []*writer {
			return newWriters(b, c.endpoint, writers)
		}}
}

func properties(writers int) workload {
	return workload{name: clientsOf("Properties of one table", writers, "writer"), request: (*writer).setNewProperty,
		most: 80 / writers, clients: func(b *testing.B, c *catalog) []*writer {
			return sharing(newWriters(b, c.endpoint, 1)[0], writers)
		}}
}

// propertyBurst sends 32 commits to one table at one moment.
func propertyBurst() workload {
	work := properties(32)
	work.name, work.most = "32 property commits at once to one table", 1
	return work
}

// staleBurst sends 32 commits that must be refused to one table at one moment.
func staleBurst() workload {
	return workload{name: "32 stale commits at once to one table", request: (*writer).appendOnStaleHead, most: 1,
		clients: func(b *testing.B, c *catalog) []*writer {
			table := newWriters(b, c.endpoint, 1)[0]
			require.NoError(b, table.appendSnapshot())
			stale := sharing(table, 32)
			require.NoError(b, table.appendSnapshot())
			for _, w := range stale {
				w.acknowledged = nil
			}
			return stale
		}}
}

// withoutCatalog has a workload's clients only write a file of the given size, straight to the store. Every commit
// needs a metadata file of its own, so no catalog can be faster.
func withoutCatalog(b *testing.B, work workload, files objstore.Store, size int) workload {
	content := make([]byte, size)
	work.request = func(w *writer) error {
		return files.Put(b.Context(), objstore.Join(w.location, fmt.Sprint("metadata/", rand.Int64())), content)
	}
	return work
}

// appenders append to one table with real manifests, and retry on a conflict. Other catalogs ignore the property
// that lets Backfloe merge.
func appenders(b *testing.B, n int, files objstore.Store, merge bool) workload {
	var empty *metadata.Table
	work := workload{name: clientsOf("Appends to one table", n, "appender")}
	if merge {
		work.name += " with `backfloe.merge-appends`"
	}
	work.request = func(w *writer) error { return w.appendFile(b, empty) }
	work.clients = func(b *testing.B, c *catalog) []*writer {
		table := newWriters(b, c.endpoint, 1)[0]
		table.files = files
		require.NoError(b, table.setProperty("backfloe.merge-appends", fmt.Sprint(merge)))
		var err error
		empty, _, err = table.manifests(b.Context())
		require.NoError(b, err)
		require.NoError(b, table.appendFile(b, empty))
		table.appended = nil
		return sharing(table, n)
	}
	return work
}
