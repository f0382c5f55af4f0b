package doctor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/backfloe/backfloe/internal/base/shell"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// vacuumGap is the longest time without a sign of vacuum after which it still counts as running: a week, and some
// slack.
const vacuumGap = 8 * day

const day = 24 * time.Hour

// examination is one request's view of the warehouse.
type examination struct {
	*Service

	catalog *warehouse.State

	mu sync.Mutex
	// buckets are read once each, by their location.
	buckets map[string]*bucket
}

func (s *Service) newExamination(catalog *warehouse.State) *examination {
	return &examination{Service: s, catalog: catalog, buckets: map[string]*bucket{}}
}

// subject is what the checks know of a table, a namespace or the warehouse.
type subject struct {
	*examination

	object       *record.Object
	policy       warehouse.EffectivePolicy
	maxSnapshots int
	vacuumRuns   bool
	// places are the folders of its files, its location first. log is the catalog's own folder.
	places []place
	log    place

	// table is nil for a namespace, and for a table whose metadata can't be read.
	table *metadata.Table
	// missing counts the files of the table's present state that are not whole. unreadable is why that is not known.
	missing    missingFiles
	unreadable error
}

// subject gathers what needs no metadata file. Vacuum's work on any of the covered objects shows that it runs.
func (e *examination) subject(ctx context.Context, o *record.Object, covered []*record.Object) *subject {
	s := &subject{
		examination: e, object: o, policy: e.catalog.Policy(o), vacuumRuns: e.vacuumRuns(covered),
		maxSnapshots: e.catalog.SnapshotLimit(&o.Record, o.Properties).Max,
		log:          place{e.w.Own(), e.bucketOf(ctx, e.w.Root())},
	}
	folders := o.Folders()
	switch {
	case o.ID == record.RootID:
		folders = []string{e.w.Root()}
	case len(folders) == 0:
		folders = []string{e.w.NamespaceFolder(&o.Record)}
	}
	for _, folder := range folders {
		s.places = append(s.places, place{folder, e.bucketOf(ctx, folder)})
	}
	return s
}

// vacuumRuns looks for signs in the log. A run that someone called and that found nothing to do leaves none.
func (e *examination) vacuumRuns(objects []*record.Object) bool {
	sinceMs := e.w.Now().Add(-vacuumGap).UnixMilli()
	var schedule record.VacuumSchedule
	if e.catalog.Note(record.VacuumScheduleNote, &schedule) == nil && schedule.StartedMs > sinceMs {
		return true
	}
	return e.VacuumScheduled || slices.ContainsFunc(objects, func(o *record.Object) bool {
		status, err := e.catalog.VacuumStatus(o.ID)
		return err == nil && status.GivenUpMs > 0 &&
			status.GivenUpMs+e.catalog.Policy(o).Window.Milliseconds() > sinceMs
	})
}

// command is a call of an action on the subject.
func (s *subject) command(action string, flags ...string) string {
	return commandOn(&s.object.Record, action, flags...)
}

// commandOn is a call of an action on a table, a namespace or the warehouse.
func commandOn(level *record.Record, action string, flags ...string) string {
	words := []string{"catalog", action}
	if level.ID != record.RootID {
		words = append(words, "--"+string(level.Kind), level.Name().String())
	}
	return shell.Join(append(words, flags...)...)
}

// protectCommand protects a table's whole namespace, unless the table itself says otherwise.
func (s *subject) protectCommand() string {
	level := s.object
	if level.Kind == record.KindTable && level.Retention.Protect == nil {
		level = s.catalog.Parent(level)
	}
	if level == nil {
		level = s.object
	}
	return commandOn(&level.Record, record.OpRetention, "--protect")
}
