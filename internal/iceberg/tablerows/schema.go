package tablerows

import (
	"bytes"
	"encoding/json"

	"github.com/backfloe/backfloe/internal/iceberg/metadata"
)

// SchemaDiff describes the way from the first state's columns to the second's.
func (p *Pairing) SchemaDiff() (metadata.SchemaDiff, error) {
	from, to := p.states[fromSide].RowSchema(), p.states[toSide].RowSchema()
	if p.oneTable() {
		return metadata.DiffSchemas(from, to), nil
	}
	decoder := json.NewDecoder(bytes.NewReader(from.JSON()))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return metadata.SchemaDiff{}, err
	}
	p.renumber(tree)
	renumbered, err := json.Marshal(tree)
	if err == nil {
		from, err = metadata.ParseSchema(renumbered)
	}
	if err != nil {
		return metadata.SchemaDiff{}, err
	}
	return metadata.DiffSchemas(from, to), nil
}

// renumber gives each field of the first schema its partner's id, or one that the second table has never used.
func (p *Pairing) renumber(tree any) {
	partner := func(id any) int {
		number, _ := id.(json.Number)
		own, _ := number.Int64() // The schema has been parsed, so this is an id.
		if other, found := p.partners[int(own)]; found {
			return other
		}
		return p.states[toSide].Table.LastColumnID() + 1 + int(own)
	}
	switch node := tree.(type) {
	case []any:
		for _, field := range node {
			p.renumber(field)
		}
	case map[string]any:
		for key, child := range node {
			switch key {
			case "id", "element-id", "key-id", "value-id":
				node[key] = partner(child)
			case "fields", "type", "element", "key", "value":
				p.renumber(child)
			case "identifier-field-ids":
				ids, _ := child.([]any)
				for i := range ids {
					ids[i] = partner(ids[i])
				}
			}
		}
	}
}
