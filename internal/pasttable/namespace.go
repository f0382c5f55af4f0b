package pasttable

import (
	"context"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Namespace is a namespace at one place in the log, as far as the caller may see it.
type Namespace struct {
	// Properties are those of the time. They are nil for a caller who may read only a part of the namespace.
	Properties map[string]string

	cut
	// name is the real one, without a suffix.
	name   ident.Name
	suffix string
}

// cut finds what had a name at one time.
type cut struct {
	*Service
	catalog *warehouse.State
	moment  timeline.Moment
	timeMs  int64
}

// member is an object, with its record at a cut.
type member struct {
	now  *record.Object
	then *record.Record
}

// FindNamespace is Find for a namespace, one of whose levels has a time as its suffix.
func (s *Service) FindNamespace(ctx context.Context, name ident.Name) (*Namespace, error) {
	if s.KnownAsReal(ctx, record.KindNamespace, name) {
		return nil, nil
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	return s.namespaceIn(ctx, catalog, name)
}

func (s *Service) namespaceIn(ctx context.Context, catalog *warehouse.State, name ident.Name) (*Namespace, error) {
	if s.isReal(ctx, catalog, record.KindNamespace, name) {
		return nil, nil
	}
	name = rejoinSeconds(name)
	for level, part := range name {
		base, suffix, _ := Split(part)
		if base == "" || !isTime(suffix) || s.isReal(ctx, catalog, record.KindNamespace, name[:level+1]) {
			continue
		}
		real := slices.Clone(name)
		real[level] = base
		at, found, err := s.findAt(ctx, catalog, record.KindNamespace, real, suffix)
		if found == nil {
			return nil, err
		}
		namespace := &Namespace{cut: at, name: found.then.Name(), suffix: suffix}
		if auth.RoleOn(ctx, s.w, found.now).Includes(auth.Read) {
			namespace.Properties = withoutLocation(found.then.Properties)
		}
		return namespace, nil
	}
	return nil, nil
}

func withoutLocation(properties map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range properties {
		if key != warehouse.LocationProperty {
			kept[key] = value
		}
	}
	return kept
}

// findAt returns what had a name at the time that a suffix gives, or nil. An invalid time is an error only if the
// name is known, so that an engine can still create a table such as "report#2026-02-11".
func (s *Service) findAt(
	ctx context.Context, catalog *warehouse.State, kind record.Kind, name ident.Name, suffix string,
) (cut, *member, error) {
	moment, err := parseTime(suffix, timeline.Now(s.w, catalog))
	if err != nil {
		if s.named(ctx, catalog, kind, name) == nil {
			return cut{}, nil, nil
		}
		return cut{}, nil, problem.From(err).Hintf(`After the mark, write a time with its zone, as in `+
			`"%s#2026-02-11 09:00+02", or how long ago it was, as in "%[1]s#-90m".`, name.Leaf())
	}
	place, err := moment.Cut(ctx, s.w, catalog, nil)
	if err != nil {
		return cut{}, nil, err
	}
	at := cut{s, catalog, moment, place.TimeMs}
	found, err := at.holder(ctx, kind, name)
	return at, found, err
}

// holder returns what had a name, or nil.
func (c cut) holder(ctx context.Context, kind record.Kind, name ident.Name) (*member, error) {
	var candidates []*record.Object
	if o := c.catalog.Holder(kind, name); o != nil && o.MovedMs <= c.timeMs {
		candidates = []*record.Object{o}
	} else {
		candidates = c.movedSince()
	}
	members, err := c.members(ctx, kind, candidates)
	for _, m := range members {
		if sameName(m.then.Name(), name) {
			return &m, err
		}
	}
	return nil, err
}

// sameName takes + for a space, as the catalog does.
func sameName(a, b ident.Name) bool {
	return slices.EqualFunc(a, b, func(a, b string) bool {
		return strings.ReplaceAll(a, "+", " ") == strings.ReplaceAll(b, "+", " ")
	})
}

// movedSince lists all that can have had another name at the cut, or have been dropped since.
func (c cut) movedSince() (moved []*record.Object) {
	for o := range c.catalog.Objects() {
		if o.MovedMs > c.timeMs {
			moved = append(moved, o)
		}
	}
	return moved
}

// members returns the candidates of a kind that existed at the cut, and that the caller may see now.
func (c cut) members(ctx context.Context, kind record.Kind, candidates []*record.Object) ([]member, error) {
	var members []member
	for _, o := range candidates {
		if o.Kind == kind && auth.Sees(ctx, c.w, o) {
			members = append(members, member{now: o})
		}
	}
	err := parallel.Each(ctx, len(members), parallel.Width, func(ctx context.Context, i int) (err error) {
		members[i].then, err = timeline.RecordAsOf(ctx, c.w, members[i].now, c.timeMs)
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(members, func(m member) bool { return m.then == nil || !m.then.Live() }), nil
}

// Children returns the names of the tables or namespaces that were directly in the namespace, in order.
// It has no views, whose SQL would read the present tables.
func (n *Namespace) Children(ctx context.Context, kind record.Kind) ([]string, error) {
	if kind == record.KindView {
		return nil, nil
	}
	var leaves []string
	for o := range n.catalog.Children(kind, n.name, "") {
		if o.MovedMs <= n.timeMs && auth.Sees(ctx, n.w, o) {
			leaves = append(leaves, o.Name().Leaf())
		}
	}
	moved, err := n.members(ctx, kind, n.movedSince())
	for _, m := range moved {
		if len(m.then.Name()) > 0 && m.then.Name().Parent().Equal(n.name) {
			leaves = append(leaves, m.then.Name().Leaf())
		}
	}
	slices.Sort(leaves)
	return leaves, err
}

func (n *Namespace) table(ctx context.Context, leaf string) (*Table, error) {
	found, err := n.holder(ctx, record.KindTable, n.name.Child(leaf))
	if found == nil {
		return nil, err
	}
	return n.version(found.now, found.then.Version, "namespace "+strings.ToLower(n.suffix)), nil
}
