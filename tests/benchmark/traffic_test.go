//go:build linux

package benchmark

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
)

func BenchmarkLoopback(b *testing.B) {
	store := storetest.MinIO(b)
	catalogs := []*catalog{
		startBackfloe(
			b,
			store,
			"backfloe",
		),
		startReferenceOnSQLite(b, store, "reference"),
		startSeaweed(b, store.Env()),
	}
	for i, lasting := range []time.Duration{time.Second, *warmUp, time.Second} {
		warm(b, catalogs[i], lasting)
	}
	faster := func(work workload, times float64) {
		s := compare(b, work, catalogs...)
		target(work.name+", loopback", fmt.Sprintf("%.0f× the reference's rate", times),
			s[0].rate() >= times*s[1].rate(), "%.1f×", s[0].rate()/s[1].rate())
	}
	compare(b, loads(1), catalogs...)
	faster(loads(32), 5)
	compare(b, commits(1), catalogs...)
	faster(commits(64), 2)
	contend(b, "loopback", catalogs)
	spread(b, "loopback", func(warehouse string) *catalog { return startBackfloe(b, store, warehouse) })
}

func BenchmarkSlowStore(b *testing.B) {
	store := storetest.MinIO(b)
	catalogs := []*catalog{
		behindRelay(b, startBackfloe, store, "backfloe"),
		behindRelay(b, startReferenceOnPostgres, store, "reference"),
		behindRelay(b, startNessie, store, "nessie"),
	}
	for i, lasting := range []time.Duration{time.Second, *warmUp, 3 * *warmUp} {
		warm(b, catalogs[i], lasting)
	}
	billed := func(work workload) comparison {
		samples := compare(b, work, catalogs...)
		for i, s := range samples {
			s.bill(work.name, catalogs[i])
		}
		return samples
	}
	alone, together := billed(loads(1))[0], billed(loads(32))[0]
	each := func(s *sample) float64 { return ratio(s.calls.reads+s.calls.writes, len(s.latencies)) }
	target("Load, 20 ms store", "At most 1 store call, shared among readers", each(alone) <= 1 && each(together) < 1,
		"%.2f alone, %.2f among 32", each(alone), each(together))

	one := billed(commits(1))
	trips := ratio(median(one[0].latencies), one[0].calls.roundTrip())
	target("Commit, 1 writer, 20 ms store", "At most 1.2 round trips, and 1.3× the best peer's rate",
		trips <= 1.2 && one.lead() >= 1.3,
		"%.2f round trips of %s, %.1f×", trips, shown(one[0].calls.roundTrip()), one.lead())

	files := slowed(b, store).Store()
	const bytesAtTwentySnapshots = 16 << 10
	apart := billed(commits(32))
	bare := takeTurns(b, catalogs[0], withoutCatalog(b, commits(32), files, bytesAtTwentySnapshots))
	target("Commit, 32 writers, 20 ms store", "3× the best peer's rate", apart.lead() >= 3,
		"%.1f×. The files alone, with no catalog: %.1f×", apart.lead(), bare.rate()/apart.bestPeer())

	many := takeTurns(b, catalogs[0], commits(64))
	share := many.rate() / (64 / (2 * many.calls.roundTrip().Seconds()))
	target("Commit, 64 writers, 20 ms store", "Half of 64 / (2 round trips)", share >= 0.5,
		"%.2f of it, at %s a round trip", share, shown(many.calls.roundTrip()))

	contend(b, "20 ms store", catalogs)
	hotTable(b, catalogs, files, one[0].calls.roundTrip())
	spread(b, "20 ms store", func(warehouse string) *catalog { return behindRelay(b, startBackfloe, store, warehouse) })
}

// hotTable compares many writers of one table. A burst is counted in a lone writer's round trips, since the burst's
// own are longer and would flatter it.
func hotTable(b *testing.B, catalogs []*catalog, files objstore.Store, roundTrip time.Duration) {
	inTrips := func(s *sample) float64 { return ratio(median(s.turns), roundTrip) }
	const bytesWithoutSnapshots = 4 << 10
	work := propertyBurst()
	ours := compare(b, work, catalogs...)[0]
	bare := takeTurns(b, catalogs[0], withoutCatalog(b, work, files, bytesWithoutSnapshots))
	target(work.name+", 20 ms store", "At most 4 round trips", inTrips(ours) <= 4 && ours.errors == 0,
		"%s, the time of %.1f. The files alone, with no catalog: %.1f",
		shown(median(ours.turns)), inTrips(ours), inTrips(bare))

	work = staleBurst()
	ours = compare(b, work, catalogs...)[0]
	target(work.name+", 20 ms store", "At most 2.5 round trips", inTrips(ours) <= 2.5 && ours.errors == 0,
		"%s, the time of %.1f", shown(median(ours.turns)), inTrips(ours))

	work = appenders(b, 8, files, false)
	retrying := compare(b, work, catalogs...)
	target(work.name+", 20 ms store", "Ahead of every peer", retrying.lead() > 1 && retrying[0].errors == 0,
		"%.1f× the best peer's rate", retrying.lead())

	work = appenders(b, 16, files, true)
	merged := compare(b, work, catalogs...)
	refused := merged[0].retries + merged[0].errors
	target(work.name+", 20 ms store", "No 409, and 5× the best peer's rate", merged.lead() >= 5 && refused == 0,
		"%d refused, %.1f×", refused, merged.lead())
}

func contend(b *testing.B, store string, catalogs []*catalog) {
	one, eight := compare(b, properties(1), catalogs...)[0], compare(b, properties(8), catalogs...)[0]
	target("8 writers of one table's properties, "+store, "No errors, and 1 writer's rate",
		eight.errors == 0 && eight.rate() >= one.rate(),
		"%d errors, %.2f× the rate", eight.errors, eight.rate()/one.rate())
}

// spread compares 64 writers on three replicas with the same on one.
func spread(b *testing.B, store string, start func(warehouse string) *catalog) {
	replicas, single := []*catalog{start("shared"), start("shared"), start("shared")}, start("single")
	work := commits(64)
	work.name += " on 3 replicas"
	work.clients = func(b *testing.B, c *catalog) []*writer {
		writers := newWriters(b, c.endpoint, 64)
		for i, w := range writers {
			w.endpoint = replicas[i%len(replicas)].endpoint
			require.NoError(b, w.load())
		}
		return writers
	}
	var one, three sample
	for range *rounds {
		one.turn(b, single, commits(64))
		three.turn(b, replicas[0], work)
	}
	three.report(work.name, replicas[0], "")
	byReplica := make([]int, len(replicas))
	for i, n := range three.byClient {
		byReplica[i%len(replicas)] += n
	}
	leastShare := ratio(slices.Min(byReplica), len(three.latencies))
	target(work.name+", "+store, "Half of 1 replica's rate; none starved",
		three.rate() >= one.rate()/2 && leastShare > 0.2 && three.errors == 0,
		"%.2f× the rate; the slowest has %.0f%% of the commits", three.rate()/one.rate(), 100*leastShare)
}
