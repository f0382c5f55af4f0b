package tablerows

import (
	"cmp"
	_ "embed" // for the template
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/ident"
)

//go:embed merge.sql
var mergeText string

// statementEnd stands for the template's semicolons, since a column's name may hold any text but this.
const statementEnd = "\xff"

var mergeTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("merge").Parse(strings.ReplaceAll(mergeText, "\n;\n", "{{$.End}}")))
})

// The numbers of the two further reads of the head.
const (
	asStoredState  = -1
	elsewhereState = -2
)

type mergeRead struct {
	State              int
	Table, Row, Except string
	Snapshot           int64
	RowIDs             bool
}

type mergeColumn struct {
	Name, Alias string
	Selected    bool
}

// mergeStage takes one change out of the rows of the stage From, or of those where Only holds.
type mergeStage struct {
	Number, From          int
	Only                  string
	Change, Before, After int
	Keyed, HasTallies     bool
}

// mergeTally counts what a change or a step added and removed. Growth is the expression for one distinct row.
type mergeTally struct {
	Name, Growth, Files string
	Reads               []mergeRead
}

// Statements returns the Spark SQL. The catalog may be empty, and the branch's name must need no quotes.
func (m Merge) Statements(catalog string, table ident.Name, branch string) ([]string, error) {
	nameWith := func(suffix string) string { return Spark.table(catalog, table.Parent().Child(table.Leaf()+suffix)) }
	reads, err := m.reads(nameWith)
	if err != nil {
		return nil, err
	}
	steps, err := m.steps(nameWith)
	if err != nil {
		return nil, err
	}
	where := "true"
	if m.Where != nil {
		where = m.Where.SQL(m.field, Spark.literal)
	}
	values := map[string]any{
		"Table": nameWith(m.Suffix), "Branch": branch, "View": branch, "HeadSnapshot": m.Head().Snapshot.ID,
		"Reads": reads, "Steps": steps, "Where": where, "Deletes": m.deletes(), "LeastRows": m.LeastRows,
		"AllFiles": m.AllFiles, "Files": cmp.Or(pathList(m.Files), "NULL"), "Elsewhere": pathList(m.Elsewhere),
		"Keyed": len(m.Key) > 0, "ByRowID": m.ByRowID, "OnlyColumns": m.Selected != nil,
		"Restore": m.Restore, "RefuseConflicts": m.RefuseConflicts, "RefuseCrossings": m.RefuseCrossings,
		"GoneIsReverted": m.GoneIsReverted, "End": statementEnd,
	}
	m.addColumns(values)
	m.addStages(values)
	m.addSuspects(values)
	var text strings.Builder
	err = mergeTemplate().Execute(&text, values)
	statements := strings.Split(strings.TrimSpace(text.String()), statementEnd)
	if strings.Contains(text.String(), "${") {
		statements = slices.Insert(statements, 0, noSubstitution)
	}
	return statements, err
}

func (m Merge) reads(nameWith func(string) string) ([]mergeRead, error) {
	states := maps.Collect(slices.All(m.States))
	if len(m.Dropped) > 0 {
		states[asStoredState] = m.Head()
	}
	if len(m.Elsewhere) > 0 {
		states[elsewhereState] = m.Head()
	}
	return m.readsOf(states, nameWith)
}

func (m Merge) readsOf(states map[int]MergeState, nameWith func(string) string) (reads []mergeRead, err error) {
	for _, number := range slices.Sorted(maps.Keys(states)) {
		state := states[number]
		if state.Snapshot == nil {
			continue
		}
		have := m.Shown
		if have == nil || state.Suffix != "" {
			if have, err = engineFields(state.State); err != nil {
				return nil, err
			}
		}
		reads = append(reads, mergeRead{
			State: number, Table: nameWith(cmp.Or(state.Suffix, m.Suffix)), Snapshot: state.Snapshot.ID,
			Row:    m.row(func(_ int, want iceberg.NestedField) string { return Spark.field("", have, want, 1) }),
			Except: pathList(state.Except), RowIDs: m.ByRowID,
		})
	}
	return reads, nil
}

func (m Merge) steps(nameWith func(string) string) (steps []mergeTally, err error) {
	for i, step := range m.Steps {
		reads, err := m.readsOf(map[int]MergeState{0: step.Before, 1: step.After}, nameWith)
		if err != nil {
			return nil, err
		}
		steps = append(steps,
			mergeTally{Name: fmt.Sprint("_in_step", i), Growth: "growth", Files: pathList(step.Files), Reads: reads})
	}
	return steps, nil
}

// addColumns gives the template the expressions that are made of a row r.
func (m Merge) addColumns(values map[string]any) {
	var columns []mergeColumn
	for i, c := range m.Columns {
		columns = append(columns, mergeColumn{Spark.quote(c.Name), aliasOf(i), m.Selected == nil || m.Selected[i]})
	}
	var blanked []mergeRead
	for number, state := range m.States {
		row := m.row(func(i int, _ iceberg.NestedField) string { return m.cellWithout(state.Absent, i) })
		blanked = append(blanked, mergeRead{State: number, Row: row})
	}
	compared := func(absent map[int]bool) string {
		return m.row(func(i int, c iceberg.NestedField) string { return Spark.key(m.cellWithout(absent, i), c.Type) })
	}
	grouped, group := compared(m.Dropped), "g"
	if len(m.Key) > 0 {
		var cells []string
		for i, path := range m.Key {
			cells = append(cells, fmt.Sprintf("%s AS g%d", Spark.key(m.cellAt(path)), i+1))
		}
		grouped = "struct(" + strings.Join(cells, ", ") + ")"
	} else if len(m.Dropped) == 0 && !m.ByRowID {
		// Each distinct row is a group, and Spark need not carry it twice.
		grouped, group = "true", "k"
	}
	maps.Copy(values, map[string]any{
		"Columns": columns, "RowType": Spark.typeName(&iceberg.StructType{FieldList: m.Columns}),
		"Dropped": len(m.Dropped) > 0, "Blanked": blanked, "Grouped": grouped, "Group": group,
		"Compared": compared(nil), "ComparedInHead": compared(m.Head().Absent),
	})
}

func (m Merge) addStages(values map[string]any) {
	var stages []mergeStage
	var tallies []mergeTally
	keyed, changes := len(m.Key) > 0, len(m.States)/2
	add := func(stage mergeStage) {
		stage.From, stage.Number = len(stages), len(stages)+1
		stage.Before, stage.After = 2*stage.Change, 2*stage.Change+1
		stages = append(stages, stage)
	}
	for change := changes - 1; change >= 0; change-- {
		if m.ByRowID {
			add(mergeStage{Change: change, Keyed: true, Only: "g.id IS NOT NULL"})
			add(mergeStage{Change: change, Only: "g.id IS NULL"})
		} else {
			add(mergeStage{Change: change, Keyed: keyed, HasTallies: change < changes-1})
		}
		if !keyed {
			tally := mergeTally{Name: strconv.Itoa(change), Growth: fmt.Sprintf("tallies[%d].growth", change)}
			tallies = slices.Insert(tallies, 0, tally)
		}
	}
	var states []int
	var counts []string
	for state := range m.States {
		states = append(states, state)
		counts = append(counts, fmt.Sprint("n", state))
	}
	maps.Copy(values, map[string]any{
		"Stages": stages, "Tallies": tallies,
		"States": states, "Head": len(states) - 1, "Counts": strings.Join(counts, ", "),
	})
}

func (m Merge) addSuspects(values map[string]any) {
	var places, suspects []string
	for _, path := range slices.Sorted(maps.Keys(m.PartitionOf)) {
		places = append(places, fmt.Sprintf("\n    ('%s', %d)", Spark.escape.Replace(path), m.PartitionOf[path]))
	}
	for _, s := range m.Suspects {
		suspects = append(suspects, fmt.Sprintf("(%d, %d, %t, %t)", s.Partition, s.Change, s.Replaced, s.EvenIfEmpty))
	}
	values["Places"] = strings.Join(places, ",")
	values["Suspects"] = strings.Join(suspects, ", ")
}

// deletes returns a table of keys to join for each of the merge's Deletes.
func (m Merge) deletes() (joins []map[string]string) {
	for _, deletes := range m.Deletes {
		var names, equal, rows []string
		for i, column := range deletes.Columns {
			value, typ := m.cellAt([]int{column})
			names = append(names, fmt.Sprintf("d%d_%d", len(joins), i))
			equal = append(equal, Spark.key(value, typ)+" <=> "+Spark.key(names[i], typ))
		}
		for _, key := range deletes.Keys {
			var cells []string
			for i, value := range key.Cells {
				if typ := m.Columns[deletes.Columns[i]].Type; value == nil {
					cells = append(cells, Spark.cast("NULL", typ))
				} else {
					cells = append(cells, Spark.literal(typ, value))
				}
			}
			rows = append(rows, fmt.Sprintf("\n    (%s, %d)", strings.Join(cells, ", "), key.Changes))
		}
		joins = append(joins, map[string]string{
			"Names": strings.Join(names, ", "), "Match": strings.Join(equal, " AND "), "Rows": strings.Join(rows, ","),
		})
	}
	return joins
}

func pathList(paths []string) string {
	var list []string
	for _, path := range paths {
		list = append(list, "\n    '"+Spark.escape.Replace(path)+"'")
	}
	return strings.Join(list, ",")
}
