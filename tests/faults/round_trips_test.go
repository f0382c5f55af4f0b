package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// These tests run on the fake clock of testing/synctest, on which only store calls take time.
const roundTrip = 20 * time.Millisecond

const hot = "sales.hot"

// onSlowStore runs a test on a warehouse in a format, with the empty table hot.
func onSlowStore(t *testing.T, format int, test func(t *testing.T, s *scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{testlake.With(t, testlake.Options{Format: format})}
		testlake.CreateTable(t, s.W, name(hot))
		s.Store.SetLatency(roundTrip)
		test(t, s)
		time.Sleep(time.Minute) // Work in the background ends.
	})
}

// atOnce starts n pieces of work in order, and returns the round trips until all have ended.
func atOnce(n int, work func(i int)) float64 {
	started := time.Now()
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { work(i) })
		synctest.Wait()
	}
	workers.Wait()
	return float64(time.Since(started)) / float64(roundTrip)
}

func setting(dotted, key, value string) warehouse.Request {
	return warehouse.Request{
		Name: name(dotted), Updates: []metadata.Update{metadata.SetProperties(map[string]string{key: value})},
	}
}

// setAtOnce commits the properties k0, k1 and so on to hot.
func (s *scene) setAtOnce(n int) float64 {
	return atOnce(n, func(i int) {
		_, err := s.W.CommitTable(s.Ctx, setting(hot, fmt.Sprint("k", i), "v"))
		assert.NoError(s.T, err)
	})
}

func (s *scene) object(dotted string) *record.Object {
	return s.W.Cached().Find(record.KindTable, name(dotted))
}

func TestALoneCommitTakesOneRoundTrip(t *testing.T) {
	for _, format := range []int{1, 2} {
		onSlowStore(t, format, func(t *testing.T, s *scene) {
			// One of them also writes a history page.
			for i := range 2 * record.PageSize {
				require.InDelta(t, 1, atOnce(1, func(int) { s.set(hot, "k", fmt.Sprint(i)) }), 0.01)
			}
			s.requireSound()
		})
	}
}

func TestCommitsAtOnceToOneTableShareEntries(t *testing.T) {
	onSlowStore(t, 2, func(t *testing.T, s *scene) {
		before := s.Position()
		// The first goes alone. The last opens a history page, and does not wait for the full one to be written.
		assert.InDelta(t, 2, s.setAtOnce(32), 0.01)
		assert.Equal(t, before+2, s.Position())
		assert.EqualValues(t, 32, s.object(hot).Version)
		time.Sleep(2 * roundTrip)
		assert.EqualValues(t, 1, s.verify().Checked.Pages)
	})
}

func TestInFormat1AnEntryChangesATableOnce(t *testing.T) {
	onSlowStore(t, 1, func(t *testing.T, s *scene) {
		before := s.Position()
		assert.InDelta(t, 32, s.setAtOnce(32), 0.01)
		assert.Equal(t, before+32, s.Position())
	})
}

func TestStaleCommitsAtOnceAreRefusedTogether(t *testing.T) {
	for _, format := range []int{1, 2} {
		for _, keyed := range []bool{false, true} {
			onSlowStore(t, format, func(t *testing.T, s *scene) {
				stale := s.load(hot).Table
				testlake.AppendTo(t, s.W, name(hot), 1)
				trips := atOnce(32, func(i int) {
					ctx := s.Ctx
					if keyed {
						ctx = warehouse.WithKey(ctx,
							warehouse.Key{Value: fmt.Sprint(i), Lifetime: time.Hour, RememberRefusals: true})
					}
					_, err := s.W.CommitTable(ctx, testlake.Append(name(hot), stale))
					assert.ErrorIs(t, err, problem.CommitFailed)
				})
				assert.LessOrEqual(t, trips, 2.0, "format %d, keyed %v", format, keyed)
			})
		}
	}
}

func TestOfAppendsAtOnceOneWinsAndTheRestAreRefusedTogether(t *testing.T) {
	for _, format := range []int{1, 2} {
		onSlowStore(t, format, func(t *testing.T, s *scene) {
			base := s.load(hot).Table
			var refused atomic.Int64
			trips := atOnce(32, func(int) {
				if _, err := s.W.CommitTable(s.Ctx, testlake.Append(name(hot), base)); err != nil {
					assert.ErrorIs(t, err, problem.CommitFailed)
					refused.Add(1)
				}
			})
			assert.EqualValues(t, 31, refused.Load())
			assert.LessOrEqual(t, trips, 2.5, "format %d", format)
		})
	}
}

func TestAppendersThatRetryAreAsFastAsOne(t *testing.T) {
	const each = 10
	for _, format := range []int{1, 2} {
		onSlowStore(t, format, func(t *testing.T, s *scene) {
			trips := atOnce(8, func(int) {
				for landed := 0; landed < each; {
					_, err := s.W.CommitTable(s.Ctx, testlake.Append(name(hot), s.load(hot).Table))
					if !errors.Is(err, problem.CommitFailed) {
						assert.NoError(t, err)
						landed++
					}
				}
			})
			// One appender takes a round trip to load and one to commit. A load may wait a little for others.
			assert.LessOrEqual(t, trips/(8*each), 2.2, "format %d", format)
		})
	}
}

func TestATransactionWhoseCallerHasLeftIsAnsweredAsNotCommitted(t *testing.T) {
	onSlowStore(t, 2, func(t *testing.T, s *scene) {
		testlake.CreateTable(t, s.W, name("sales.other"))
		ctx, leave := context.WithCancel(s.Ctx)
		leave()
		// A free lock is sometimes taken all the same.
		for range 100 {
			err := s.W.CommitTables(ctx, []warehouse.Request{setting(hot, "k", "v"), setting("sales.other", "k", "v")})
			require.ErrorIs(t, err, problem.ServiceUnavailable)
		}
	})
}

func TestWritersOfOneTableOnTwoReplicasAllLand(t *testing.T) {
	onSlowStore(t, 2, func(t *testing.T, s *scene) {
		replicas := []*testlake.Lake{s.Lake, s.Replica()}
		replicas[1].Store.SetLatency(roundTrip)
		atOnce(64, func(i int) {
			for round := range 2 {
				_, err := replicas[i%2].W.CommitTable(s.Ctx, setting(hot, fmt.Sprint("k", i, "-", round), "v"))
				assert.NoError(t, err)
			}
		})
		assert.Contains(t, s.load(hot).Properties(), "k63-1")
		assert.EqualValues(t, 128, s.object(hot).Version)
		s.requireSound()
	})
}
