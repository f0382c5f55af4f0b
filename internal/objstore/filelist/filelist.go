// Package filelist holds millions of file locations in little memory: as a compressed list to go
// through in order, or as a set of digests to look up.
package filelist

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/maphash"
	"iter"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/backfloe/backfloe/internal/objstore"
)

// Entry is one file, and the time from which its fail-safe counts.
type Entry struct {
	// Location is canonical, so it holds no tab or line break.
	Location string
	Size     int64
	MarkedMs int64
}

// List is gzipped lines of marked time, size and location, separated by tabs. It is never changed.
// The zero value is empty.
type List struct {
	data         []byte
	files, bytes int64
}

// Open returns the list with that Data.
func Open(data []byte, files, bytes int64) *List { return &List{data, files, bytes} }

// Data is the list as it is stored.
func (l *List) Data() []byte { return l.data }

// Files counts the entries.
func (l *List) Files() int64 { return l.files }

// Bytes adds up the entries' sizes.
func (l *List) Bytes() int64 { return l.bytes }

// All yields the entries in the order they were added.
func (l *List) All() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if l.files == 0 {
			return
		}
		unzipped, err := gzip.NewReader(bytes.NewReader(l.data))
		if err != nil {
			yield(Entry{}, err)
			return
		}
		lines := bufio.NewScanner(unzipped)
		for lines.Scan() {
			if entry, err := parse(lines.Text()); !yield(entry, err) || err != nil {
				return
			}
		}
		if lines.Err() != nil {
			yield(Entry{}, lines.Err())
		}
	}
}

func parse(line string) (Entry, error) {
	marked, rest, _ := strings.Cut(line, "\t")
	size, location, _ := strings.Cut(rest, "\t")
	markedMs, badTime := strconv.ParseInt(marked, 10, 64)
	bytes, badSize := strconv.ParseInt(size, 10, 64)
	if badTime != nil || badSize != nil || location == "" {
		return Entry{}, fmt.Errorf("%.200q is not a line of a file list", line)
	}
	return Entry{location, bytes, markedMs}, nil
}

// Writer makes a List.
type Writer struct {
	list   List
	packed bytes.Buffer
	zipper *gzip.Writer
	line   []byte
}

// A gzip writer is about a megabyte, and vacuum makes several lists for each table, so they are reused.
var zippers = sync.Pool{New: func() any {
	zipper, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return zipper
}}

// NewWriter starts an empty list.
func NewWriter() *Writer { return &Writer{} }

// Add appends an entry.
func (w *Writer) Add(e Entry) {
	if w.zipper == nil {
		w.zipper = zippers.Get().(*gzip.Writer)
		w.zipper.Reset(&w.packed)
	}
	w.line = append(strconv.AppendInt(w.line[:0], e.MarkedMs, 10), '\t')
	w.line = append(strconv.AppendInt(w.line, e.Size, 10), '\t')
	w.line = append(append(w.line, e.Location...), '\n')
	_, _ = w.zipper.Write(w.line) // Writes to memory don't fail.
	w.list.files++
	w.list.bytes += e.Size
}

// Files counts the entries so far.
func (w *Writer) Files() int64 { return w.list.files }

// Close returns the list.
func (w *Writer) Close() *List {
	if w.zipper != nil {
		_ = w.zipper.Close()
		zippers.Put(w.zipper)
		w.list.data, w.zipper = w.packed.Bytes(), nil
	}
	return &w.list
}

// Digest stands for a location, however it is spelled, within this process.
type Digest [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// DigestOf digests a location.
func DigestOf(location string) Digest {
	canonical, err := objstore.Canonical(location)
	if err != nil {
		canonical = normalize(location)
	}
	return Digest{maphash.String(seeds[0], canonical), maphash.String(seeds[1], canonical)}
}

// normalize returns the file that a store may take an irregular location for, such as one with "/./".
// A table that spells a file so still needs it.
func normalize(location string) string {
	scheme, rest, found := strings.Cut(location, ":")
	if !found {
		scheme, rest = "file", location
	}
	rest = path.Clean("/" + strings.TrimPrefix(rest, "//localhost/"))
	if strings.HasPrefix(strings.ToLower(scheme), "s3") {
		return "s3:/" + rest
	}
	return strings.ToLower(scheme) + "://" + rest
}

// Set is a set of locations.
type Set map[Digest]struct{}

// Add reports whether the location was new.
func (s Set) Add(location string) bool {
	before := len(s)
	s[DigestOf(location)] = struct{}{}
	return len(s) > before
}

// AddAll adds a list's locations.
func (s Set) AddAll(list *List) error {
	for entry, err := range list.All() {
		if err != nil {
			return err
		}
		s.Add(entry.Location)
	}
	return nil
}

// Has reports whether the location is in the set.
func (s Set) Has(location string) bool { return s.HasDigest(DigestOf(location)) }

// HasDigest is Has for a caller that needs the digest again.
func (s Set) HasDigest(digest Digest) bool {
	_, ok := s[digest]
	return ok
}

// Remove takes a location out.
func (s Set) Remove(location string) { delete(s, DigestOf(location)) }
