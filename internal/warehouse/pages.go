package warehouse

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// A history page holds PageSize versions of one object. It is written with the version that opens the next page,
// and it is only a cache of the log.

const (
	maxPageBytes        = 16 << 20
	typicalVersionBytes = 2 << 10
)

// uncachedPages is the key of a context in which the pages that are read stay out of the cache.
type uncachedPages struct{}

// PageLocation is where one of an object's history pages is stored.
func (w *Warehouse) PageLocation(id string, number int64) string {
	return w.Own("history", id, fmt.Sprintf("%010d.json.gz", number))
}

// sealPage writes the page that o's trail has filled. A failure costs only a slower history.
func (w *Warehouse) sealPage(ctx context.Context, o *record.Object) {
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Timeout/6)
	defer cancel()
	if err := w.WriteFilledPage(ctx, o); err != nil {
		w.cfg.Logger.Warn("could not write a history page", "table", o.Name().String(), "error", err)
	}
}

// WriteFilledPage writes the page that ends with o's version.
func (w *Warehouse) WriteFilledPage(ctx context.Context, o *record.Object) error {
	page, err := w.versionRange(ctx, o, o.Version, o.Version-record.PageSize+1)
	if err != nil {
		return err
	}
	return w.writePage(ctx, page)
}

// A gzip writer is about a megabyte, so they are reused.
var zippers = sync.Pool{New: func() any {
	zipper, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return zipper
}}

func zip(data []byte) []byte {
	var packed bytes.Buffer
	zipper := zippers.Get().(*gzip.Writer)
	defer zippers.Put(zipper)
	zipper.Reset(&packed)
	// Writes to memory don't fail.
	_, _ = zipper.Write(data)
	_ = zipper.Close()
	return packed.Bytes()
}

func (w *Warehouse) writePage(ctx context.Context, page []*record.Version) error {
	data, err := json.Marshal(page)
	if err != nil {
		return err
	}
	return w.putFile(ctx, w.cfg.Store, w.PageLocation(page[0].ID, page[0].Version/record.PageSize), zip(data))
}

// page returns a full page of an object's versions, oldest first.
func (w *Warehouse) page(ctx context.Context, o *record.Object, number int64) ([]*record.Version, error) {
	if err := requireLanded(o); err != nil {
		return nil, err
	}
	location := w.PageLocation(o.ID, number)
	if page, ok := w.pages.Get(location); ok {
		return page, nil
	}
	return shared(ctx, w, location, func(ctx context.Context) ([]*record.Version, error) {
		// An earlier read may have ended since the look above.
		if page, ok := w.pages.Get(location); ok {
			return page, nil
		}
		page, err := w.StoredPage(ctx, o.ID, number)
		if err == nil && page == nil {
			page, err = w.rebuildPage(ctx, o, number)
		}
		if err == nil && ctx.Value(uncachedPages{}) == nil {
			w.pages.Add(location, page, record.PageSize*typicalVersionBytes)
		}
		return page, err
	})
}

// StoredPage reads a history page from the store. It returns nil for one that is missing or damaged.
func (w *Warehouse) StoredPage(ctx context.Context, id string, number int64) ([]*record.Version, error) {
	ctx, cancel := w.bounded(ctx, 0)
	defer cancel()
	packed, err := w.cfg.Store.Get(ctx, w.PageLocation(id, number), maxPageBytes)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, objstore.ErrTooLarge) {
		return nil, problem.Unavailable(fmt.Errorf("reading history: %w", err))
	}
	return decodePage(packed, id, number), nil
}

func decodePage(packed []byte, id string, number int64) []*record.Version {
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	var page []*record.Version
	data, err := io.ReadAll(io.LimitReader(unzipped, maxPageBytes))
	if err != nil || json.Unmarshal(data, &page) != nil || len(page) != record.PageSize {
		return nil
	}
	for i, v := range page {
		if v == nil || v.ID != id || v.Version != number*record.PageSize+int64(i) {
			return nil
		}
	}
	return page
}

// rebuildPage follows the changes' links back through the log, from the version after the page.
func (w *Warehouse) rebuildPage(ctx context.Context, o *record.Object, number int64) ([]*record.Version, error) {
	later, err := w.Version(ctx, o, (number+1)*record.PageSize)
	if err != nil {
		return nil, err
	}
	page := make([]*record.Version, record.PageSize)
	for i := record.PageSize - 1; i >= 0; i-- {
		if page[i], err = w.versionBefore(ctx, o, later); err != nil {
			return nil, err
		}
		later = page[i]
	}
	if err := w.writePage(ctx, page); err != nil {
		w.cfg.Logger.Warn("could not write a rebuilt history page", "table", o.Name().String(), "error", err)
	}
	return page, nil
}

// versionBefore returns the version of an object that precedes another.
func (w *Warehouse) versionBefore(
	ctx context.Context, o *record.Object, later *record.Version,
) (*record.Version, error) {
	position := later.Previous
	if later.Lost() {
		// The link went with the entry, so the log itself is searched.
		for entry, err := range w.log.Backward(ctx, later.Position-1, 0) {
			if err != nil {
				return nil, err
			}
			var change *record.Change
			for _, newer := range record.ChangesIn(entry, o.ID) {
				change = newer
			}
			if change != nil || entry.Replaces != "" {
				position = entry.Position
			}
			if change != nil {
				if change.Version < later.Version-1 {
					position = later.Position
				}
				break
			}
		}
	}
	return w.versionAt(ctx, o, later.Version-1, position)
}

// RewritePage makes a history page again from the log and the page after it.
func (w *Warehouse) RewritePage(ctx context.Context, o *record.Object, number int64) error {
	_, err := w.rebuildPage(ctx, o, number)
	return err
}
