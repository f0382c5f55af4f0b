package avrofile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

const (
	// SyncBytes is the length of the marker that follows an Avro file's header, and each of its blocks.
	SyncBytes = 16
	// maxBlockBytes bounds a block once it is decompressed.
	maxBlockBytes = 64 << 20
)

// EachRecord decodes what CutHeader leaves of a file, with a schema that the caller has parsed.
//
// ocf.Reader can't be given one. It parses the header's schema and makes a new inflater for each file, which
// is most of the cost of a small file, and was a sixth of the CPU in a restore of many tables.
func EachRecord[T any](header Header, rest []byte, schema *avro.Schema, visit func(T) error) error {
	if len(rest) < SyncBytes {
		return errors.New("it ends inside its header")
	}
	marker, rest := rest[:SyncBytes], rest[SyncBytes:]
	for len(rest) > 0 {
		count, block, after, err := cutBlock(rest, marker)
		if err != nil {
			return err
		}
		rest = after
		if count == 0 {
			continue
		}
		if block, err = decompress(header, block); err != nil {
			return fmt.Errorf("a block can't be decompressed: %w", err)
		}
		if err := decodeBlock(block, count, schema, visit); err != nil {
			return err
		}
	}
	return nil
}

func cutBlock(content, marker []byte) (count int64, block, rest []byte, _ error) {
	reader := bytes.NewReader(content)
	count, countErr := binary.ReadVarint(reader)
	size, sizeErr := binary.ReadVarint(reader)
	rest = content[len(content)-reader.Len():]
	if countErr != nil || sizeErr != nil || count < 0 || size < 0 || size > int64(len(rest)) {
		return 0, nil, nil, errors.New("a block is cut short, or has a wrong length")
	}
	block = rest[:size]
	rest, marked := bytes.CutPrefix(rest[size:], marker)
	if !marked {
		return 0, nil, nil, errors.New("a block does not end with the file's marker")
	}
	return count, block, rest, nil
}

func decodeBlock[T any](block []byte, count int64, schema *avro.Schema, visit func(T) error) (err error) {
	// Otherwise a count could make any number of empty records from nothing.
	if count > int64(len(block)) {
		return fmt.Errorf("a block of %d bytes claims %d records", len(block), count)
	}
	for range count {
		var record T
		if block, err = schema.Decode(block, &record); err != nil {
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	if len(block) > 0 {
		return fmt.Errorf("a block has %d bytes after its last record", len(block))
	}
	return nil
}

func decompress(header Header, block []byte) ([]byte, error) {
	var codec ocf.Codec
	switch name, named := header[codecKey]; {
	case !named || string(name) == "null":
		return block, nil
	case string(name) == "deflate":
		return inflate(block)
	case string(name) == "snappy":
		codec = ocf.SnappyCodec()
	case string(name) == "zstandard":
		codec = zstandard()
	default:
		return nil, fmt.Errorf("its codec %.40q is unknown", name)
	}
	return codec.(ocf.BoundedDecompressor).DecompressBounded(block, maxBlockBytes)
}

var (
	zstandard = sync.OnceValue(func() ocf.Codec { return ocf.MustZstdCodec(nil, nil) })
	inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

func inflate(block []byte) ([]byte, error) {
	inflater := inflaters.Get().(io.ReadCloser)
	if err := inflater.(flate.Resetter).Reset(bytes.NewReader(block), nil); err != nil {
		return nil, err
	}
	defer inflaters.Put(inflater)
	plain, err := io.ReadAll(io.LimitReader(inflater, maxBlockBytes+1))
	if len(plain) > maxBlockBytes {
		return nil, fmt.Errorf("it takes more than %d bytes", maxBlockBytes)
	}
	return plain, err
}
