package rollback

import (
	"context"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
	"github.com/backfloe/backfloe/snapshots"
)

// TagRequest asks for a named restore point.
type TagRequest struct {
	Scope
	Name string             `json:"name" help:"The restore point's name, for ref"`
	TTL  snapshots.Duration `json:"ttl,omitempty" help:"How long to keep it, such as 30d (default: until it is removed)"`
	Options
}

// Tag marks the present version of every table and view in scope, in one commit. Engines see an ordinary tag.
func (s *Service) Tag(ctx context.Context, request TagRequest) (*Result, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	name := request.Name
	if name == "" || name != strings.TrimSpace(name) || len(name) > ident.MaxPartBytes || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, unicode.IsControl) || name == metadata.MainBranch ||
		strings.HasPrefix(name, record.OwnTagPrefix) {
		return nil, problem.BadRequest.Errorf("%.300q can't be a tag's name", name).
			Hintf("Use up to %d printable bytes, such as before_release_7. The name main and the prefix %s are taken.",
				ident.MaxPartBytes, record.OwnTagPrefix)
	}
	ttl, err := parseTTL(request.TTL)
	if err != nil {
		return nil, err
	}
	change := action.NewChange(record.OpTag, request)
	return s.run(ctx, record.OpTag, change, func(ctx context.Context, p *plan) error {
		objects, err := request.liveTables(p.catalog)
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			p.warnf("%s holds no table or view to tag.", request.Namespace)
		}
		return p.addEach(ctx, len(objects),
			func(ctx context.Context, i int) (*step, error) { return p.tag(ctx, objects[i], name, p.deadline(ttl)) })
	})
}

// parseTTL returns 0 for none.
func parseTTL(text snapshots.Duration) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	ttl, err := when.ParseDuration(string(text))
	if err == nil && ttl < time.Millisecond {
		return 0, problem.BadRequest.Errorf("the ttl %.80q is over at once", text).
			Hintf("Give a time such as 7d, or leave ttl out for no limit.")
	}
	return ttl, err
}

// deadline is 0, which means never, for no ttl.
func (p *plan) deadline(ttl time.Duration) int64 {
	if ttl == 0 {
		return 0
	}
	return p.tx.NowMs() + ttl.Milliseconds()
}

func (p *plan) tag(ctx context.Context, o *record.Object, name string, untilMs int64) (*step, error) {
	table, err := p.load(ctx, o)
	if err != nil {
		return nil, err
	}
	s, present := newStep(o, p.action), table.Present(metadata.MainBranch)
	s.To = &present.Point
	if table.HasRef(name) {
		if hold, held := o.Holds[name]; held {
			latest, err := p.latestChange(ctx, o, hold.Version)
			s.Action = actionUnchanged
			if err != nil || latest.Version == hold.Version {
				return s, err
			}
		}
		return nil, problem.AlreadyExists.Errorf("%s already has a tag or branch %s, which is not this restore point",
			o.Name(), name).
			Hintf("A restore point is never moved. Choose another name.")
	}
	s.stage = func(tx *warehouse.Tx) (err error) {
		edit := tx.Edit(o)
		edit.SetHold(name, record.Hold{Version: o.Version, UntilMs: untilMs})
		edit.Describe(func(summary *record.Summary) { summary.Set("tags_set", name) })
		if present.Snapshot != nil {
			_, err = edit.Apply(table.Current, warehouse.OwnTag(name, present.Snapshot.ID))
		}
		return err
	}
	return s, nil
}
