package rollback

import (
	"context"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

// DropCloneRequest asks to drop a clone that is no longer needed.
type DropCloneRequest struct {
	Table snapshots.Name `json:"table" names:"table" arg:"TABLE" help:"The clone"`
	Expectation
	Options
}

// DropClone drops a clone as an engine would, and refuses any other table. Undrop works until its window has passed.
func (s *Service) DropClone(ctx context.Context, request DropCloneRequest) (*Result, error) {
	change := action.NewChange("drop-clone", request)
	return s.run(ctx, record.OpDrop, change, func(ctx context.Context, p *plan) error {
		o, err := p.findExpected(request.Table, request.Expectation)
		if err != nil {
			return err
		}
		if len(o.Sources) == 0 {
			return problem.Conflict.Errorf("%s is not a clone: it shares no other table's files", o.Name()).
				Hintf("Nothing was changed. To drop it all the same, use an engine.")
		}
		latest, err := p.latestChange(ctx, o, 0)
		if err != nil {
			return err
		}
		drop := p.dropStep(o, record.DropPurge)
		if latest.Version > 0 {
			drop.warnf("%s may be in use. It has changed since it was cloned, last by %s (%s) at %s.", o.Name(),
				latest.User, latest.Summary.Operation, timeline.InstantOf(latest.TimeMs))
		}
		p.add(drop)
		return nil
	})
}
