package warehouse

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// A larger payload gets a file of its own, to keep the log quick to read.
const maxInlinePayloadBytes = 32 << 10

// complete adds to the staged document what the table's retention asks for. A second call adds nothing more.
func (e *Edit) complete(ctx context.Context) error {
	if err := e.enforceProtection(ctx); err != nil {
		return err
	}
	if err := e.trim(); err != nil {
		return err
	}
	return e.checkSize()
}

// checkSize lets a commit that shrinks an oversized document pass, since that is the way out.
func (e *Edit) checkSize() error {
	size, limit := e.after.File.Bytes, e.tx.w.cfg.MaxMetadataBytes
	if size <= limit || e.Before != nil && size <= e.Before.File.Bytes {
		return nil
	}
	return problem.TooLarge.Errorf("the metadata of %s would take %d bytes, and the limit is %d", e.after.Name(),
		size, limit).Hintf(metadataSizeHint)
}

// finish turns the edit into one of a commit's n changes.
func (e *Edit) finish(n int) (*record.Change, error) {
	e.releaseLostTags()
	e.change = &record.Change{Holds: e.holds}
	if e.Before != nil {
		e.change.Previous = e.Before.Updated.Position
	}
	if !e.Next.IsZero() {
		encoded, err := json.Marshal(e.makePayload())
		if err != nil {
			return nil, fmt.Errorf("encoding the change to %s: %w", e.after.Name(), err)
		}
		if len(encoded) <= min(maxInlinePayloadBytes, commitlog.MaxCommitBytes/2/n) {
			e.change.Payload = encoded
		} else {
			e.largePayload = encoded
			e.change.PayloadFile = record.NewPayloadFile(e.after.ID, encoded)
		}
	}
	e.change.Record = e.after
	e.change.Summary = e.Summarize(e.change)
	e.change.Summary.Others = n - 1
	for _, adjust := range e.describe {
		adjust(&e.change.Summary)
	}
	if e.tx.Format() >= 2 {
		e.change.Streak = e.after.Streak.Next(&e.change.Summary)
	}
	return e.change, nil
}

// releaseLostTags forgets the holds whose tags a client has removed or moved.
func (e *Edit) releaseLostTags() {
	if e.Before == nil || e.Next.Table == nil {
		return
	}
	for tag := range e.Before.Holds {
		now, kept := e.Next.Table.Refs()[tag]
		lost := !kept
		if e.Base.Table != nil {
			// A restore point of a table with no data has no tag in either.
			lost = e.Base.Table.Refs()[tag].SnapshotID != now.SnapshotID
		}
		if _, renewed := e.holds[tag]; lost && !renewed {
			e.ReleaseHold(tag)
		}
	}
}

// makePayload holds the parts of the definition that changed, and points the record at them.
func (e *Edit) makePayload() record.Payload {
	now, at := e.Next.Definition(), &e.after.DefinedAt
	if e.Base.IsZero() {
		*at = record.DefinedAt{}
		return record.Payload{Definition: now, Document: string(e.Next.JSON())}
	}
	p, was := record.Payload{Updates: e.Updates, AppliedMs: e.tx.nowMs}, e.Base.Definition()
	if !was.Layout.Equal(now.Layout) {
		p.Layout, at.Layout = now.Layout, record.ChangeRef{}
	}
	if !maps.Equal(was.Properties, now.Properties) {
		p.Properties, at.Properties = now.Properties, record.ChangeRef{}
	}
	if !maps.Equal(was.Branches, now.Branches) {
		p.Branches, at.Branches = now.Branches, record.ChangeRef{}
	}
	return p
}

// planWrites adds the change's store calls to its commit's.
func (e *Edit) planWrites(plan *writePlan) {
	w, file := e.tx.w, e.after.File
	switch {
	case e.Next.IsZero() || e.adopted:
	case e.Before != nil && e.largePayload == nil && w.pending.mayGoBeside(file):
		pending := w.pending.add(&e.after, e.Next)
		plan.files = append(plan.files, pending)
		plan.beside = append(plan.beside, func(ctx context.Context) { _ = w.tryFile(ctx, pending) })
	default:
		plan.first = append(plan.first, func(ctx context.Context) error { return w.putMetadata(ctx, file, e.Next) })
	}
	if e.largePayload != nil {
		plan.first = append(plan.first, func(ctx context.Context) error {
			return w.PutOwnFile(ctx, e.change.PayloadFile, e.largePayload)
		})
	}
	if e.opensPage() && e.Before.Staged == nil {
		plan.beside = append(plan.beside, func(ctx context.Context) { w.sealPage(ctx, e.Before) })
	}
}

func (e *Edit) opensPage() bool { return e.Before != nil && e.after.Version%record.PageSize == 0 }

// afterCommit forgets the document that the commit's outcome has left unused,
// and starts to write a history page that had to wait for the versions in it.
func (e *Edit) afterCommit(ctx context.Context, landed, mayHaveLanded bool) {
	w := e.tx.w
	switch {
	case e.Before != nil && e.Before.File == e.after.File:
	case !mayHaveLanded:
		w.documents.Remove(e.after.File)
	case landed && e.Before != nil:
		w.documents.Remove(e.Before.File)
	}
	if landed && e.follows != nil && e.opensPage() {
		w.log.Go(func() { w.sealPage(context.WithoutCancel(ctx), e.follows) })
	}
}
