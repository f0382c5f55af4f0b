package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/backfloe/backfloe/internal/base/cache"
	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
)

// Java finds a manifest's fields by id, skips those that it doesn't know and lets any be nullable. The decoders
// used here go by name and want the specification's own types. So each file is first made regular.

var regularSchemas = cache.New[string, *regularSchema](8 << 20)

// regularFile is a manifest or a manifest list that has been made regular.
type regularFile struct {
	header  avrofile.Header
	records []byte
	schema  *regularSchema
}

func (f regularFile) reader() io.Reader {
	return io.MultiReader(bytes.NewReader(f.header.Bytes()), bytes.NewReader(f.records))
}

func makeRegular(content []byte, record string) (regularFile, error) {
	header, records, err := avrofile.CutHeader(content)
	if err != nil {
		return regularFile{}, err
	}
	key := record + string(header[avrofile.SchemaKey])
	schema, known := regularSchemas.Get(key)
	if !known {
		if schema, err = newRegularSchema(header[avrofile.SchemaKey], record); err != nil {
			return regularFile{}, err
		}
		const memoryPerByte = 32
		regularSchemas.Add(key, schema, int64(len(key)*memoryPerByte))
	}
	header[avrofile.SchemaKey] = schema.renamed
	file := regularFile{header, records, schema}
	if schema.reshaped == nil {
		return file, nil
	}
	return file.reshape(schema.reshaped)
}

func (f regularFile) reshape(schema *avro.Schema) (regularFile, error) {
	reader, err := ocf.NewReader(f.reader())
	if err != nil {
		return f, err
	}
	defer reader.Close()
	var content bytes.Buffer
	writer, err := ocf.NewWriter(&content, schema)
	for err == nil {
		var record map[string]any
		if err = reader.Decode(&record); err == nil {
			err = writer.Encode(record)
		}
		if content.Len() > maxBytes {
			err = fmt.Errorf("its records take more than %d bytes", maxBytes)
		}
	}
	if !errors.Is(err, io.EOF) {
		return f, err
	}
	if err := writer.Close(); err != nil {
		return f, err
	}
	header, records, err := avrofile.CutHeader(content.Bytes())
	delete(f.header, "avro.codec")
	maps.Copy(f.header, header)
	f.records = records
	return f, err
}
