package rowmerge

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/backfloe/backfloe/internal/base/budget"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/iceberg/manifest"
	"github.com/backfloe/backfloe/internal/iceberg/parquetfile"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
)

// Plan is a revert or a partial rollback under way. It is not safe for concurrent use. After any error but
// one from Write, it can only be closed.
type Plan struct {
	// ByRows says that files alone don't settle it. Cost then counts what Run expects to read.
	ByRows bool
	Cost   tablefiles.Stats

	store       objstore.Store
	request     Request
	changes     []Change
	head        int
	layout      *layout
	partitioner *partitioner
	// versions is set for a rollback. It has the steps whose updates may have crossed the condition.
	versions []Change

	// uncompared says that whole files stand in for rows that can't be read or written here.
	uncompared bool

	sources []*source
	// open has the sources that the head has, by path.
	open            map[string][]*source
	rebased         bool
	commits         map[int64]*commit
	later           later
	equalityDeletes []tablefiles.EqualityDelete

	rows      spill[int32]
	buckets   int
	chunkRows int64
	outcome   *outcome
	// overwritten counts, by partition, the changes that came before its latest overwrite.
	overwritten map[string]int

	// staged is set if Spark has done the work.
	staged *staged

	result      *Result
	replacement tablefiles.Replacement
	// added has the outcome's files once they are all written, under the operation id addedAs.
	added   []iceberg.DataFile
	addedAs string
}

// Revert plans to take changes, oldest first, out of the head. It reads only manifests.
func Revert(ctx context.Context, store objstore.Store, request Request, changes ...Change) (*Plan, error) {
	return newPlan(ctx, store, request, joinAdjacent(changes), nil)
}

// Rollback plans to put the request's rows or columns back as they were in target. It reads only manifests.
// versions are the steps from target to the head. With none, each snapshot is one.
func Rollback(
	ctx context.Context, store objstore.Store, request Request, target tablefiles.State, versions []Change,
) (*Plan, error) {
	whole := Change{Before: target, After: request.Head}
	if len(versions) == 0 {
		versions = snapshotsOf(whole)
	}
	return newPlan(ctx, store, request, []Change{whole}, versions)
}

func newPlan(ctx context.Context, store objstore.Store, request Request, changes, versions []Change) (*Plan, error) {
	if !slices.Contains([]OnConflict{"", Refuse, KeepLater, Restore}, request.OnConflict) {
		return nil, problem.BadRequest.Errorf("on_conflict cannot be %.40q.", request.OnConflict).
			Hintf("Use %s, %s or %s.", Refuse, KeepLater, Restore)
	}
	if len(changes) == 0 {
		return nil, errors.New("there is no change to take out")
	}
	for _, state := range statesOf(changes, request.Head) {
		if err := state.CheckWritable(); err != nil {
			return nil, err
		}
	}
	l, err := newLayout(request, changes)
	if err != nil {
		return nil, err
	}
	spec, err := manifest.ParseSpec(request.Head.Table.DefaultSpec())
	if err != nil {
		return nil, err
	}
	p := &Plan{
		store: store, request: request, changes: changes, versions: versions,
		head: stateBefore(len(changes)), layout: l, partitioner: newPartitioner(spec, l.columns),
		open: map[string][]*source{}, commits: map[int64]*commit{}, overwritten: map[string]int{},
	}
	p.partitioner.document = request.Head.Table.DefaultSpec()
	if err := p.findLater(); err != nil {
		return nil, err
	}
	if err := p.findSources(ctx); err != nil {
		return nil, err
	}
	return p, p.chooseMethod(ctx)
}

// Need estimates the memory and the temporary disk that the plan takes until it is closed.
func (p *Plan) Need() budget.Need {
	// A row is kept once to be grouped and once as an edit, each time with its place.
	const placeBytes, smallestJob = 40, 1 << 20
	spilled := 2 * (p.Cost.Bytes*assumedCompression + p.Cost.Rows*placeBytes)
	var scan int64
	for _, f := range p.sources {
		scan = max(scan, f.Memory())
	}
	perWorker := min(spilled+p.Cost.Rows*recordBytes+smallestJob, splitBytes+4*spillBufferBytes) + scan
	return budget.Need{Memory: int64(workers()) * perWorker, Disk: spilled}
}

// Close removes the plan's temporary files.
func (p *Plan) Close() {
	p.discardOutcome()
	p.rows.close()
}

func (p *Plan) discardOutcome() {
	p.outcome.close()
	p.outcome = nil
	p.addedAs = ""
}

// Readable returns a BadRequest problem if work by rows can't be done here, because of the files' format or a
// column's type.
func (p *Plan) Readable() error {
	first, others := p.filesToRead()
	for _, f := range slices.Concat(first, others) {
		if err := f.Readable(); err != nil {
			return err
		}
	}
	_, err := p.format()
	return err
}

func (p *Plan) format() (*parquetfile.Format, error) {
	table, columns := p.request.Head.Table, p.layout.columns
	if table.FormatVersion() >= 3 {
		columns = slices.Concat(columns, tablefiles.LineageColumns)
	}
	format, err := parquetfile.NewFormat(columns, table.Properties())
	if err := errors.Join(err, p.partitioner.check()); err != nil {
		return nil, problem.BadRequest.Errorf("The table's rows cannot be written here: %w.", err).
			Hintf("Do this work in Spark.")
	}
	return format, nil
}
