package rollback

import (
	"context"
	"encoding/hex"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

// CloneRequest asks for a new table with another's rows, now or at a past moment.
type CloneRequest struct {
	Table     snapshots.Name `json:"table,omitempty" names:"table" arg:"TABLE" help:"The table to clone"`
	Namespace snapshots.Name `json:"namespace,omitempty" names:"namespace" help:"Clone every table in this namespace, in one commit"`
	As        snapshots.Name `json:"as" names:"new" help:"The name of the new table or namespace"`
	snapshots.Selector
	Deep           bool               `json:"deep,omitempty" help:"Copy the files, so that the clone shares nothing"`
	TTL            snapshots.Duration `json:"ttl,omitempty" help:"Drop the clone after this long, such as 7d"`
	IncludeExpired bool               `json:"include_expired,omitempty" help:"Also copy an expired snapshot that is past the window, if its files remain"`
	Options
}

// Clone makes a table that shares its source's files, or with Deep, owns copies of them.
func (s *Service) Clone(ctx context.Context, request CloneRequest) (*Result, error) {
	if (len(request.Table) == 0) == (len(request.Namespace) == 0) || len(request.As) == 0 {
		return nil, problem.BadRequest.Errorf("a clone needs one source and a new name").
			Hintf("Give table or namespace, and as.")
	}
	ttl, err := parseTTL(request.TTL)
	if err != nil {
		return nil, err
	}
	change := action.NewChange(record.OpClone, request)
	return s.run(ctx, record.OpClone, change, func(ctx context.Context, p *plan) error {
		p.includeExpired = request.IncludeExpired
		moment, err := timeline.Parse(request.Selector, p.now, true)
		if err != nil {
			return err
		}
		c := &cloner{p: p, deep: request.Deep, ttl: ttl}
		if len(request.Namespace) > 0 {
			err = c.namespace(ctx, request.Namespace, request.As, moment)
		} else {
			err = c.one(ctx, request.Table, request.As, moment)
		}
		if err != nil {
			return err
		}
		return p.reserveNames(ctx)
	})
}

// cloner is what the tables of one clone request have in common.
type cloner struct {
	p    *plan
	deep bool
	ttl  time.Duration
}

func (c *cloner) one(ctx context.Context, source, as ident.Name, moment timeline.Moment) error {
	catalog := c.p.catalog
	o, err := timeline.Find(catalog, source)
	if err != nil {
		return err
	}
	as = nameLike(source, o.Kind, as)
	if err := as.CheckTable(); err != nil {
		return err
	}
	namespace := catalog.Find(record.KindNamespace, as.Parent())
	if namespace == nil {
		return timeline.Missing(catalog, record.KindNamespace, as.Parent())
	}
	table, err := c.p.load(ctx, o)
	if err != nil {
		return err
	}
	table, state, err := table.ResolveName(ctx, catalog, moment, metadata.MainBranch, c.p.load)
	if err != nil {
		return err
	}
	s, err := c.table(ctx, table, state, as, &namespace.Record)
	if err != nil {
		return err
	}
	c.p.add(s)
	return nil
}

// table plans one clone, in a namespace that may not exist yet.
func (c *cloner) table(
	ctx context.Context, source *timeline.Table, state *timeline.State, as ident.Name, namespace *record.Record,
) (s *step, err error) {
	err = source.WithItsSpecs(ctx, state, func() (err error) {
		s, err = c.fork(ctx, source, state, as, namespace)
		return err
	})
	return s, err
}

func (c *cloner) fork(
	ctx context.Context, source *timeline.Table, state *timeline.State, as ident.Name, namespace *record.Record,
) (*step, error) {
	p := c.p
	files, err := source.Files(state)
	if err != nil {
		return nil, err
	}
	s := newStep(source.Object, p.action)
	s.creates = true
	s.Table = as
	s.Source = source.Name()
	s.To = &state.Point
	s.CurrentSnapshotID = state.Point.SnapshotID
	s.warnings = state.Warnings

	shares := !c.deep && state.Snapshot != nil
	if shares && source.Expired(state) {
		shares = false
		s.warnf("%s gets copies of the files: that snapshot has been expired, so they may be deleted at any moment.",
			as)
	}
	if holds, err := source.HoldsErased(ctx, state); err != nil {
		return nil, err
	} else if shares && holds {
		shares = false
		s.warnf("%s gets copies of the files: some hold erased rows, which are left out.", as)
	}
	if shares {
		lacks, err := p.lacksFiles(ctx, source, state)
		if err != nil {
			return nil, err
		}
		if lacks {
			shares = false
			s.warnf("%s gets copies of the files: some have been deleted or overwritten in %s. "+
				"The heal action puts them back there.", as, source.Name())
		}
	}
	var snapshotID *int64
	if shares {
		snapshotID = &state.Snapshot.ID
	}
	id := c.freshUUID(source, state, as)
	location := p.tx.NewLocation(namespace, as.Leaf(), hex.EncodeToString(id[8:]))
	clone, err := files.Table.Fork(id.String(), location, snapshotID, state.Definition.Layout,
		cloneProperties(source, state, shares), p.tx.NowMs())
	if err != nil {
		return nil, naming(source.Name(), err)
	}

	var pending *pendingSnapshot
	var pins []*cloneHold
	if shares {
		pins, err = p.holdsForClone(ctx, source, state.Snapshot.ID)
	} else if state.Snapshot != nil {
		pending, err = c.planCopy(ctx, s, source, state, files, clone)
	}
	if err != nil {
		return nil, err
	}

	s.stage = func(tx *warehouse.Tx) (err error) {
		edit := tx.Create(record.KindTable, as)
		edit.SetDropAt(p.deadline(c.ttl))
		edit.Describe(func(summary *record.Summary) {
			// The snapshot that it starts with was the work of a query on the source.
			summary.Operation = p.action
			summary.Engine = ""
			summary.QueryID = ""
			summary.Parameters = nil
			summary.RowCounts = record.CountByTotals(record.HeadOf(nil, 0), record.HeadOf(state.Snapshot, 0))
			summary.NewRows = false
			summary.Set("location", location)
			summary.Set("source", source.Name().String())
			if id := state.Point.SnapshotID; id != nil {
				summary.Set("source_snapshot_id", id.String())
			}
		})
		document := clone
		if pending != nil {
			if document, err = metadata.ApplyTable(clone, pending.stage(edit, clone, metadata.MainBranch),
				metadata.Stamp{NowMs: p.w.Now().UnixMilli()}); err != nil {
				return err
			}
		}
		if err := stageCloneHolds(tx, edit, pins); err != nil {
			return err
		}
		return edit.SetDocument(record.Document{Table: document})
	}
	return s, nil
}

// lacksFiles reports whether some of a state's files can be had only from the bucket's versions. A clone can't share
// those, and whoever makes one may have no right to write to its source.
func (p *plan) lacksFiles(ctx context.Context, source *timeline.Table, state *timeline.State) (bool, error) {
	if err := source.CheckRestorable(ctx, source.Present(metadata.MainBranch), state); err != nil {
		return false, err
	}
	if suspect, err := p.mayLackFiles(ctx, source, state.Snapshot); !suspect {
		return false, err
	}
	inventory, err := tablefiles.TakeInventory(ctx, p.w.Files(), stateOf(source, state.Snapshot), nil)
	var losses *tablefiles.Losses
	if err == nil {
		losses, err = inventory.Check(ctx)
	}
	if err != nil {
		return false, source.Explain(ctx, state, err)
	}
	return len(losses.Versions) > 0, nil
}

// freshUUID follows from the request, so that an interrupted deep clone finds its folder and its
// copies again. No table has had it, and the commit fails if one takes it first.
func (c *cloner) freshUUID(source *timeline.Table, state *timeline.State, as ident.Name) uuid.UUID {
	for n := 0; ; n++ {
		id := uuid.NewSHA1(uuid.NameSpaceURL,
			[]byte(warehouse.Digest(source.ID, state.Point.SnapshotID, state.Point.SchemaID, as, c.deep, n)))
		if c.p.catalog.Owner(id.String()) == nil {
			return id
		}
	}
}

func cloneProperties(source *timeline.Table, state *timeline.State, shares bool) map[string]string {
	properties := source.PropertiesToFork(state)
	maps.DeleteFunc(properties, func(key, _ string) bool { return neverRestored(key) })
	if shares {
		properties[warehouse.GCProperty] = "false"
	}
	return properties
}

func (c *cloner) planCopy(
	ctx context.Context, s *step, source *timeline.Table, state *timeline.State, files tablefiles.State,
	clone *metadata.Table,
) (*pendingSnapshot, error) {
	explain := func(ctx context.Context, err error) error {
		return naming(source.Name(), source.Explain(ctx, state, err))
	}
	overwrite, err := tablefiles.PlanCopy(ctx, c.p.w.Files(), files,
		tablefiles.State{Table: clone, Schema: clone.CurrentSchema()})
	if err == nil {
		err = overwrite.Verify(ctx, false)
	}
	if err != nil {
		return nil, explain(ctx, err)
	}
	s.count(&overwrite.Delta)
	if overwrite.Unchanged {
		s.CurrentSnapshotID = nil
		return nil, nil
	}
	return c.p.copy(s, overwrite, tablefiles.WriteOptions{
		OperationID: warehouse.Digest(clone.UUID()), SchemaID: clone.CurrentSchema().ID,
	}, explain), nil
}
