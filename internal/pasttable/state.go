package pasttable

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/scratch"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// tableAt is a table in a past state.
type tableAt struct {
	table *timeline.Table
	state *timeline.State
}

// version is a table at version n. label tells it from the same state under another name.
func (s *Service) version(o *record.Object, n int64, label string) *Table {
	return &Table{
		Access: Access{Source: o.ID, Version: n},
		Load: func(ctx context.Context) (loaded warehouse.Loaded, err error) {
			table, err := timeline.Load(ctx, s.w, o)
			if err != nil {
				return warehouse.Loaded{}, err
			}
			table.NoListCheck = true
			var at tableAt
			var complete bool
			// The look at the files needs only the version's record, so it shares its round trips with the rest.
			err = parallel.All(ctx, func(ctx context.Context) (err error) {
				if at, err = s.atVersion(ctx, table, n); err == nil {
					loaded, err = s.load(ctx, at, label)
				}
				return err
			}, func(ctx context.Context) (err error) {
				complete, err = s.checks.glanceAtVersion(ctx, table, n)
				return err
			})
			if err == nil && !complete {
				err = s.checks.search(ctx, at)
			}
			return loaded, forEngines(err)
		},
	}
}

func (s *Service) atVersion(ctx context.Context, table *timeline.Table, n int64) (tableAt, error) {
	state, err := table.AtVersion(ctx, n, metadata.MainBranch, false)
	if err != nil {
		return tableAt{}, err
	}
	return s.withOldMetadata(ctx, table, state)
}

// atTime is what had a name at a time. It selects the state that a rollback to that time would.
func (s *Service) atTime(
	ctx context.Context, catalog *warehouse.State, name ident.Name, suffix string,
) (*Table, error) {
	cut, found, err := s.findAt(ctx, catalog, record.KindTable, name, suffix)
	if err != nil {
		return nil, err
	}
	resolve := func(ctx context.Context, o *record.Object) (tableAt, error) {
		table, err := timeline.Load(ctx, s.w, o)
		if err != nil {
			return tableAt{}, err
		}
		state, err := table.Resolve(ctx, catalog, cut.moment, metadata.MainBranch)
		if err != nil {
			return tableAt{}, err
		}
		return s.withOldMetadata(ctx, table, state)
	}
	if found == nil {
		// A table that was registered later can have snapshots from that time.
		o := s.named(ctx, catalog, record.KindTable, name)
		if o == nil || o.Kind != record.KindTable {
			return nil, nil
		}
		if table, err := s.betweenRenames(ctx, cut, o, suffix); table != nil || err != nil {
			return table, err
		}
		if then, err := timeline.RecordAsOf(ctx, s.w, o, cut.timeMs); then != nil || err != nil {
			return nil, err
		}
		if _, err := resolve(ctx, o); err != nil {
			return nil, forEngines(err)
		}
		found = &member{now: o, then: &record.Record{}}
	}
	return &Table{
		Access: Access{Source: found.now.ID, Version: found.then.Version},
		Load: func(ctx context.Context) (loaded warehouse.Loaded, err error) {
			at, err := resolve(ctx, found.now)
			complete := false
			if err == nil {
				complete, err = s.checks.glance(ctx, at)
			}
			if err == nil && !complete {
				err = s.checks.search(ctx, at)
			}
			if err == nil {
				loaded, err = s.load(ctx, at, strings.ToLower(suffix))
			}
			return loaded, forEngines(err)
		},
	}, nil
}

// withOldMetadata gives a state the metadata of its own time, while that file lasts. Today's can have partition
// specs that don't fit the schema of then, and lack some that the snapshot needs.
func (s *Service) withOldMetadata(
	ctx context.Context, table *timeline.Table, state *timeline.State,
) (_ tableAt, err error) {
	if state.Version != nil && state.Version.File != table.File {
		state.OldMetadata, err = s.documents.of(ctx, state.Version)
	}
	return tableAt{table, state}, err
}

// forEngines gives a failure the type that engines know, or a next step that needs no table in place.
func forEngines(err error) error {
	if err == nil {
		return nil
	}
	switch failure := problem.From(err); {
	case errors.Is(err, problem.NoSuchMoment):
		return problem.NoSuchTable.Errorf("%s", failure.Message).Hintf("%s", failure.Hint)
	case errors.Is(err, problem.NotRestorable):
		return failure.Hintf("%s", strings.TrimSpace("An engine reads only files that are in place. Use clone, which "+
			"copies a state from wherever its files can still be had. "+failure.Hint))
	}
	return err
}

// load makes a table that has one snapshot of the real one, and a location with none of its files.
func (s *Service) load(ctx context.Context, at tableAt, label string) (warehouse.Loaded, error) {
	if err := at.table.CheckNothingErased(ctx, at.state); err != nil {
		return warehouse.Loaded{}, err
	}
	uuid := scratch.UUID(at.table.ID, label)
	fork := func(_ context.Context, location string) (*metadata.Table, error) {
		base := cmp.Or(at.state.OldMetadata, at.table.Current.Table)
		return base.ForkAt(uuid, location, at.state.Snapshot, at.state.Definition.Layout, at.properties(), at.timeMs())
	}
	return s.Scratch.Make(ctx, warehouse.Digest(uuid, at.state.Point), fork)
}

// timeMs is when the state began. Java refuses metadata that is older than its snapshot.
func (at tableAt) timeMs() int64 {
	timeMs := at.state.Point.Timestamp.UnixMilli()
	if at.state.Snapshot != nil {
		timeMs = max(timeMs, at.state.Snapshot.TimestampMs)
	}
	return timeMs
}

// properties leave an engine's cleanup nothing to delete, and its writes nowhere to go but the scratch folder.
func (at tableAt) properties() map[string]string {
	properties := at.table.PropertiesToFork(at.state)
	properties[warehouse.GCProperty] = "false"
	return properties
}

// betweenRenames is for a time at which nothing had a name. In the middle of a rebuild, the name stands for the table
// that had it last. At any other such time it returns nil.
func (s *Service) betweenRenames(ctx context.Context, at cut, o *record.Object, suffix string) (*Table, error) {
	tenures, err := at.catalog.Tenures(o)
	if err != nil {
		return nil, err
	}
	for _, tenure := range tenures {
		n, err := s.w.VersionAsOf(ctx, tenure.Table, at.timeMs)
		switch {
		case err != nil:
			return nil, err
		case n > tenure.Last && auth.Sees(ctx, s.w, tenure.Table):
			return s.version(tenure.Table, tenure.Last, strings.ToLower(suffix)), nil
		case tenure.Rebuild == nil || n >= tenure.Rebuild.Version:
			return nil, nil
		}
	}
	return nil, nil
}
