//go:build unix

package vacuum

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/local"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

var builtFolder = flag.String("growth-built", "", "the warehouse that BenchmarkLongWindow vacuums in this process")

const (
	// pastTheWindow is how many of the stream's commits have left the window.
	pastTheWindow = 1000
	// The table's create and its first append come before the stream.
	firstStreamed = 2
)

// streamFiles makes up the manifest list and the metadata file of each commit of a stream.
// All of the lists have the same bytes, and the metadata files those of the last.
type streamFiles struct {
	objstore.Store
	first, last *record.Version
	list        string
}

func madeUpListOf(home string, i int) string {
	return fmt.Sprintf("%s/metadata/made-up-%019d-1-0b1c53d2-6e0f-4a59-9c57-3f1f6f0a8d41.avro", home, i)
}

func (s *streamFiles) Get(ctx context.Context, location string, limit int64) ([]byte, error) {
	if strings.Contains(location, "/metadata/made-up-") {
		return s.Store.Get(ctx, s.list, limit)
	}
	data, err := s.Store.Get(ctx, location, limit)
	if err != nil && isMetadataFile(location) {
		return s.Store.Get(ctx, s.last.File.Location, limit)
	}
	return data, err
}

func (s *streamFiles) List(ctx context.Context, folder, after string) iter.Seq2[objstore.Info, error] {
	return func(yield func(objstore.Info, error) bool) {
		for info, err := range s.Store.List(ctx, folder, after) {
			if !yield(info, err) {
				return
			}
		}
		if !strings.HasSuffix(folder, "/metadata") {
			return
		}
		home, commits := s.last.Location, s.last.Version-s.first.Version
		for i := range commits {
			at := time.UnixMilli(s.first.TimeMs + (s.last.TimeMs-s.first.TimeMs)*i/commits)
			// Stream gives every version but the last the size of the one before it.
			for _, location := range []string{madeUpListOf(home, int(i)), testlake.StreamedFile(home, firstStreamed+i)} {
				if !yield(objstore.Info{Location: location, Size: s.first.File.Bytes, Modified: at}, nil) {
					return
				}
			}
		}
	}
}

// writeStream writes a warehouse with one long stream into a folder, so that its store takes no memory.
func writeStream(b *testing.B, folder string, maxSnapshots int) {
	l := newUntraced(b, "file://"+folder)
	l.create(orders)
	home := l.Meta(orders).Location()
	files := make([]string, *growthSize)
	for i := range files {
		files[i] = fmt.Sprintf("%s/data/%d.parquet", home, i)
	}
	commitFiles(b, l.W, orders, nil, files...)
	l.Stream(orders, testlake.Stream{
		Commits: pastTheWindow + *growthSize, MaxSnapshots: maxSnapshots,
		ManifestList: func(i int) string { return madeUpListOf(home, i) },
	})
	for _, location := range l.Files(l.Root) {
		data, err := l.Bucket.Get(l.Ctx, location, warehouse.DefaultMaxMetadataBytes)
		require.NoError(b, err)
		path := strings.TrimPrefix(location, "file://")
		require.NoError(b, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(b, os.WriteFile(path, data, 0o600))
		require.NoError(b, l.Bucket.Delete(l.Ctx, location))
	}
}

// vacuumStream has no fail-safe, so that one run both marks and deletes, as a daily one does.
func vacuumStream(b *testing.B, folder string) {
	peak := watchMemory()
	store := &streamFiles{Store: local.New()}
	l := untraced(b, testlake.Options{Root: "file://" + folder, Clock: &testlake.Clock{}}, store)
	l.Service = New(l.W, 0)
	o := l.W.Cached().Find(record.KindTable, orders)
	version := func(n int64) *record.Version {
		v, err := l.W.Version(l.Ctx, o, n)
		require.NoError(b, err)
		return v
	}
	store.first, store.last = version(firstStreamed), version(o.Version)
	oldest, err := l.W.SnapshotsUpTo(l.Ctx, o, firstStreamed-1, version(firstStreamed-1).Summary.Snapshots...)
	require.NoError(b, err)
	store.list = oldest[0].ManifestList
	windowStart := time.UnixMilli(version(firstStreamed + pastTheWindow).TimeMs)
	l.Clock.Start = windowStart.Add(warehouse.DefaultRetention)

	result := l.vacuumAll()
	b.ReportMetric(peak(), "peak-MB")
	b.ReportMetric(float64(o.File.Bytes)/1e6, "metadata-MB")
	b.ReportMetric(cpuTime(b).Seconds(), "cpu-s")
	require.Empty(b, result.Warnings)
	require.Equal(b, action.Applied, result.Status)
	require.InDelta(b, 2*pastTheWindow, result.FilesDeleted, 5)
}

// BenchmarkLongWindow vacuums a table with a commit a second, in a process that does nothing else.
func BenchmarkLongWindow(b *testing.B) {
	if *builtFolder != "" {
		vacuumStream(b, *builtFolder)
		return
	}
	for _, maxSnapshots := range []int{0, 500} {
		b.Run(fmt.Sprint("max_snapshots=", maxSnapshots), func(b *testing.B) {
			folder := b.TempDir()
			writeStream(b, folder, maxSnapshots)
			child := exec.CommandContext(b.Context(), os.Args[0],
				"-test.run=^$", "-test.bench=LongWindow", "-test.benchtime=1x", "-growth-built="+folder)
			child.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
				return strings.HasPrefix(setting, "GOGC=") || strings.HasPrefix(setting, "GOMEMLIMIT=")
			})
			output, err := child.CombinedOutput()
			require.NoError(b, err, "%s", output)
			words := strings.Fields(string(output))
			for _, unit := range []string{"peak-MB", "metadata-MB", "cpu-s"} {
				value, err := strconv.ParseFloat(words[slices.Index(words, unit)-1], 64)
				require.NoError(b, err)
				b.ReportMetric(value, unit)
			}
		})
	}
}
