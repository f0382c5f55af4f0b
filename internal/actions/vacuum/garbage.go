package vacuum

import (
	"runtime/debug"
	"runtime/metrics"
	"slices"

	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// An expiry holds a metadata file and its successor, and Go lets garbage grow as large as all that is in use.
// Left alone, a run would take six times the size of a large file, where three are enough.

const (
	largeMetadataBytes = 32 << 20
	defaultGCPercent   = 100
	tightGCPercent     = 30
)

func hasLargeMetadata(o *record.Object) bool {
	return o.File.Bytes >= largeMetadataBytes && o.Dropped != record.DropErased
}

// limitGarbage makes Go collect more often until restore is called, if a metadata file is large. It leaves alone
// a process whose collector has been tuned, or has more to scan than that file takes.
func limitGarbage(catalog *warehouse.State) (restore func()) {
	var largest int64
	for o := range catalog.Objects() {
		if hasLargeMetadata(o) {
			largest = max(largest, o.File.Bytes)
		}
	}
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	percent, scanned := samples[0].Value.Uint64(), int64(samples[1].Value.Uint64())
	if percent != defaultGCPercent || scanned >= largest {
		return func() {}
	}
	debug.SetGCPercent(tightGCPercent)
	return func() { debug.SetGCPercent(defaultGCPercent) }
}

// makeRoomFor frees all garbage if one of the objects has a large metadata file, so that the next copy of that file
// does not come on top of it.
func makeRoomFor(objects ...*record.Object) {
	if slices.ContainsFunc(objects, hasLargeMetadata) {
		debug.FreeOSMemory()
	}
}
