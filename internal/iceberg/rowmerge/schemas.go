package rowmerge

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/cell"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
)

// readSchemas notes how the schemas of the states differ from the one to write.
func (l *layout) readSchemas(states []tablefiles.State) error {
	for _, state := range states {
		schema, err := cell.ParseSchema(state.RowSchema().JSON())
		if err != nil {
			return err
		}
		fields := fieldSet{}
		fields.add(schema.Fields())
		l.present = append(l.present, fields)
		l.newlyRequired = l.newlyRequired || requiresMore(l.columns, schema)
	}
	return nil
}

// requiresMore reports whether any of the fields is required, and may be null in rows of an earlier schema.
func requiresMore(fields []iceberg.NestedField, earlier *iceberg.Schema) bool {
	return slices.ContainsFunc(fields, func(field iceberg.NestedField) bool {
		was, existed := earlier.FindFieldByID(field.ID)
		if field.Required && !was.Required && (existed || field.InitialDefault == nil) {
			return true
		}
		nested, isNested := field.Type.(iceberg.NestedType)
		return isNested && requiresMore(nested.Fields(), earlier)
	})
}

// missingValue returns the name of a required field that is null, if there is one. The cells take the fields in
// turn, and start over for each further element of a list or map.
func missingValue(cells cell.Encoded, fields []iceberg.NestedField) string {
	for i := 0; len(cells) > 0; i++ {
		var first cell.Encoded
		first, cells = cells.Cut()
		field := fields[i%len(fields)]
		nested, isNested := field.Type.(iceberg.NestedType)
		switch {
		case first.IsNull() && field.Required:
			return field.Name
		case !first.IsNull() && isNested:
			_, inside := first.Enter()
			if name := missingValue(inside, nested.Fields()); name != "" {
				return field.Name + "." + name
			}
		}
	}
	return ""
}

// noteMissingValue looks at a row that is to be written, so that a dry run meets the refusal too.
func (m *merger) noteMissingValue(row cell.Encoded) {
	if m.layout.newlyRequired && m.tally.missingValue == "" {
		m.tally.missingValue = missingValue(row, m.layout.columns)
	}
}

func cannotPutBack(why error) error {
	return problem.Conflict.Errorf("The rows cannot be put back: %w.", why).
		Hintf("Make that column optional, and try again.")
}

// checkKey refuses a key that was added after the rows in question were written. Those have no value in it, so
// each would look like another row than the one that it has become.
func (p *Plan) checkKey() error {
	for state, present := range p.layout.present {
		at := slices.IndexFunc(p.layout.keyIDs, func(id int) bool { return !present[id] })
		if at >= 0 && slices.ContainsFunc(p.sources, func(f *source) bool { return f.has(state) && p.changed(f) }) {
			return problem.BadRequest.Errorf("The column %q cannot be in the key: it is newer than the rows to match.",
				p.layout.keyNames[at]).
				Hintf("Send key with columns that the table had before the change and still has.")
		}
	}
	return nil
}
