package metadata

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Drops names changes that dropped columns, each by the ids of the schemas before and after it. An engine can write
// a dropped column only to a table that has it, so a table's name with their Suffix shows it with those columns.
type Drops [][2]int

// StagingPrefix begins the name of a branch on which an engine stages the result of a revert.
const StagingPrefix = "staged_revert_"

const dropsMark = "#backfloe-columns"

// Compiled, the pattern takes half a megabyte, and few servers ever need it.
var dropsSuffix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(dropsMark + `((?:-\d{1,9}-\d{1,9}){0,100})$`)
})

// Suffix is what follows the table's name.
func (d Drops) Suffix() string {
	suffix := dropsMark
	for _, ids := range d {
		suffix += fmt.Sprintf("-%d-%d", ids[0], ids[1])
	}
	return suffix
}

// CutDrops takes a Suffix off a table's name, and reports whether it had one.
func CutDrops(name string) (table string, drops Drops, found bool) {
	match := dropsSuffix().FindStringSubmatch(name)
	if match == nil {
		return name, nil, false
	}
	for ids := range slices.Chunk(strings.Split(match[1], "-")[1:], 2) {
		// The pattern admits only numbers.
		before, _ := strconv.Atoi(ids[0])
		after, _ := strconv.Atoi(ids[1])
		drops = append(drops, [2]int{before, after})
	}
	return strings.TrimSuffix(name, match[0]), drops, true
}

// SchemaWithout returns the current schema, under its own id, as it would be without the drops.
func (t *Table) SchemaWithout(drops Drops) (schema *Schema, err error) {
	schema = t.CurrentSchema()
	for _, ids := range drops {
		before, after := t.Schema(ids[0]), t.Schema(ids[1])
		if before == nil || after == nil {
			return nil, refuse("Cannot show the dropped columns",
				fmt.Errorf("the table lacks schema %d or %d", ids[0], ids[1]), "")
		}
		if schema, _, err = schema.WithDropped(before, after, func(string) bool { return true }); err != nil {
			return nil, err
		}
	}
	return schema, nil
}

// JSONWithout returns a document in which the table and all its snapshots have SchemaWithout. It is never stored.
func (t *Table) JSONWithout(drops Drops) ([]byte, error) {
	schema, err := t.SchemaWithout(drops)
	if err != nil {
		return nil, err
	}
	shown := t.tableState
	shown.schemas = slices.Clone(t.schemas)
	shown.schemas[slices.Index(t.schemas, t.CurrentSchema())] = schema
	shown.snapshots = nil
	for _, snapshot := range t.snapshots {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(snapshot.JSON(), &fields); err != nil {
			return nil, err
		}
		fields["schema-id"] = json.RawMessage(strconv.Itoa(schema.ID))
		raw, err := json.Marshal(fields)
		if err != nil {
			return nil, err
		}
		relabelled := *snapshot
		relabelled.raw = string(raw)
		shown.snapshots = append(shown.snapshots, &relabelled)
	}
	return shown.encode(), nil
}
