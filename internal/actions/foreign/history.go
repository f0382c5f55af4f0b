package foreign

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

// history is a snapshots.History whose rows have no version. Numbering the snapshot log would not do,
// since expiry would change what each number means.
type history struct {
	Versions      []historyRow `json:"versions"`
	NextPageToken string       `json:"next_page_token,omitempty"`
}

type historyRow struct {
	snapshots.Version
	Number *int64 `json:"version"`
}

func (c *Catalog) history(ctx context.Context, request snapshots.HistoryRequest) (*history, error) {
	const defaultLimit, maxLimit = 100, 1000
	switch {
	case len(request.Table) == 0 || len(request.Namespace) > 0:
		return nil, needsLog("the history of more than one table", "Name one table.")
	case request.User != "":
		return nil, needsLog("a search by user", "Leave it out.")
	case request.RunID != "" || request.ID != "":
		return nil, needsLog("a search by run or by id", "Leave it out.")
	}
	limit, err := action.Limit(request.Limit, defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	matches, err := historyFilter(request)
	if err != nil {
		return nil, err
	}
	t, err := c.load(ctx, request.Table)
	if err != nil {
		return nil, err
	}
	page, token := &history{Versions: []historyRow{}}, strings.TrimSpace(request.PageToken)
	for _, row := range slices.Backward(t.history()) {
		place := fmt.Sprintf("%d_%s", row.Timestamp.UnixMilli(), row.SnapshotID)
		if token != "" && token != place {
			continue
		}
		token = ""
		if !matches(row) {
			continue
		}
		if len(page.Versions) == limit {
			page.NextPageToken = place
			break
		}
		page.Versions = append(page.Versions, historyRow{Version: row})
	}
	if token != "" {
		return nil, problem.BadRequest.Errorf("the page_token is not one that this listing gave, " +
			"or its snapshot has been expired").Hintf("Start again without it.")
	}
	return page, nil
}

func historyFilter(request snapshots.HistoryRequest) (_ func(snapshots.Version) bool, err error) {
	sinceMs, untilMs := int64(math.MinInt64), int64(math.MaxInt64)
	for bound, text := range map[*int64]snapshots.Time{&sinceMs: request.Since, &untilMs: request.Until} {
		if text == "" {
			continue
		}
		if *bound, err = timeline.ParseBound(text, request.Timezone, time.Now()); err != nil {
			return nil, err
		}
	}
	operations := []string{
		record.OpAppend, record.OpOverwrite, record.OpDelete, record.OpCompact, record.OpRollback,
	}
	operation := strings.ToLower(strings.TrimSpace(request.Operation))
	if operation != "" && !slices.Contains(operations, operation) {
		return nil, problem.BadRequest.Errorf("this catalog records no operation %.80q", request.Operation).
			Hintf("It has only: %s.", strings.Join(operations, ", "))
	}
	return func(row snapshots.Version) bool {
		summary := record.Summary{
			Operation: row.Operation,
			RowCounts: record.RowCounts{RowsAdded: row.RowsAdded, RowsRemoved: row.RowsRemoved},
		}
		return sinceMs <= row.Timestamp.UnixMilli() && row.Timestamp.UnixMilli() <= untilMs &&
			(operation == "" || summary.Is(operation))
	}, nil
}

// history has a row for each entry of the snapshot log, oldest first.
func (t *table) history() (rows []snapshots.Version) {
	log := t.SnapshotLog()
	surviving := t.surviving()
	receipts := t.receipts()
	if head := t.Head(metadata.MainBranch); len(log) == 0 && head != nil {
		for snapshot := range t.Ancestry(head.ID) {
			log = append(log, metadata.SnapshotLogEntry{TimestampMs: snapshot.TimestampMs, SnapshotID: snapshot.ID})
		}
		slices.Reverse(log)
	}
	seen := map[int64]bool{}
	for _, entry := range log {
		row := snapshots.Version{
			Table: t.name, Kind: string(record.KindTable), Timestamp: timeline.InstantOf(entry.TimestampMs),
			SnapshotID: new(snapshots.ID(entry.SnapshotID)), Parameters: map[string]string{},
		}
		if snapshot := t.Snapshot(entry.SnapshotID); snapshot != nil {
			t.describe(&row, snapshot, seen[snapshot.ID])
			row.Restorable, row.RolledBack = true, !surviving[snapshot.ID]
		}
		if row.Operation == record.OpRollback {
			row.User, row.Reason = authorOf(receipts, entry)
		}
		rows = append(rows, row)
		seen[entry.SnapshotID] = true
	}
	return rows
}

func (t *table) describe(row *snapshots.Version, snapshot *metadata.Snapshot, revisited bool) {
	point := timeline.PointOf(record.HeadOf(snapshot, *cmp.Or(snapshot.SchemaID, &t.CurrentSchema().ID)), 0)
	row.SchemaID = point.SchemaID
	row.Rows = point.Rows
	row.RowsExact = point.RowsExact
	if revisited {
		row.Operation, row.Parameters["to_snapshot_id"] = record.OpRollback, row.SnapshotID.String()
		return
	}
	summary := record.SummaryOf(snapshot)
	row.Operation = summary.Operation
	row.Engine = summary.Engine
	row.QueryID = summary.QueryID
	row.User = summary.Parameters["engine_user"]
	row.RowsAdded, row.RowsRemoved = summary.RowsAdded, summary.RowsRemoved
	maps.Copy(row.Parameters, summary.Parameters)
	if restored := snapshot.Summary()[timeline.RestoresKey]; restored != "" {
		row.Operation, row.Parameters["to_snapshot_id"] = record.OpRollback, restored
	}
}

// surviving returns the snapshots whose changes main still has. An overwrite rollback skips those after its target.
func (t *table) surviving() map[int64]bool {
	found := map[int64]bool{}
	for at := t.Head(metadata.MainBranch); at != nil && !found[at.ID]; {
		found[at.ID] = true
		earlier := at.ParentID
		if restored, err := strconv.ParseInt(at.Summary()[timeline.RestoresKey], 10, 64); err == nil {
			earlier = &restored
		}
		if earlier == nil {
			break
		}
		at = t.Snapshot(*earlier)
	}
	return found
}
