// Package restore makes a working warehouse from a backup, at the original location or another.
//
// Its steps, in order:
//
//  1. A marker takes the new log's first slot, so that no server opens the warehouse.
//  2. The files of the present states are restored, and then those of the past.
//  3. The metadata files and the log are rewritten, since they hold the sizes and checksums of what they name.
//  4. One commit brings access and erasures up to the newest cut.
//  5. The real first entry replaces the marker.
//
// It writes only below the new root, and never to the backup. Every step can be done again.
package restore

import (
	"context"
	"errors"
	"time"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/backups"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/iceberg/relocate"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// Request says what to restore, and where.
type Request struct {
	From *backup.Backup
	To   warehouse.Config
	// SameStore says that To's store knows the backup's bucket by its name, so that it can be asked to copy.
	SameStore bool

	// Cut is a cut's number, and Time selects the newest cut up to then. With neither, it is the newest.
	Cut  int64
	Time time.Time
	// AllowIncomplete goes on though the present state of a table can't be restored whole.
	AllowIncomplete bool
	DryRun          bool
}

// Result is what a restore did, or would do.
type Result struct {
	Status action.Status `json:"status"`
	From   string        `json:"from"`
	To     string        `json:"to"`
	// OriginalLocation is where the warehouse was.
	OriginalLocation string    `json:"original_location"`
	Cut              int64     `json:"cut"`
	CutTime          time.Time `json:"cut_time"`
	NewestCut        int64     `json:"newest_cut"`
	Format           int       `json:"format"`
	Resumed          bool      `json:"resumed"`

	Tables  int `json:"tables"`
	Views   int `json:"views"`
	Dropped int `json:"dropped"`

	// FilesCopied and BytesCopied leave out what an earlier try had copied.
	FilesCopied    int64 `json:"files_copied"`
	BytesCopied    int64 `json:"bytes_copied"`
	FilesRewritten int64 `json:"files_rewritten"`

	Incomplete []Incomplete `json:"incomplete"`
	Warnings   []string     `json:"warnings"`
}

// job is one try of a restore.
type job struct {
	Request
	result *Result
	cut    *backup.Cut
	// source is the warehouse as of the cut, and catalog its state. newest is as of the newest cut.
	source, newest *warehouse.Warehouse
	catalog        *warehouse.State

	paths  *relocate.Paths
	target *target
	files  *files
	losses losses
}

// Run restores a cut, or goes on with the restore that an earlier call left unfinished.
func Run(ctx context.Context, request Request) (*Result, error) {
	j := &job{Request: request, paths: relocate.NewPaths(request.From.Home, request.To.Root)}
	if err := j.plan(ctx); err != nil {
		return nil, err
	}
	if j.result.Status == action.Unchanged || j.DryRun {
		return j.result, nil
	}
	if err := j.apply(ctx); err != nil {
		return nil, j.stopped(err)
	}
	j.result.Status = action.Applied
	return j.result, nil
}

func (j *job) plan(ctx context.Context) error {
	if objstore.Overlap([]string{j.From.Root}, []string{j.To.Root}) {
		return problem.BadRequest.Errorf("%s and the backup at %s lie one inside the other", j.To.Root, j.From.Root).
			Hintf("Restore to a location of its own.")
	}
	if warehouse.InOwnFolder(j.To.Root) || warehouse.InScratchFolder(j.To.Root) {
		return problem.BadRequest.Errorf("%s is in a folder that belongs to a catalog", j.To.Root).
			Hintf("Restore to a location of its own.")
	}
	j.target = newTarget(j.Request)
	begun, finished, err := j.target.inspect(ctx)
	if err != nil {
		return err
	}
	newest, err := j.chooseCut(ctx, begun)
	if err != nil {
		return err
	}
	if j.source, err = j.openCut(ctx, j.cut); err != nil {
		return err
	}
	j.catalog, j.newest = j.source.Cached(), j.source
	if newest.Number != j.cut.Number {
		if j.newest, err = j.openCut(ctx, newest); err != nil {
			return err
		}
	}
	j.result = &Result{
		Status: action.Planned, From: j.From.Root, To: j.To.Root, OriginalLocation: j.From.Home,
		Cut: j.cut.Number, CutTime: time.UnixMilli(j.cut.TimeMs).UTC(), NewestCut: newest.Number,
		Format: j.catalog.Format(), Resumed: begun != nil && !finished,
		Incomplete: []Incomplete{}, Warnings: []string{},
	}
	if finished {
		j.result.Status = action.Unchanged
	}
	j.countObjects()
	j.target.marker = marker{commitlog.UnfinishedFormat, j.origin(), j.newest.Cached().LastErasure()}
	if j.result.Resumed {
		return j.target.checkClaim(ctx)
	}
	return nil
}

func (j *job) countObjects() {
	for o := range j.catalog.Objects() {
		switch {
		case !hasFiles(o):
		case !o.Live():
			j.result.Dropped++
		case o.Kind == record.KindView:
			j.result.Views++
		default:
			j.result.Tables++
		}
	}
}

// hasFiles is false of a namespace, of what vacuum has ended, and of what was given to another catalog. o may be nil.
func hasFiles(o *record.Object) bool {
	return o != nil && o.Kind != record.KindNamespace && o.OwnsFiles()
}

func (j *job) apply(ctx context.Context) error {
	givenUp, err := backups.GivenUp(ctx, j.From, j.cut, j.newest)
	if err != nil {
		return err
	}
	if err := j.target.claim(ctx); err != nil {
		return err
	}
	j.files = newFiles(j.From.Files(), j.target, j.paths, givenUp)
	if err := j.restorePresent(ctx); err != nil {
		return err
	}
	if err := j.losses.refusal(); err != nil && !j.AllowIncomplete {
		return err
	}
	if err := j.restorePast(ctx); err != nil {
		return err
	}
	log, err := j.restoreLog(ctx)
	if err != nil {
		return err
	}
	if err := j.finish(ctx, log); err != nil {
		return err
	}
	j.result.FilesCopied = j.target.copied.Load()
	j.result.BytesCopied = j.target.copiedBytes.Load()
	j.result.FilesRewritten = j.target.rewritten.Load()
	j.result.Incomplete = j.losses.list()
	return nil
}

// stopped explains a failure after which the new location may hold part of the warehouse.
func (j *job) stopped(err error) error {
	err = j.files.cause(err)
	if problem.IsLasting(err) {
		return err
	}
	next := "Run the same command again to go on."
	if errors.Is(err, objstore.ErrArchived) {
		next = "Thaw the backup's archived objects, then run the same command again to go on."
	}
	return problem.ServiceUnavailable.Errorf("the restore to %s stopped: %w", j.To.Root, err).
		Hintf("%s Until it has finished, no server opens that location.", next)
}
