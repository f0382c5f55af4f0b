package avrofile_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
)

const pathSchema = `{"type": "record", "name": "r", "fields": [{"name": "path", "type": "string"}]}`

func byLibrary(content []byte) (records []map[string]any, err error) {
	reader, err := ocf.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		var record map[string]any
		if err := reader.Decode(&record); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
}

func byEachRecord(t *testing.T, content []byte) (records []map[string]any, err error) {
	header, rest, err := avrofile.CutHeader(content)
	require.NoError(t, err)
	err = avrofile.EachRecord(header, rest, avro.MustParse(pathSchema), func(record map[string]any) error {
		records = append(records, record)
		return nil
	})
	return records, err
}

func TestEachRecordAgreesWithTheLibraryOnEveryCutAndFlippedBit(t *testing.T) {
	records := []map[string]any{{"path": "a"}, {"path": ""}, {"path": "cccccccccccccccccccccccccccccc"}}
	for _, codec := range []ocf.Codec{nil, ocf.DeflateCodec(6), ocf.SnappyCodec(), ocf.MustZstdCodec(nil, nil)} {
		whole := write(t, pathSchema, codec, records...)
		got, err := byEachRecord(t, whole)
		require.NoError(t, err)
		require.Equal(t, records, got)

		_, rest, err := avrofile.CutHeader(whole)
		require.NoError(t, err)
		for at := len(whole) - len(rest); at < len(whole); at++ {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1 << (at % 8)
			for _, damaged := range [][]byte{whole[:at], flipped} {
				want, refusal := byLibrary(damaged)
				got, err := byEachRecord(t, damaged)
				require.Equal(t, refusal == nil, err == nil, "byte %d: %v against %v", at, err, refusal)
				if err == nil {
					require.Equal(t, want, got)
				}
			}
		}
	}
}

func TestEachRecordRefusesAnUnknownCodecAndAHugeBlock(t *testing.T) {
	header, rest, err := avrofile.CutHeader(write(t, pathSchema, nil, map[string]any{"path": "a"}))
	require.NoError(t, err)
	header["avro.codec"] = []byte("xz")
	_, err = byEachRecord(t, append(header.Bytes(), rest...))
	require.ErrorContains(t, err, `its codec "xz" is unknown`)

	huge := write(t, pathSchema, ocf.DeflateCodec(1), map[string]any{"path": string(make([]byte, 64<<20))})
	_, err = byEachRecord(t, huge)
	require.ErrorContains(t, err, "it takes more than 67108864 bytes")
}
