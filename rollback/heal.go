package rollback

import (
	"context"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const actionHeal = "heal"

// HealRequest asks to put back the deleted and overwritten files of live tables.
type HealRequest struct {
	Scope
	Options
}

// Heal puts the files that tables lack back in their place, from the bucket's old versions or the backup. It
// changes no table, so it adds no version to any and there is nothing to undo.
func (s *Service) Heal(ctx context.Context, request HealRequest) (*Result, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	change := action.NewChange(actionHeal, request)
	return s.run(ctx, actionHeal, change, func(ctx context.Context, p *plan) error {
		objects, err := request.liveTables(p.catalog)
		if err != nil {
			return err
		}
		return p.addEach(ctx, len(objects), func(ctx context.Context, i int) (*step, error) {
			return p.heal(ctx, objects[i])
		})
	})
}

func (p *plan) heal(ctx context.Context, o *record.Object) (*step, error) {
	// With no edit, the commit checks no right.
	if err := auth.Require(ctx, p.w, auth.Recover, o); err != nil {
		return nil, err
	}
	table, err := p.load(ctx, o)
	if err != nil {
		return nil, err
	}
	s := newStep(o, actionUnchanged)
	// A write that lands meanwhile needs the same files back.
	s.basis = []any{actionHeal}
	s.anyVersion = true
	if err := p.planPutBack(ctx, s, table, table.Present(metadata.MainBranch).Snapshot); err != nil {
		return nil, explainLoss(table, "healed", err)
	}
	if o.Kind == record.KindTable && !s.putBack.seen.Versioned {
		s.warnf("Only the sizes of the files of %s were checked. Its store is not versioned, or Backfloe lacks "+
			"s3:ListBucketVersions.", o.Name())
	}
	return s, nil
}
