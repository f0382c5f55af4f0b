package tablefiles

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/parquetfile"
	"github.com/backfloe/backfloe/internal/objstore"
)

// reusableFor is well inside the day that Spark's orphan removal spares at the least, so a copy that is
// reused can't be deleted as an orphan before its commit.
const reusableFor = 12 * time.Hour

// copiedFile is a data file that was copied, or rewritten without its deleted rows, to a new path.
type copiedFile struct {
	path       string
	size, rows int64
	// facts is set for a rewritten file.
	facts *rewriteFacts
}

type rewriteFacts struct{ before, after parquetfile.Facts }

// restorer brings data files back at new paths.
type restorer struct {
	source *stateFiles
	folder string
	// movesRows is as in an Overwrite.
	movesRows bool
	// earlier has the sizes of the recent files that an earlier try left, by name.
	// It is nil if the store has no listings.
	earlier map[string]int64

	copiedBytes, copiedFiles, rewrittenFiles atomic.Int64
}

const copyFolderPrefix = "restored-"

// IsCopy reports whether a location may be one that an overwrite writes, and so one that a repeat of it writes again.
func IsCopy(location string) bool {
	return strings.HasPrefix(path.Base(path.Dir(location)), copyFolderPrefix)
}

func newRestorer(ctx context.Context, source *stateFiles, dataFolder, operationID string) (*restorer, error) {
	r := &restorer{
		source: source, folder: objstore.Join(dataFolder, copyFolderPrefix+digest(operationID)[:20]),
		earlier: map[string]int64{},
	}
	for info, err := range source.store.List(ctx, r.folder, "") {
		if errors.Is(err, objstore.ErrNoListing) {
			r.earlier = nil
			break
		}
		if err != nil {
			return nil, err
		}
		if time.Since(info.Modified) < reusableFor {
			r.earlier[path.Base(info.Location)] = info.Size
		}
	}
	return r, nil
}

// earlierSize returns the size of a recent file that an earlier try left. One that it can't see is written again.
func (r *restorer) earlierSize(ctx context.Context, name string) (size int64, found bool) {
	if r.earlier != nil {
		size, found = r.earlier[name]
		return size, found
	}
	info, err := r.source.store.Stat(ctx, objstore.Join(r.folder, name))
	return info.Size, err == nil && time.Since(info.Modified) < reusableFor
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// newName depends on everything that decides the new file's rows, so one name never means two contents.
// The manifest and ordinal tell apart two entries of one path.
func (r *restorer) newName(f *file, nulled ...int) string {
	parts := []string{f.path, fmt.Sprint(f.size, f.ordinal), f.manifest.FilePath()}
	for _, d := range f.deletes {
		parts = append(parts, d.scope.identity)
	}
	parts = append(parts, r.source.erasedIdentity(f)...)
	if len(nulled) > 0 {
		parts = append(parts, fmt.Sprint(nulled))
	}
	extension := strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(string(f.format)))
	return digest(parts...) + "." + extension
}

// restoreAll returns each file at its new path, or with no path if it has no visible row.
func (r *restorer) restoreAll(ctx context.Context, files []*file) (map[*file]copiedFile, error) {
	nulled := make([][]int, len(files))
	err := inParallel(ctx, requestWorkers, files, func(ctx context.Context, i int, f *file) (err error) {
		nulled[i], err = r.columnsToNull(ctx, f)
		return err
	})
	if err != nil {
		return nil, err
	}
	var copies, rewrites []*file
	nulledIn := map[*file][]int{}
	total := int64(0)
	for i, f := range files {
		total += f.size
		if r.source.showsAll(f) && nulled[i] == nil {
			copies = append(copies, f)
		} else {
			rewrites = append(rewrites, f)
			nulledIn[f] = nulled[i]
		}
	}
	advance := progress.Start(ctx, progress.CopyingBytes, total)
	all := make(map[*file]copiedFile, len(files))
	run := func(workers int, files []*file, restore func(context.Context, *file) (copiedFile, error)) error {
		results := make([]copiedFile, len(files))
		err := inParallel(ctx, workers, files, func(ctx context.Context, i int, f *file) (err error) {
			if results[i], err = restore(ctx, f); err == nil {
				advance(f.size)
			}
			return err
		})
		for i, f := range files {
			all[f] = results[i]
		}
		return err
	}
	rewrite := func(ctx context.Context, f *file) (copiedFile, error) { return r.rewrite(ctx, f, nulledIn[f]) }
	if err := run(rewriteWorkers, rewrites, rewrite); err != nil {
		return nil, err
	}
	return all, run(requestWorkers, copies, r.copy)
}

// columnsToNull returns the column that holds the sequence number of each row's last update, if the file stores
// it. Without a value there, a row takes the number of the commit that brings it back, so readers see it as changed.
func (r *restorer) columnsToNull(ctx context.Context, f *file) ([]int, error) {
	if r.movesRows || r.source.Table.FormatVersion() < 3 {
		return nil, nil
	}
	lastUpdated := LineageColumns[1].ID
	if stored, err := r.source.stores(ctx, f, lastUpdated); err != nil || !stored {
		return nil, err
	}
	return []int{lastUpdated}, nil
}

func (r *restorer) copy(ctx context.Context, f *file) (copiedFile, error) {
	name := r.newName(f)
	result := copiedFile{path: objstore.Join(r.folder, name), size: f.size, rows: f.rows}
	r.copiedFiles.Add(1)
	if size, found := r.earlierSize(ctx, name); found && size == f.size {
		return result, nil
	}
	if _, err := checkSize(ctx, r.source.store, f); err != nil {
		return result, err
	}
	r.copiedBytes.Add(f.size)
	return result, asMissing(f.path, f.in(r.source.store).Copy(ctx, f.path, result.path, f.size))
}

func (r *restorer) rewrite(ctx context.Context, f *file, nulled []int) (copiedFile, error) {
	ctx, done, err := f.startJob(ctx, uploadBytes)
	if err != nil {
		return copiedFile{}, err
	}
	defer done()
	deleted, err := r.source.deletedRows(ctx, f)
	if err != nil {
		return copiedFile{}, err
	}
	if deleted.IsEmpty() && nulled == nil {
		return r.copy(ctx, f)
	}
	name := r.newName(f, nulled...)
	result := copiedFile{
		path: objstore.Join(r.folder, name), rows: f.rows - int64(deleted.GetCardinality()), facts: &rewriteFacts{},
	}
	if result.rows == 0 {
		return copiedFile{}, nil
	}
	original, err := r.source.open(ctx, f)
	if err != nil {
		return result, err
	}
	mapping, err := r.source.nameMapping()
	if err != nil {
		return result, err
	}
	if result.facts.before, err = factsOf(original, mapping); err != nil {
		return result, asMissing(f.path, err)
	}
	found := false
	if result.size, found = r.earlierSize(ctx, name); !found {
		filter := parquetfile.Filter{Deleted: deleted, Nulled: nulled, Properties: r.source.Table.Properties()}
		if filter.Schema, err = r.source.schema(); err != nil {
			return result, err
		}
		result.size, err = uploadFrom(ctx, r.source.store, result.path, func(out io.Writer) error {
			return asMissing(f.path, original.Rewrite(ctx, out, filter))
		})
		if err != nil {
			return result, err
		}
		r.copiedBytes.Add(result.size)
	}
	r.rewrittenFiles.Add(1)

	// What goes in the manifest is what the store holds, not what was meant to be written.
	stored, err := r.source.open(ctx, &file{path: result.path, format: f.format, size: result.size, rows: result.rows})
	if err != nil {
		return result, err
	}
	result.facts.after, err = factsOf(stored, mapping)
	return result, err
}

type countingWriter struct {
	io.Writer
	bytes  int64
	failed bool
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.bytes, w.failed = w.bytes+int64(n), w.failed || err != nil
	return n, err
}

// uploadFrom stores what write writes, and returns its size.
func uploadFrom(
	ctx context.Context, store objstore.Store, location string, write func(io.Writer) error,
) (int64, error) {
	body, pipe := io.Pipe()
	out := &countingWriter{Writer: pipe}
	written := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			pipe.CloseWithError(err)
			written <- err
		}()
		defer parallel.RecoverInto(&err)
		err = write(out)
	}()
	uploadErr := store.Upload(ctx, location, body)
	body.Close()
	writeErr := <-written
	if writeErr != nil && !out.failed {
		return 0, writeErr
	}
	if uploadErr == nil && out.failed {
		uploadErr = errors.New("the store stopped reading")
	}
	return out.bytes, uploadErr
}
