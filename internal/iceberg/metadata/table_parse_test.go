package metadata

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
)

const oldestTable = `{
  "format-version": 1, "location": "s3://lake/t", "last-updated-ms": 1700000000000, "last-column-id": 1,
  "schema": {"type": "struct", "fields": [{"id": 1, "name": "a<b", "required": true, "type": "long"}]},
  "partition-spec": [{"name": "part", "transform": "bucket[4]", "source-id": 1}],
  "current-snapshot-id": 5,
  "snapshots": [{"snapshot-id": 5, "timestamp-ms": 1700000000000, "manifests": ["s3://lake/t/m0.avro"]}]
}`

const tableFromTheFuture = `{
  "format-version": 3, "table-uuid": "` + testUUID + `", "location": "s3://lake/t", "x-top": {"n": 1e400},
  "last-updated-ms": 1700000000000, "last-column-id": 3, "last-sequence-number": 1, "next-row-id": 9007199254740993,
  "current-schema-id": 0, "schemas": [{"type": "struct", "schema-id": 0, "x-schema": 1, "fields": [
    {"id": 1, "name": "n", "required": true, "type": "long", "initial-default": 9007199254740993, "x-field": [null]},
    {"id": 2, "name": "l", "required": false, "type":
      {"type": "list", "element-id": 3, "element": "decimal(9,2)", "element-required": true, "x-list": 1}}]}],
  "default-spec-id": 0, "last-partition-id": 1000, "partition-specs": [{"spec-id": 0, "x-spec": 1, "fields": [
    {"name": "z", "transform": "zorder", "source-id": 1, "field-id": 1000, "x-part": 1}]}],
  "default-sort-order-id": 1, "sort-orders": [{"order-id": 1, "x-order": 1, "fields": [
    {"transform": "identity", "source-id": 1, "direction": "asc", "null-order": "nulls-last", "x-sort": 1}]}],
  "current-snapshot-id": 5, "refs": {"main": {"snapshot-id": 5, "type": "branch", "x-ref": "\u2028<"}},
  "snapshots": [{"snapshot-id": 5, "sequence-number": 1, "timestamp-ms": 1, "manifest-list": "s3:\/\/lake\/s.avro", "key-id": "k", "x-snap": 1}],
  "snapshot-log": [{"snapshot-id": 5, "timestamp-ms": 1, "x-log": 1}],
  "metadata-log": [{"metadata-file": "s3://lake/t/0.json", "timestamp-ms": 1, "x-log": 2}],
  "encryption-keys": [{"key-id": "k", "encrypted-key-metadata": "AAE=", "x-key": 1}],
  "statistics": [{"snapshot-id": 5, "statistics-path": "p", "file-size-in-bytes": 2, "file-footer-size-in-bytes": 1, "key-metadata": "AA==",
    "blob-metadata": [{"type": "t", "snapshot-id": 5, "sequence-number": 1, "fields": [1], "x-blob": 1}]}]
}`

func mustParse(t testing.TB, document string) *Table {
	t.Helper()
	table, err := ParseTable([]byte(document))
	require.NoError(t, err)
	require.Equal(t, document, string(table.JSON()))
	return table
}

// requireKept fails if after lacks or has changed anything in before. It may have more.
func requireKept(t *testing.T, path string, before, after any) {
	t.Helper()
	switch before := before.(type) {
	case map[string]any:
		require.IsType(t, before, after, path)
		for key, value := range before {
			require.Contains(t, after, key, path)
			requireKept(t, path+"."+key, value, after.(map[string]any)[key])
		}
	case []any:
		require.IsType(t, before, after, path)
		require.GreaterOrEqual(t, len(after.([]any)), len(before), path)
		for i, value := range before {
			requireKept(t, fmt.Sprint(path, "[", i, "]"), value, after.([]any)[i])
		}
	default:
		require.Equal(t, before, after, path)
	}
}

func requireSurvivesACommit(t *testing.T, table *Table) {
	t.Helper()
	next := commitAt(t, table, nextStamp(table), SetProperties(map[string]string{"touched": "yes"}))
	before := decode(t, table.JSON())
	delete(before, "last-updated-ms")
	if table.FormatVersion() >= 3 && table.Head(MainBranch) == nil {
		delete(before, "current-snapshot-id") // format 3 writes null for -1
	}
	requireKept(t, "", before, decode(t, next.JSON()))
}

func TestUnknownFieldsSurvive(t *testing.T) {
	table := mustParse(t, tableFromTheFuture)
	assert.Equal(t, "s3://lake/s.avro", table.Head(MainBranch).ManifestList)
	requireSurvivesACommit(t, table)

	moved := commit(t, table, adding(snapshotJSON(6, 5, 2, startMs, `"first-row-id":9007199254740993,"added-rows":1`)),
		branchAt(MainBranch, 6))
	assert.Contains(t, string(moved.JSON()), `"x-ref"`)

	replaced := commit(t, table, settingSchema(field(1, "n", "long")), `{"action":"remove-schemas","schema-ids":[0]}`)
	restored, _ := restore(t, replaced, table.Layout())
	for _, kept := range []string{
		`"x-schema":1`, `"x-field":[null]`, `"x-list":1`, `"initial-default":9007199254740993`,
	} {
		assert.Contains(t, string(restored.CurrentSchema().JSON()), kept)
	}
}

func TestTheOldestFormWorks(t *testing.T) {
	table := mustParse(t, oldestTable)
	assert.Empty(t, table.UUID())
	assert.Equal(t, []string{"s3://lake/t/m0.avro"}, table.Head(MainBranch).Manifests())
	assert.Empty(t, table.Head(MainBranch).Summary())
	assert.Equal(t, []SpecField{{1, 1000, "part", "bucket[4]"}}, table.DefaultSpec().Fields)
	requireSurvivesACommit(t, table)

	upgrade := `{"action":"upgrade-format-version","format-version":2}`
	assert.ErrorContains(t, refusal(t, table, upgrade), "a UUID is required")
	upgraded := commit(t, table, upgrade, `{"action":"assign-uuid","uuid":"`+testUUID+`"}`)
	assert.NotContains(t, decode(t, upgraded.JSON()), "partition-spec")
}

func TestMainMayBeMissingFromRefs(t *testing.T) {
	table := mustParse(t, strings.Replace(oldestTable, "{", `{"refs":{},`, 1))
	asJavaSeesIt := commit(t, table, `{"action":"remove-snapshot-ref","ref-name":"main"}`)

	require.NoError(t, CheckTable(table, table.Requirements(MainBranch)))
	require.NoError(t, CheckTable(table, asJavaSeesIt.Requirements(MainBranch)))
	require.Error(t, CheckTable(commit(t, table, branchAt("audit", 5)), asJavaSeesIt.Requirements(MainBranch)))
}

func TestGzip(t *testing.T) {
	packed := storetest.Gzip([]byte(oldestTable))
	table, err := ParseTable(packed)
	require.NoError(t, err)
	assert.Equal(t, oldestTable, string(table.JSON()))

	_, err = ParseTable(packed[:len(packed)-9])
	require.ErrorContains(t, err, "damaged gzip")
	_, err = ParseTable(bytes.Repeat(storetest.Gzip(make([]byte, 1<<20)), 257))
	require.ErrorContains(t, err, "more than 256 MiB")
}

func TestInvalidDocumentsAreRefusedWithTheirCause(t *testing.T) {
	deepName := field(1, strings.Repeat("n", 1<<20), "%s")
	var children []string
	for id := 2; id < 40; id++ {
		children = append(children, field(id, fmt.Sprint(id), "int"))
	}
	for cause, edit := range map[string][2]string{
		"nested too deeply": {`{"n": 1e400}`, strings.Repeat("[", 1000)},
		"names are too long": {
			`"schemas": [`,
			`"schemas": [` + structOf(strings.Replace(deepName, `"%s"`, structOf(children...), 1)) + ",",
		},
		"not valid UTF-8":                   {`"p"`, "\"\xff\""},
		"appears twice":                     {`"x-snap"`, `"key-id"`},
		"32-bit":                            {`"last-column-id": 3`, `"last-column-id": 2147483648`},
		"two schemas share the id 0":        {`"schemas": [`, `"schemas": [` + structOf() + ","},
		"two snapshots share the id 5":      {`"snapshots": [`, `"snapshots": [` + snapshotJSON(5, 0, 1, 1) + ","},
		"greater than last-sequence-number": {`"last-sequence-number": 1`, `"last-sequence-number": 0`},
		"does not match the main branch":    {`"current-snapshot-id": 5`, `"current-snapshot-id": null`},
		"which does not exist":              {`"refs": {`, `"refs": {"v1": {"snapshot-id": 6, "type": "tag"},`},
		"out of order":                      {`"timestamp-ms": 1, "x-log": 1`, `"timestamp-ms": 1700000060001`},
		"properties must be an object":      {`"x-blob": 1`, `"properties": null`},
		"next-row-id is missing":            {`"next-row-id"`, `"other"`},
		"text follows the value":            {"\n}", "}}"},
	} {
		_, err := ParseTable([]byte(strings.Replace(tableFromTheFuture, edit[0], edit[1], 1)))
		require.ErrorIs(t, err, problem.BadRequest, cause)
		assert.ErrorContains(t, err, cause)
	}
}

func TestAVersionDoesNotKeepItsAncestorsAlive(t *testing.T) {
	data := []byte(tableFromTheFuture)
	table, err := ParseTable(data)
	require.NoError(t, err)
	buffers := []weak.Pointer[byte]{weak.Make(&data[0])}
	for range 3 {
		table = commitAt(t, table, nextStamp(table),
			SetProperties(map[string]string{"at": fmt.Sprint(table.LastUpdatedMs())}))
		buffers = append(buffers, weak.Make(&table.JSON()[0]))
	}
	runtime.GC()
	for _, buffer := range buffers[:3] {
		assert.Nil(t, buffer.Value())
	}
	assert.Same(t, &table.JSON()[0], buffers[3].Value())
}

func TestApachesSamples(t *testing.T) {
	dir := os.Getenv("ICEBERG_SPEC_DIR")
	if dir == "" {
		t.Skip("ICEBERG_SPEC_DIR is not set")
	}
	for name, cause := range map[string]string{
		"TableMetadataPartitionStatisticsFiles": "",
		"TableMetadataStatisticsFiles":          "",
		"TableMetadataV1Valid":                  "",
		"TableMetadataV2Valid":                  "",
		"TableMetadataV2ValidMinimal":           "",
		"TableMetadataV3ValidMinimal":           "",
		"TableMetadataUnsupportedVersion":       "unsupported format version",
		"TableMetadataV1MissingSchemaType":      "type is missing",
		"TableMetadataV2CurrentSchemaNotFound":  "cannot find the current schema",
		"TableMetadataV2MissingLastPartitionId": "last-partition-id is missing",
		"TableMetadataV2MissingPartitionSpecs":  "partition-specs must exist",
		"TableMetadataV2MissingSchemas":         "schemas must exist",
		"TableMetadataV2MissingSortOrder":       "sort-orders must exist",
		"ValidViewMetadata":                     "",
		"ViewMetadataMultipleSQLsForDialect":    "", // Java reads it, and only refuses to add such a version
		"ViewMetadataInvalidCurrentSchema":      "cannot find current schema",
		"ViewMetadataInvalidCurrentVersion":     "cannot find current version",
		"ViewMetadataMissingCurrentVersion":     "current-version-id is missing",
		"ViewMetadataMissingLocation":           "location is missing",
	} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(dir, "metadata", name+".json"))
			require.NoError(t, err)
			require.True(t, json.Valid(data))
			table, tableErr := ParseTable(data)
			view, viewErr := ParseView(data)
			switch isView := strings.Contains(name, "View"); {
			case isView && cause != "":
				require.ErrorContains(t, viewErr, cause)
			case cause != "":
				require.ErrorContains(t, tableErr, cause)
			case isView:
				require.NoError(t, viewErr)
				require.Error(t, tableErr)
				requireKept(t, "", decode(t, data),
					decode(t, commitView(t, view, SetProperties(map[string]string{"touched": "yes"})).JSON()))
			default:
				require.NoError(t, tableErr)
				require.Error(t, viewErr)
				requireSurvivesACommit(t, table)
			}
		})
	}
}

func TestASummaryReadsAsEncodingJSONHasIt(t *testing.T) {
	const entries = `{ "oper\u0061tion" : "app\u0065nd", "a.b": "x\"}\\", "": "", "é": "\ud83d\ude00 \ud800\u0041" }`
	n, err := scanPayload([]byte(`{"other": {"summary": {"operation": "delete"}}, "summary.operation": "delete",
		"snapshot-id": 1, "timestamp-ms": 1, "manifest-list": "list.avro", "summ\u0061ry": ` + entries + `}`))
	require.NoError(t, err)
	snapshot, err := parseSnapshot(n)
	require.NoError(t, err)

	var want map[string]string
	require.NoError(t, json.Unmarshal([]byte(entries), &want))
	assert.Equal(t, want, snapshot.Summary())
	assert.Equal(t, "append", snapshot.Operation())
}
