package snapshots

import (
	"context"
	"iter"
	"math"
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

const (
	defaultLimit, maxLimit = 100, 1000
	// A page ends after looking at this many versions, however few matched, so that no call runs for long.
	maxScannedPerPage = 20_000
)

// History lists changes, newest first. For a name that nothing has now, it lists those of what was dropped under it
// last. A name's history goes on through the tables that rebuilds replaced.
func (s *Service) History(ctx context.Context, request HistoryRequest) (*History, error) {
	limit, err := action.Limit(request.Limit, defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	if err := action.CheckScope(action.Scope{Table: request.Table, Namespace: request.Namespace}); err != nil {
		return nil, err
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	filter, err := s.newFilter(request, catalog)
	if err != nil {
		return nil, err
	}
	cursor, err := startOf(request, catalog)
	if err != nil {
		return nil, err
	}
	table := catalog.Object(cursor.ID)
	var tenures []warehouse.Tenure
	if table != nil {
		if err := auth.Require(ctx, s.w, auth.Read, table); err != nil {
			return nil, err
		}
		// This starts the read that completing the rows needs, so that it costs no round trip of its own.
		go func() {
			var ignored error // The read that needs the document meets the same failure.
			defer parallel.RecoverInto(&ignored)
			_, ignored = s.w.ReadDocument(ctx, table)
		}()
	}
	if table != nil && cursor.Tenures != nil {
		if tenures, err = cursor.tenuresAt(catalog, request.Table); err != nil {
			return nil, err
		}
	}
	if filter.hasUntil() && request.PageToken == "" {
		if err := s.seek(ctx, catalog, cursor, tenures, filter.untilMs); err != nil {
			return nil, err
		}
	}
	var versions iter.Seq2[*record.Version, error]
	switch {
	case table == nil:
		versions = s.logVersions(ctx, cursor, filter.entriesFor(limit))
	case tenures == nil:
		versions = s.tableVersions(ctx, table, cursor, filter.narrows(), limit)
	default:
		versions = s.nameVersions(ctx, tenures, cursor)
	}

	var page []*record.Version
	history, scanned := &History{Versions: []Version{}}, 0
	for version, err := range versions {
		if err != nil {
			return nil, err
		}
		if version.TimeMs < filter.sinceMs && !version.Lost() {
			break
		}
		o := catalog.ObjectOf(version.Stamp, &version.Record)
		if rolledBack := cursor.Recoveries.RolledBack(version); filter.matches(version, o) &&
			auth.RoleOn(ctx, s.w, o).Includes(auth.Read) {
			page, history.Versions = append(page, version), append(history.Versions, row(version, rolledBack))
		}
		scanned++
		if len(page) == limit || scanned == maxScannedPerPage {
			history.NextPageToken = cursor.token()
			break
		}
	}
	if cursor.ID != "" && request.PageToken == "" {
		if history.Rejections, err = rejections(catalog, cursor.ID); err != nil {
			return nil, err
		}
	}
	if filter.hasUntil() {
		if err := s.markRolledBack(ctx, catalog, page, history.Versions); err != nil {
			return nil, err
		}
	}
	if err := markGuards(catalog, page, history.Versions); err != nil {
		return nil, err
	}
	if err := s.completeRows(ctx, catalog, page, history.Versions); err != nil || tenures == nil {
		return history, err
	}
	return history, s.markTenures(ctx, tenures, page, history.Versions)
}

// tableVersions yields one object's versions, and moves cursor past each before it yields it.
func (s *Service) tableVersions(
	ctx context.Context, o *record.Object, cursor *historyCursor, filtered bool, limit int,
) iter.Seq2[*record.Version, error] {
	oldest := int64(0)
	if !filtered {
		oldest = max(0, cursor.Next-int64(limit)+1)
		// The page's oldest rows are compared with the versions before them. To read those now saves a round trip.
		go func() {
			for range s.w.Versions(ctx, o, oldest-1, max(0, oldest-timeline.UsualVersions)) {
				break
			}
		}()
	}
	return func(yield func(*record.Version, error) bool) {
		for version, err := range s.w.Versions(ctx, o, cursor.Next, oldest) {
			cursor.Next--
			if !yield(version, err) {
				return
			}
		}
	}
}

// logVersions yields every object's versions, and moves cursor past each before it yields it.
func (s *Service) logVersions(
	ctx context.Context, cursor *historyCursor, expected int64,
) iter.Seq2[*record.Version, error] {
	return func(yield func(*record.Version, error) bool) {
		for entry, err := range s.w.Log().Backward(ctx, cursor.Next, expected) {
			if err != nil {
				yield(nil, err)
				return
			}
			versions := record.VersionsIn(entry)
			rest := versions[min(cursor.Skip, len(versions)):]
			if len(rest) == 0 {
				cursor.Next, cursor.Skip = entry.Position-1, 0
			}
			for _, version := range rest {
				cursor.Skip++
				if cursor.Skip == len(versions) {
					cursor.Next, cursor.Skip = entry.Position-1, 0
				}
				if !yield(version, nil) {
					return
				}
			}
		}
	}
}

type historyFilter struct {
	namespace        Name
	sinceMs, untilMs int64
	user, operation  string
	run              string
}

func (s *Service) newFilter(request HistoryRequest, catalog *warehouse.State) (f historyFilter, err error) {
	f = historyFilter{
		request.Namespace, math.MinInt64, math.MaxInt64, strings.TrimSpace(request.User),
		strings.TrimSpace(request.Operation), strings.TrimSpace(request.RunID),
	}
	f.operation = strings.NewReplacer("_", " ", "-", " ").Replace(strings.ToLower(f.operation))
	if f.operation != "" && !slices.Contains(record.Operations, f.operation) {
		return f, problem.BadRequest.Errorf("there is no operation %.80q", request.Operation).
			Hintf("The operations are: %s.", strings.Join(record.Operations, ", "))
	}
	now := timeline.Now(s.w, catalog)
	if request.Since != "" {
		if f.sinceMs, err = timeline.ParseBound(request.Since, request.Timezone, now); err != nil {
			return f, err
		}
	}
	if request.Until != "" {
		f.untilMs, err = timeline.ParseBound(request.Until, request.Timezone, now)
	}
	return f, err
}

// narrows reports whether a page may have to look at more versions than it lists.
func (f historyFilter) narrows() bool {
	return f.user != "" || f.operation != "" || f.run != ""
}

// entriesFor is how many log entries a page is expected to need, or 0 if there is no telling.
func (f historyFilter) entriesFor(limit int) int64 {
	switch {
	case f.narrows() || len(f.namespace) > 0:
		return 0
	case f.hasUntil():
		// The first one may be too late.
		return int64(limit) + 1
	}
	return int64(limit)
}

func (f historyFilter) hasUntil() bool { return f.untilMs != math.MaxInt64 }

func (f historyFilter) matches(v *record.Version, now *record.Object) bool {
	return v.TimeMs <= f.untilMs && (f.user == "" || strings.EqualFold(v.User, f.user)) &&
		(f.operation == "" || v.Summary.Is(f.operation)) && (f.run == "" || v.Run == f.run) &&
		(f.covers(&v.Record) || f.covers(&now.Record) || f.covers(renamedFrom(v)))
}

func (f historyFilter) covers(r *record.Record) bool {
	if r == nil {
		return false
	}
	if r.Kind == record.KindNamespace {
		return r.Name().Within(f.namespace)
	}
	return r.Name().Parent().Within(f.namespace)
}

// renamedFrom is the object under the name that a version took from it, or nil.
func renamedFrom(v *record.Version) *record.Record {
	var old Name
	if old.UnmarshalText([]byte(v.Summary.Parameters[record.RenamedFrom])) != nil {
		return nil
	}
	return &record.Record{Kind: v.Kind, Parts: old}
}
