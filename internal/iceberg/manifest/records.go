package manifest

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/backfloe/backfloe/internal/base/cache"
	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
)

// Record is one record of a manifest or list as it is stored. Its fields have the specification's names, and their
// values are nil, int32, int64, string, []byte, []any or another Record.
type Record = map[string]any

// Records is a manifest or list that can be edited with no loss of fields that Backfloe doesn't know.
type Records struct {
	location string
	header   avrofile.Header
	blocks   []byte
	schema   *avro.Schema
}

var storedSchemas = cache.New[string, *avro.Schema](8 << 20)

// ListRecords opens the content of a manifest list.
func ListRecords(location string, content []byte) (*Records, error) {
	return openRecords(location, content, listRecord)
}

// EntryRecords opens the content of a manifest.
func EntryRecords(location string, content []byte) (*Records, error) {
	return openRecords(location, content, entryRecord)
}

func openRecords(location string, content []byte, record string) (_ *Records, err error) {
	defer asCorrupt(location, &err)
	header, blocks, err := avrofile.CutHeader(content)
	if err != nil {
		return nil, err
	}
	key := record + string(header[avrofile.SchemaKey])
	schema, known := storedSchemas.Get(key)
	if !known {
		regular, err := newRegularSchema(header[avrofile.SchemaKey], record)
		if err != nil {
			return nil, err
		}
		if schema, err = avrofile.AsStored(regular.renamed); err != nil {
			return nil, err
		}
		const memoryPerByte = 32
		storedSchemas.Add(key, schema, int64(len(key)*memoryPerByte))
	}
	return &Records{location, header, blocks, schema}, nil
}

// Each decodes the records one at a time. Any error is ErrCorrupt.
func (r *Records) Each(visit func(Record) error) (err error) {
	defer asCorrupt(r.location, &err)
	return avrofile.EachRecord(r.header, r.blocks, r.schema, visit)
}

// Edit returns the file with each record passed through edit. The same edits give the same size.
func (r *Records) Edit(edit func(Record)) ([]byte, error) {
	own := maps.Clone(r.header)
	maps.DeleteFunc(own, func(key string, _ []byte) bool { return strings.HasPrefix(key, "avro.") })
	var content bytes.Buffer
	writer, err := ocf.NewWriter(&content, r.schema, ocf.WithSchema(string(r.header[avrofile.SchemaKey])),
		ocf.WithMetadata(own), ocf.WithCodec(ocf.DeflateCodec(flate.DefaultCompression)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", r.location, ErrCorrupt, err)
	}
	err = r.Each(func(record Record) error {
		edit(record)
		return writer.Encode(record)
	})
	err = errors.Join(err, writer.Close())
	return content.Bytes(), err
}
