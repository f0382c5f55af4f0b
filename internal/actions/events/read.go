package events

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	defaultLimit, maxLimit = 100, 1000
	// A page ends after this many entries, however few events they had, so that no call runs for long.
	maxEntriesPerPage = 5000
)

// Service reads the events of one warehouse. Set its fields before the first request.
type Service struct {
	// ConsoleURL is where people open the console. Without it, events have no link.
	ConsoleURL string

	w *warehouse.Warehouse
}

// New returns the service for a warehouse.
func New(w *warehouse.Warehouse) *Service { return &Service{w: w} }

// Action declares the action events.
func Action(s *Service) action.Action {
	return action.Reads("events", auth.Needs(auth.Read).Filtered(),
		"List drops, recoveries, rejections and other events from a cursor, oldest first", s.Events,
		"--since 2h", "--types commit.landed --limit 2")
}

// Request asks for a page of events.
type Request struct {
	Cursor   string        `json:"cursor,omitempty" help:"The next_cursor of the page before (default: the start of the log)"`
	Since    timeline.Time `json:"since,omitempty" help:"Without a cursor: start at this time, or this long ago, such as 2h"`
	Timezone string        `json:"timezone,omitempty" help:"The zone of since, if it names none, such as Europe/Oslo"`
	Types    []string      `json:"types,omitempty" help:"Only these types, such as table.dropped, or the groups pipelines, alerts (the default) or all"`
	Limit    int           `json:"limit,omitempty" help:"How many to list (default 100, at most 1000)"`
}

// Result is a page of events, oldest first.
type Result struct {
	Events []Event `json:"events"`
	// NextCursor is where to go on, at once if More is true, and otherwise later.
	NextCursor string `json:"next_cursor"`
	More       bool   `json:"more"`
}

// Cursor is a place in the log: past Position whole entries, and past Skip candidates of the next.
type Cursor struct {
	Position int64 `json:"position"`
	Skip     int   `json:"skip,omitempty"`
}

// Before reports whether c is the earlier place.
func (c Cursor) Before(other Cursor) bool {
	return c.Position < other.Position || c.Position == other.Position && c.Skip < other.Skip
}

func (c Cursor) String() string { return fmt.Sprintf("%d-%d", c.Position, c.Skip) }

// Events lists the events that the caller may read.
func (s *Service) Events(ctx context.Context, request Request) (*Result, error) {
	limit, err := action.Limit(request.Limit, defaultLimit, maxLimit)
	if err != nil {
		return nil, err
	}
	types, err := ParseTypes(request.Types, Alerts)
	if err != nil {
		return nil, err
	}
	catalog, err := s.w.Read(ctx)
	if err != nil {
		return nil, err
	}
	from, err := s.startOf(ctx, catalog, request)
	if err != nil {
		return nil, err
	}
	page, err := s.Read(ctx, catalog, from, types, limit)
	if err != nil {
		return nil, err
	}
	return &Result{Events: page.Events, NextCursor: page.End.String(), More: page.End.Before(EndOf(catalog))}, nil
}

// EndOf is the cursor past every event of a state.
func EndOf(catalog *warehouse.State) Cursor { return Cursor{Position: catalog.At().Position} }

func (s *Service) startOf(ctx context.Context, catalog *warehouse.State, request Request) (Cursor, error) {
	if text := strings.TrimSpace(request.Cursor); text != "" {
		return parseCursor(text, EndOf(catalog))
	}
	if request.Since == "" {
		return Cursor{}, nil
	}
	sinceMs, err := timeline.ParseBound(request.Since, request.Timezone, timeline.Now(s.w, catalog))
	if err != nil {
		return Cursor{}, err
	}
	before, err := s.w.Log().PositionAsOf(ctx, catalog.At(), sinceMs-1)
	start := Cursor{Position: before}
	if err != nil || before == catalog.At().Position {
		return start, err
	}
	// The next entry's first commits can be a little older than the entry.
	entry, err := s.w.Log().Entry(ctx, before+1)
	if err != nil {
		return start, err
	}
	for _, c := range candidatesIn(entry) {
		if c.at.TimeMs < sinceMs {
			start.Skip++
		}
	}
	return start, nil
}

func parseCursor(text string, end Cursor) (Cursor, error) {
	first, second, _ := strings.Cut(text, "-")
	position, positionErr := strconv.ParseUint(first, 10, 63)
	skip, skipErr := strconv.ParseUint(second, 10, 31)
	cursor := Cursor{int64(position), int(skip)}
	if positionErr != nil || skipErr != nil || end.Before(cursor) {
		return Cursor{}, problem.BadRequest.Errorf("the cursor %.80q is not one that this warehouse gave", text).
			Hintf("Send the next_cursor of the page before, or start anew with since.")
	}
	return cursor, nil
}

// Page is some events, and the cursors that go on after them.
type Page struct {
	Events []Event
	// After has the cursor just past each event, and End is past all that was looked at.
	After []Cursor
	End   Cursor
}

// Read returns at most limit events of some types, from a cursor to the end of a state.
func (s *Service) Read(
	ctx context.Context, catalog *warehouse.State, from Cursor, types []string, limit int,
) (*Page, error) {
	page := &Page{Events: []Event{}, End: from}
	count := max(0, min(catalog.At().Position-from.Position, maxEntriesPerPage))
	for entry, err := range parallel.Ordered(ctx, count, parallel.Width,
		func(ctx context.Context, i int64) (*commitlog.Entry[record.Commit], error) {
			return s.w.Log().Entry(ctx, from.Position+1+i)
		}) {
		if err != nil {
			return nil, problem.Unavailable(err)
		}
		candidates := candidatesIn(entry)
		for _, c := range candidates[min(page.End.Skip, len(candidates)):] {
			wanted := slices.Contains(types, c.kind) && s.mayRead(ctx, catalog, c)
			if wanted && len(page.Events) == limit {
				return page, nil
			}
			page.End.Skip++
			if !wanted {
				continue
			}
			event, err := s.derive(ctx, catalog, c)
			if err != nil {
				return nil, problem.Unavailable(err)
			}
			if event != nil {
				page.Events = append(page.Events, *event)
				page.After = append(page.After, page.End)
			}
		}
		page.End = Cursor{Position: entry.Position}
	}
	return page, nil
}
