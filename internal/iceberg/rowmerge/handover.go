package rowmerge

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/iceberg/tablerows"
)

const (
	// maxListedFiles keeps a list in the SQL within about half a megabyte. Past it, Spark writes the whole table again.
	maxListedFiles = 2000
	// maxStages limits the changes, and the steps of a rollback, that Spark must plan as one query.
	maxStages = 16

	sendKey  = "Send key with the columns that identify one row."
	oneByOne = "Revert those versions one by one, newest first."
)

// HandOver is a plan's work by rows, for Spark to do.
type HandOver struct {
	tablerows.Merge

	// replaced are the head's files, all of whose rows Spark reads and writes again.
	replaced []tablefiles.DataFile
}

// ExpiredSuffix returns what makes of the table's name one that has an expired snapshot, or "" if nothing does.
type ExpiredSuffix func(*metadata.Snapshot) (string, error)

func notForSpark(why, hint string) error {
	return problem.BadRequest.Errorf("%s", why).Hintf("%s", hint)
}

// NeedsRows reports whether the plan can't be carried out without reading rows.
func (p *Plan) NeedsRows() bool { return p.ByRows && !p.filesSettle() }

// HandOver describes the work, and reads no data file. It returns a BadRequest problem if Spark's result could
// differ from Run's.
func (p *Plan) HandOver(ctx context.Context, expired ExpiredSuffix) (*HandOver, error) {
	if err := cmp.Or(p.checkKey(), p.checkForSpark()); err != nil {
		return nil, err
	}
	l, onConflict := p.layout, p.request.OnConflict
	h := &HandOver{Merge: tablerows.Merge{
		Columns: l.columns, Dropped: l.dropped, Key: l.key, ByRowID: l.byRowID, Selected: l.selected, Where: l.where,
		Restore: onConflict == Restore, RefuseConflicts: onConflict != Restore && onConflict != KeepLater,
		RefuseCrossings: l.where != nil && p.versions == nil,
	}}
	for _, describe := range []func(context.Context, *HandOver) error{
		p.addStates, p.addSteps, p.addSuspects, p.addDeletedKeys, p.addFiles,
	} {
		if err := describe(ctx, h); err != nil {
			return nil, err
		}
	}
	return h, p.nameStates(ctx, h, expired)
}

func (p *Plan) checkForSpark() error {
	l := p.layout
	withoutIDs := func(s tablefiles.State) bool { return s.Snapshot != nil && s.Snapshot.FirstRowID == nil }
	switch {
	case p.request.Head.Snapshot == nil:
		return notForSpark("the branch has no snapshot", "")
	case len(p.changes) > maxStages:
		return notForSpark("other commits lie between its changes in too many places", oneByOne)
	case l.where != nil && len(l.dropped) > 0:
		return notForSpark("it has a condition, and a column was dropped and has come back", "")
	case l.byRowID && len(p.changes) > 1:
		return notForSpark("it would follow row ids through several changes", sendKey+" "+oneByOne)
	case l.byRowID && slices.ContainsFunc(statesOf(p.changes, p.request.Head), withoutIDs):
		return notForSpark("it would match rows by their row ids, which they did not have then", sendKey)
	}
	return nil
}

// addFiles chooses the files that Spark reads. It comes after addSuspects, whose files are among them.
func (p *Plan) addFiles(ctx context.Context, h *HandOver) error {
	files := slices.Concat(p.filesToRead())
	if p.layout.byRowID {
		// A row that has kept its id may have left the bounds.
		files = p.sources
	}
	read := pathsOf(files)
	for path := range h.PartitionOf {
		read[path] = true
	}
	elsewhere, err := p.filesWithOtherCopies(ctx, read)
	if err != nil {
		return err
	}
	h.AllFiles = len(read)+len(elsewhere) > maxListedFiles
	if !h.AllFiles {
		h.Files, h.Elsewhere = slices.Sorted(maps.Keys(read)), slices.Sorted(maps.Keys(elsewhere))
	}
	// Spark picks files by path, so it reads every entry of a file that was committed twice.
	for file, err := range tablefiles.DataFiles(ctx, p.store, p.request.Head) {
		if err != nil {
			return err
		}
		if !h.AllFiles && !read[file.Path()] {
			continue
		}
		h.replaced = append(h.replaced, file)
		if rows, exact := file.Rows(); exact {
			h.LeastRows += rows
		}
	}
	return nil
}

func pathsOf(files []*source) map[string]bool {
	paths := map[string]bool{}
	for _, f := range files {
		paths[f.Path()] = true
	}
	return paths
}

// filesWithOtherCopies returns the files, beside those that are read, that may have a row which seems to be gone.
func (p *Plan) filesWithOtherCopies(ctx context.Context, read map[string]bool) (map[string]bool, error) {
	if p.layout.keyed() || p.versions != nil {
		return nil, nil
	}
	region := regionOf(
		filter(p.sources, func(f *source) bool { return f.addedByChange() || p.layout.dropsFrom(f.span) }))
	unchanged, err := p.unchangedFiles(ctx)
	return pathsOf(filter(unchanged, func(f *source) bool { return !read[f.Path()] && region.reaches(f) })), err
}

// addSteps lists the versions that checkVersions would read.
func (p *Plan) addSteps(ctx context.Context, h *HandOver) error {
	if p.layout.where == nil || p.layout.keyed() {
		return nil
	}
	for _, version := range p.versions {
		if version.Appended || onlyAddsOrCompacts(version) {
			continue
		}
		plan, err := p.planStep(ctx, version)
		if err != nil {
			return err
		}
		if !plan.mayCross() {
			continue
		}
		if p.layout.byRowID || len(h.Steps) == maxStages {
			return notForSpark("an update may have moved rows into or out of the condition", sendKey)
		}
		var step tablerows.Step
		step.Before.State, step.After.State = version.Before, version.After
		if len(plan.sources) <= maxListedFiles {
			step.Files = slices.Sorted(maps.Keys(pathsOf(plan.sources)))
		}
		h.Steps = append(h.Steps, step)
	}
	return nil
}
