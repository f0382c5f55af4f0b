package rollback

import (
	"context"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/timeline"
)

// reportStays lists the run's changes that remain after the step.
// A rollback moves one branch, and a run can write to any.
func (p *plan) reportStays(ctx context.Context, s *step, span timeline.RunChanges) error {
	err := p.findStays(ctx, s, span)
	switch {
	case err != nil && !problem.IsRefusal(err):
		return err
	case err != nil:
		// A hole in history must not stop the recovery.
		s.Stays = append(s.Stays, "possibly other branches")
		s.warnf("What else the run changed in %s can't be told: %v.", s.Table, err)
	case len(s.Stays) > 0:
		s.warnf("The run's changes to %s stay in %s. A recovery moves only the branch that it is given.", s.Table,
			strings.Join(s.Stays, ", "))
	}
	return nil
}

func (p *plan) findStays(ctx context.Context, s *step, span timeline.RunChanges) error {
	stays, err := span.Stays(ctx, p.w, s.object, s.Branch)
	s.Stays = stays.Refs
	properties := slices.DeleteFunc(stays.Properties,
		func(key string) bool { return slices.Contains(s.Changes.Properties, key) })
	if len(properties) > 0 {
		s.warnf("These properties of %s changed during the run, and stay as it left them: %s.", s.Table,
			strings.Join(properties, ", "))
	}
	return err
}
