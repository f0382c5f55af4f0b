package warehouse

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// The log can make a metadata file again, so the file may go out together with its log entry. If the entry lands and
// the file doesn't, the commit stands, and the file is tried until it is there.

const (
	// A larger file goes first. It would lag far behind its entry, and readers on other replicas would make it again.
	maxBytesBesideEntry = 1 << 20
	maxWritableFolders  = 100_000
)

// pendingFiles are the metadata files that the log may name, and that are not known to be in the store.
type pendingFiles struct {
	mu    sync.Mutex
	files map[record.File]*pendingFile
	// writable has the folders that have taken a file from this replica since its last failed write.
	writable map[string]bool

	closed context.Context
	close  context.CancelFunc
}

type pendingFile struct {
	objectID string
	file     record.File
	document record.Document
	// tried is closed when the first write has ended.
	tried     chan struct{}
	markTried func()
}

func newPendingFiles() *pendingFiles {
	p := &pendingFiles{files: map[record.File]*pendingFile{}, writable: map[string]bool{}}
	p.closed, p.close = context.WithCancel(context.Background())
	return p
}

func (p *pendingFiles) add(r *record.Record, d record.Document) *pendingFile {
	f := &pendingFile{objectID: r.ID, file: r.File, document: d, tried: make(chan struct{})}
	f.markTried = sync.OnceFunc(func() { close(f.tried) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.files[f.file] = f
	return f
}

// get returns nil for a file that is not pending.
func (p *pendingFiles) get(file record.File) *pendingFile {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.files[file]
}

func (p *pendingFiles) remove(file record.File) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.files, file)
}

// mayGoBeside reports whether a file is likely enough to be written that its commit need not wait for it.
// A commit to a folder that takes no writes must be refused, which only a file that goes first can do.
func (p *pendingFiles) mayGoBeside(file record.File) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return file.Bytes <= maxBytesBesideEntry && p.writable[folderOf(file.Location)]
}

func (p *pendingFiles) wrote(file record.File, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && !errors.Is(err, context.Canceled) || len(p.writable) >= maxWritableFolders {
		clear(p.writable)
	}
	if err == nil {
		p.writable[folderOf(file.Location)] = true
		delete(p.files, file)
	}
}

// putMetadata writes a metadata file.
func (w *Warehouse) putMetadata(ctx context.Context, file record.File, d record.Document) error {
	err := w.RestoreFile(ctx, file, d)
	w.pending.wrote(file, err)
	return err
}

// tryFile writes a pending file once. Several tries that hang fit in the time that a request waits.
func (w *Warehouse) tryFile(ctx context.Context, f *pendingFile) error {
	defer f.markTried()
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Timeout/6+transferTime(f.file.Bytes))
	defer cancel()
	return w.putMetadata(ctx, f.file, f.document)
}

// retryFile is tryFile for a file that may be written by now, and that many may want at once.
func (w *Warehouse) retryFile(ctx context.Context, f *pendingFile) error {
	if w.pending.get(f.file) == nil {
		return nil
	}
	_, err := shared(ctx, w, "put "+f.file.Location, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, w.tryFile(ctx, f)
	})
	return err
}

// awaitFile comes before an answer that names a pending file. It never fails: the answer has the metadata itself.
func (w *Warehouse) awaitFile(ctx context.Context, f *pendingFile) {
	select {
	case <-f.tried:
	case <-ctx.Done():
		return
	}
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Timeout/30)
	defer cancel()
	_ = w.retryFile(ctx, f) // keepWriting reports it.
}

// finishFiles goes on writing a commit's pending files if it may have landed, and otherwise drops them.
func (w *Warehouse) finishFiles(ctx context.Context, files []*pendingFile, mayHaveLanded bool) {
	var unwritten []*pendingFile
	for _, f := range files {
		f.markTried()
		if !mayHaveLanded {
			w.pending.remove(f.file)
		} else if w.pending.get(f.file) != nil {
			unwritten = append(unwritten, f)
			go w.keepWriting(context.WithoutCancel(ctx), f)
		}
	}
	if len(unwritten) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Timeout/30)
	defer cancel()
	_ = parallel.Each(ctx, len(unwritten), parallel.Width, func(ctx context.Context, i int) error {
		w.awaitFile(ctx, unwritten[i])
		return nil
	})
}

// keepWriting tries a file until it is written, its table is erased or the replica closes.
func (w *Warehouse) keepWriting(ctx context.Context, f *pendingFile) {
	const firstPause, longestPause = 100 * time.Millisecond, 10 * time.Second
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		select {
		case <-time.After(pause):
		case <-w.pending.closed.Done():
			return
		}
		if o := w.Cached().Object(f.objectID); o == nil || o.Dropped == record.DropErased {
			w.pending.remove(f.file)
		}
		err := w.retryFile(ctx, f)
		if err == nil {
			return
		}
		w.cfg.Logger.Warn("a committed metadata file is not written yet", "file", f.file.Location, "error", err)
	}
}

// flushFiles gives each pending file a last try.
func (w *Warehouse) flushFiles(ctx context.Context) {
	w.pending.close()
	w.pending.mu.Lock()
	files := slices.Collect(maps.Values(w.pending.files))
	w.pending.mu.Unlock()
	ctx = WithAuthorizer(ctx, AllowAll)
	_ = parallel.Each(ctx, len(files), parallel.Width, func(ctx context.Context, i int) error {
		if err := w.tryFile(ctx, files[i]); err != nil {
			w.cfg.Logger.Warn("a committed metadata file is left to the next server that starts or loads its table",
				"file", files[i].file.Location, "error", err)
		}
		return nil
	})
}

// RestoreRecentFiles puts back the metadata files that a killed replica may have left unwritten.
// It looks at the tables and views that changed last. Any other's file comes back when that is loaded.
func (w *Warehouse) RestoreRecentFiles(ctx context.Context) error {
	// Few at once, so that the first requests, which may be a recovery, have the store and the CPU.
	const most, atOnce = 1000, 2
	var recent []*record.Object
	for o := range w.Cached().Objects() {
		// An object's first file is always written before its commit.
		if o.Live() && o.Kind != record.KindNamespace && o.Version > 0 {
			recent = append(recent, o)
		}
	}
	slices.SortFunc(recent, func(a, b *record.Object) int { return cmp.Compare(b.Updated.TimeMs, a.Updated.TimeMs) })
	return parallel.Each(ctx, min(len(recent), most), atOnce, func(ctx context.Context, i int) error {
		ctx, cancel := w.bounded(ctx, 0)
		defer cancel()
		_, err := w.files.Stat(ctx, recent[i].File.Location)
		if errors.Is(err, objstore.ErrNotFound) {
			_, err = w.Document(ctx, recent[i])
		}
		// What is lost or out of reach is for verify to report.
		if IsLoss(err) || errors.Is(err, objstore.ErrRejected) {
			return nil
		}
		return err
	})
}
