package snapshots

import (
	"context"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// DroppedRequest asks what was dropped: under one name, in a namespace, or with neither, anywhere.
type DroppedRequest struct {
	Table     Name   `json:"table,omitempty" names:"table" arg:"TABLE" help:"Only what was dropped under this name, or replaced by a rebuild of it"`
	Namespace Name   `json:"namespace,omitempty" names:"namespace" help:"Only this namespace and what was in it"`
	ID        string `json:"id,omitempty" help:"Only the one with this id"`
	Limit     int    `json:"limit,omitempty" help:"How many to list (default 100, at most 1000)"`
	PageToken string `json:"page_token,omitempty" help:"The next_page_token of the page before"`
}

// DroppedList is one page of what was dropped, newest first.
type DroppedList struct {
	Dropped       []Dropped `json:"dropped"`
	NextPageToken string    `json:"next_page_token,omitempty"`
}

// Dropped is a table, view or namespace that undrop can bring back while its files last.
type Dropped struct {
	// ID tells apart those that had the same name.
	ID    string `json:"id"`
	Table Name   `json:"table"`
	// Kind is "table", "view" or "namespace".
	Kind      string  `json:"kind"`
	DroppedAt Instant `json:"dropped_at"`
	User      string  `json:"user"`
	CommitID  string  `json:"commit_id"`
	// Purge says that its files go to vacuum. Otherwise they stay.
	Purge bool `json:"purge"`
	// InFailSafe says that its window has passed, so that an undrop needs IncludeExpired.
	InFailSafe bool   `json:"in_fail_safe,omitempty"`
	SnapshotID *ID    `json:"snapshot_id"`
	Rows       *int64 `json:"rows"`
	// BackupOf is the name that it had until a rebuild replaced it.
	BackupOf Name `json:"backup_of,omitempty"`
}

type droppedCursor struct {
	DroppedMs int64  `json:"dropped_ms"`
	ID        string `json:"id"`
}

// Dropped lists what was dropped.
func (s *Service) Dropped(ctx context.Context, request DroppedRequest) (*DroppedList, error) {
	limit, err := action.Limit(request.Limit, defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	if err := action.CheckScope(action.Scope{Table: request.Table, Namespace: request.Namespace}); err != nil {
		return nil, err
	}
	var after droppedCursor
	if request.PageToken != "" && (!decodeToken(request.PageToken, &after) || after.ID == "") {
		return nil, errBadToken
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	inNamespace := historyFilter{namespace: request.Namespace}
	objects := catalog.Dropped(func(o *record.Object) bool {
		return o.Dropped != record.DropErased && (request.ID == "" || o.ID == request.ID) &&
			inNamespace.covers(&o.Record) && auth.Sees(ctx, s.w, o) &&
			(len(request.Table) == 0 || o.Kind != record.KindNamespace && o.Name().Equal(request.Table) ||
				catalog.BackupOf(o).Equal(request.Table))
	})
	if after.ID != "" {
		objects = slices.DeleteFunc(objects, func(o *record.Object) bool {
			return o.MovedMs > after.DroppedMs || o.MovedMs == after.DroppedMs && o.ID <= after.ID
		})
	}
	list := &DroppedList{Dropped: make([]Dropped, min(limit, len(objects)))}
	if len(objects) > limit {
		list.NextPageToken = encodeToken(droppedCursor{objects[limit-1].MovedMs, objects[limit-1].ID})
	}
	return list, parallel.Each(ctx, len(list.Dropped), parallel.Width, func(ctx context.Context, i int) (err error) {
		list.Dropped[i], err = s.describeDrop(ctx, catalog, objects[i])
		return err
	})
}

func (s *Service) describeDrop(ctx context.Context, catalog *warehouse.State, o *record.Object) (Dropped, error) {
	var vacuumed record.VacuumStatus
	if err := catalog.Note(record.VacuumNote(o.ID), &vacuumed); err != nil {
		return Dropped{}, err
	}
	n, err := s.w.VersionAsOf(ctx, o, o.MovedMs)
	if err != nil {
		return Dropped{}, err
	}
	drop, err := s.w.Version(ctx, o, max(n, 0))
	if err != nil {
		return Dropped{}, err
	}
	return Dropped{
		ID: o.ID, Table: o.Name(), Kind: string(o.Kind), DroppedAt: timeline.InstantOf(o.MovedMs), User: drop.User,
		CommitID: drop.CommitID, BackupOf: catalog.BackupOf(o), InFailSafe: vacuumed.InFailSafe(o),
		Purge: o.Dropped == record.DropPurge, SnapshotID: (*ID)(o.Head.SnapshotID), Rows: o.Head.Rows,
	}, nil
}

// withID finds an object, dropped or not. The caller checks the right to read it.
func withID(catalog *warehouse.State, id string) (*record.Object, error) {
	if o := catalog.Object(strings.TrimSpace(id)); o != nil {
		return o, nil
	}
	return nil, problem.NotFound.Errorf("nothing has the id %.80q", id).Hintf("The dropped action lists the ids.")
}
