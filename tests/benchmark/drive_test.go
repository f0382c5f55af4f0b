//go:build linux

package benchmark

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	rounds    = flag.Int("rounds", 3, "how often each catalog takes its turn at each kind of traffic")
	roundTime = flag.Duration("round-time", 2*time.Second, "how long a turn lasts")
	warmUp    = flag.Duration(
		"warm-up",
		40*time.Second,
		"how long the reference is driven before it is measured. Nessie gets three times that",
	)
)

// A workload is clients that each send one request after another.
type workload struct {
	name    string
	clients func(*testing.B, *catalog) []*writer
	request func(*writer) error
	// most bounds a client's requests in a turn. Each commit makes its table larger, so without a
	// bound the faster catalog would be given the harder work.
	most int
}

// A sample is what some turns of one catalog came to.
type sample struct {
	latencies []time.Duration
	// byClient counts the requests that succeeded.
	byClient              []int
	errors, lost, retries int
	// turns holds each turn's length.
	turns []time.Duration
	calls storeCalls
}

func (s *sample) rate() float64 {
	var elapsed time.Duration
	for _, turn := range s.turns {
		elapsed += turn
	}
	return float64(len(s.latencies)) / elapsed.Seconds()
}

// turn runs the workload once, and adds the outcome to the sample.
func (s *sample) turn(b *testing.B, c *catalog, work workload) {
	clients := work.clients(b, c)
	s.byClient = append(s.byClient, make([]int, len(clients)-len(s.byClient))...)
	if c.relay != nil {
		c.relay.take()
	}
	var mu sync.Mutex
	var running sync.WaitGroup
	started, over := time.Now(), false
	for i, client := range clients {
		running.Go(func() {
			for n, done := 1, false; !done; n++ {
				var err error
				took := timed(func() { err = work.request(client) })
				mu.Lock()
				if err == nil {
					s.latencies, s.byClient[i] = append(s.latencies, took), s.byClient[i]+1
				} else if s.errors++; s.errors == 1 {
					b.Logf("%s, %s: %v", work.name, c.name, err)
				}
				// The first client to finish ends the turn, so that all of them are at work throughout.
				over = over || n == work.most || time.Since(started) > *roundTime
				done = over
				mu.Unlock()
			}
		})
	}
	running.Wait()
	s.turns = append(s.turns, time.Since(started))
	if c.relay != nil {
		s.calls = s.calls.plus(c.relay.take())
	}
	for _, client := range clients {
		s.lost += client.lost(b)
		s.retries += client.retries
	}
	require.False(b, c.name == "Backfloe" && s.lost > 0, "%d acknowledged commits are missing", s.lost)
}

// takeTurns gives one catalog all its turns.
func takeTurns(b *testing.B, c *catalog, work workload) *sample {
	s := new(sample)
	for range *rounds {
		s.turn(b, c, work)
	}
	return s
}

// A comparison has a sample for each catalog. Backfloe's is the first.
type comparison []*sample

// bestPeer is the highest rate among the other catalogs.
func (c comparison) bestPeer() (rate float64) {
	for _, peer := range c[1:] {
		rate = max(rate, peer.rate())
	}
	return rate
}

// lead is Backfloe's rate as a multiple of the best peer's.
func (c comparison) lead() float64 { return c[0].rate() / c.bestPeer() }

// compare gives the catalogs turns in rotating order, and reports each.
func compare(b *testing.B, work workload, catalogs ...*catalog) comparison {
	samples := make(comparison, len(catalogs))
	for i := range samples {
		samples[i] = new(sample)
	}
	for round := range *rounds {
		for place := range catalogs {
			i := (round + place) % len(catalogs)
			samples[i].turn(b, catalogs[i], work)
		}
	}
	for i, s := range samples {
		s.report(work.name, catalogs[i], fmt.Sprintf("%.1f×", s.rate()/samples.bestPeer()))
	}
	return samples
}

func (s *sample) report(work string, c *catalog, againstBestPeer string) {
	store, errors := "Loopback", fmt.Sprint(s.errors)
	if c.relay != nil {
		store = "+20 ms"
	}
	if s.lost > 0 {
		errors += fmt.Sprintf(", and %d lost", s.lost)
	}
	if s.retries > 0 {
		errors += fmt.Sprintf(", and %.1f retries each", ratio(s.retries, len(s.latencies)))
	}
	traffic.add(work, store, c.name, fmt.Sprintf("%.0f", s.rate()), shown(median(s.latencies)),
		shown(quantile(s.latencies, 0.99)), errors, againstBestPeer)
}

func (s *sample) bill(work string, c *catalog) {
	million := 1e6 / float64(len(s.latencies))
	requests.add(work, c.name, fmt.Sprintf("%.0f", float64(s.calls.reads)*million),
		fmt.Sprintf("%.0f", float64(s.calls.writes)*million),
		fmt.Sprintf("%.2f", s.calls.dollars()*million))
}

// warm drives a catalog until a JVM would have compiled its hot paths.
func warm(b *testing.B, c *catalog, lasting time.Duration) {
	for started := time.Now(); time.Since(started) < lasting; {
		for _, work := range []workload{commits(64), loads(32)} {
			new(sample).turn(b, c, work)
		}
	}
}

// sharing returns n clients of one table.
func sharing(table *writer, n int) []*writer {
	clients := make([]*writer, n)
	for i := range clients {
		clients[i] = new(*table)
		clients[i].acknowledged = slices.Clone(table.acknowledged)
	}
	return clients
}
