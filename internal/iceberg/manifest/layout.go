package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/iceberg/avrofile"
	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
)

// Layout is what a manifest's header says about the types of its partition values.
type Layout struct {
	specID int32
	// schema is the table's schema when the manifest was written; many manifests share one.
	schema unique.Handle[string]
	// spec has the fields of the partition spec that it was written with.
	spec unique.Handle[string]
	// avroTypes has the Avro type of each partition field, by its id.
	avroTypes map[int]string
}

func layoutOf(file regularFile) Layout {
	specID, _ := strconv.ParseInt(string(file.header["partition-spec-id"]), 10, 32) // absent means 0
	return Layout{
		specID:    int32(specID),
		schema:    unique.Make(string(file.header["schema"])),
		spec:      unique.Make(string(file.header["partition-spec"])),
		avroTypes: file.schema.partitionTypes,
	}
}

// WrittenWith reports whether spec, which may be nil, gives the manifest's partition values their meaning.
// Its id does not tell: the id of a removed spec is used again.
func (l Layout) WrittenWith(spec *metadata.Spec) bool {
	if spec == nil {
		return false
	}
	// A new spec's id is above those that remain, so 0 is never used again. And a header that names another id
	// says nothing about this one.
	if spec.ID == 0 || spec.ID != int(l.specID) {
		return true
	}
	var header []struct {
		SourceID  int `json:"source-id"`
		FieldID   int `json:"field-id"`
		Name      string
		Transform string
	}
	// Some writers leave a header that does not describe their entries, and then the id is all there is.
	if json.Unmarshal([]byte(l.spec.Value()), &header) != nil || len(header) != len(l.avroTypes) {
		return true
	}
	var written []metadata.SpecField
	for _, field := range header {
		written = append(written, metadata.SpecField(field))
	}
	void := func(f metadata.SpecField) bool { return strings.EqualFold(f.Transform, "void") }
	return slices.EqualFunc(slices.DeleteFunc(written, void), slices.DeleteFunc(slices.Clone(spec.Fields), void),
		func(a, b metadata.SpecField) bool {
			// An import of existing files can number the source columns in its own way.
			return strings.EqualFold(a.Transform, b.Transform) &&
				(a.SourceID == b.SourceID || a.Name == b.Name && a.FieldID == b.FieldID)
		})
}

// Untyped returns the ids of the partition fields whose values the manifest has lost, because it was
// written after their source column was dropped.
func (l Layout) Untyped() (ids []int) {
	for id, avroType := range l.avroTypes {
		if avroType == "null" {
			ids = append(ids, id)
		}
	}
	return ids
}

// Schema returns a schema under which spec's partition values have the types that they have in this
// manifest. The table's present schema won't do: a source column may since have been dropped or retyped.
// Failing that, a number's type may have another width.
func (l Layout) Schema(spec iceberg.PartitionSpec, table *metadata.Table) (*iceberg.Schema, error) {
	candidates := [][]byte{[]byte(l.schema.Value())}
	for _, schema := range table.Schemas() {
		candidates = append(candidates, schema.JSON())
	}
	for _, matches := range []func(iceberg.Type, string) bool{storedAs, widthDiffers} {
		for _, candidate := range candidates {
			schema, err := cell.ParseSchema(withoutDefaults(candidate))
			if err == nil && l.fits(spec, schema, matches) {
				return schema, nil
			}
		}
	}
	return nil, fmt.Errorf("no schema gives the partition values of spec %d the types that they were written with",
		spec.ID())
}

// HeaderSchema returns a schema as a new manifest's header carries it.
func HeaderSchema(schema *metadata.Schema) (*iceberg.Schema, error) {
	return cell.ParseSchema(withoutDefaults(schema.JSON()))
}

// withoutDefaults drops what iceberg-go would write back in a form that Java refuses. Readers of a
// manifest use its schema only for the types of partition values.
func withoutDefaults(schema []byte) []byte {
	if !bytes.Contains(schema, []byte(`-default"`)) {
		return schema
	}
	stripped, err := avrofile.EditJSON(schema, func(object map[string]any) {
		delete(object, "initial-default")
		delete(object, "write-default")
	})
	if err != nil {
		return schema
	}
	return stripped
}

func (l Layout) fits(spec iceberg.PartitionSpec, schema *iceberg.Schema, matches func(iceberg.Type, string) bool) bool {
	for i, field := range spec.PartitionType(schema).FieldList {
		if _, void := spec.Field(i).Transform.(iceberg.VoidTransform); void {
			continue
		}
		written, known := l.avroTypes[field.ID]
		if !known || !storedAs(field.Type, written) && !matches(field.Type, written) {
			return false
		}
	}
	return true
}

func storedAs(typ iceberg.Type, avroType string) bool {
	switch typ.(type) {
	case iceberg.Int32Type, iceberg.DateType:
		return avroType == "int"
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType,
		iceberg.TimestampTzNsType:
		return avroType == "long"
	case iceberg.BinaryType, iceberg.FixedType, iceberg.DecimalType, iceberg.UUIDType:
		return avroType == "fixed" || avroType == "bytes"
	case iceberg.UnknownType:
		return avroType == "null"
	}
	return avroType == typ.String()
}

// widthDiffers reports whether a number was stored with another width than its type has.
func widthDiffers(typ iceberg.Type, avroType string) bool {
	switch typ.(type) {
	case iceberg.Int32Type, iceberg.DateType:
		return avroType == "long"
	case iceberg.Int64Type:
		return avroType == "int"
	case iceberg.Float64Type:
		return avroType == "float"
	}
	return false
}

// ParseSpec reads one of a table's partition specs.
func ParseSpec(spec *metadata.Spec) (iceberg.PartitionSpec, error) {
	var parsed iceberg.PartitionSpec
	if err := json.Unmarshal(spec.JSON(), &parsed); err != nil {
		return parsed, fmt.Errorf("read a partition spec: %w", err)
	}
	return parsed, nil
}
