package backups

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/backfloe/backfloe/internal/actions/verify"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/iceberg/tablefiles"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

const (
	mendHint    = "If the warehouse is still there, `catalog backup --full` copies it again. Otherwise try another cut."
	maxFindings = 1000
)

// Verification is the result of checking one cut of a backup.
type Verification struct {
	verify.Report
	Warehouse string `json:"warehouse"`
	// Cut is the one that was checked, among Cuts.
	Cut  int64      `json:"cut"`
	Cuts []CutBrief `json:"cuts"`
}

// CutBrief is a cut as people choose it.
type CutBrief struct {
	Number    int64  `json:"number"`
	Timestamp string `json:"timestamp"`
}

// Verify checks a cut, or with 0 the newest: the log from its first entry, each metadata file, and that every file of
// every state is there with its size. It writes nothing, and needs no warehouse.
func Verify(ctx context.Context, b *backup.Backup, number int64) (*Verification, error) {
	cuts, err := b.Cuts(ctx)
	if err != nil {
		return nil, err
	}
	if len(cuts) == 0 {
		return nil, problem.NotFound.Errorf("the backup at %s has no cut, since no run has finished", b.Root).
			Hintf("Run `catalog backup` again. It goes on where it stopped.")
	}
	newest := cuts[len(cuts)-1]
	cut := newest
	if number != 0 {
		if cut, err = b.Cut(ctx, number); err != nil {
			return nil, err
		}
	}
	report, err := verify.Run(ctx, b.Config(cut), verify.Options{})
	if err != nil {
		return nil, err
	}
	v := &verifier{Verification: &Verification{Report: *report, Warehouse: b.Home, Cut: cut.Number}}
	for _, c := range cuts {
		v.Cuts = append(v.Cuts, CutBrief{c.Number, timestamp(c.TimeMs)})
	}
	// A repair is for a warehouse.
	for i := range v.Problems {
		v.Problems[i].Hint = mendHint
	}
	if err := v.checkFiles(ctx, b, cut, newest); errors.Is(err, problem.WarehouseDamaged) {
		v.problem(verify.Finding{Kind: verify.KindLog, Message: err.Error()})
	} else if err != nil {
		return nil, problem.Unavailable(err)
	}
	v.OK = len(v.Problems) == 0
	return v.Verification, nil
}

type verifier struct {
	*Verification

	// newest is the warehouse at the newest cut, whose erasures apply to every cut.
	newest *warehouse.Warehouse
	mu     sync.Mutex
}

func (v *verifier) problem(finding verify.Finding) {
	v.mu.Lock()
	defer v.mu.Unlock()
	finding.Hint = mendHint
	if len(v.Problems) < maxFindings {
		v.Problems = append(v.Problems, finding)
	} else {
		v.Unlisted++
	}
}

func (v *verifier) note(o *record.Object, format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.Notes) < maxFindings {
		v.Notes = append(v.Notes,
			verify.Finding{Kind: verify.KindFiles, Table: o.Name().String(), Message: fmt.Sprintf(format, args...)})
	}
}

func (v *verifier) checkFiles(ctx context.Context, b *backup.Backup, cut, newest *backup.Cut) error {
	w, err := b.OpenCut(ctx, cut)
	if err != nil {
		return err
	}
	v.newest = w
	if newest.Position != cut.Position {
		if v.newest, err = b.OpenCut(ctx, newest); err != nil {
			return err
		}
	}
	whole := span{w: w, catalog: w.Cached(), after: &backup.Cut{}, until: time.UnixMilli(cut.TimeMs)}
	objects := changedSince(w.Cached(), whole.after)
	advance := progress.Start(ctx, "checking files", int64(len(objects)))
	return eachObject(ctx, objects, func(ctx context.Context, o *record.Object) error {
		defer advance(1)
		return v.checkObject(ctx, whole, o)
	})
}

func (v *verifier) checkObject(ctx context.Context, whole span, o *record.Object) error {
	d, err := whole.w.ReadDocument(ctx, o)
	switch {
	case isLoss(err):
		// That of a live table is among the problems already.
		v.note(o, "%s is not restorable: %v", o.Name(), err)
		return nil
	case err != nil || d.Table == nil:
		return err
	case tablefiles.Encrypted(d.Table):
		v.note(o, "the files of %s were not checked, because it is encrypted", o.Name())
		return nil
	}
	givenUp, err := givenUpBy(ctx, v.newest, o)
	if err != nil {
		return err
	}
	snapshots, err := whole.snapshots(ctx, o, d)
	if err != nil {
		return err
	}
	var notRestorable []string
	walked := filelist.Set{}
	for _, s := range snapshots {
		missing, err := v.firstMissing(ctx, whole.w.Files(), d.Table, s, walked)
		switch {
		case err != nil:
			return err
		case missing == nil:
		// A list is copied last, so one that is absent marks a state that was lost before the backup came to it.
		case givenUp(s.ManifestList), missing.Location == s.ManifestList && missing.absent && !isPresent(o, d.Table, s),
			// An erasure can't record a list that only the backup still had.
			givenUp(missing.Location) && !isPresent(o, d.Table, s):
			notRestorable = append(notRestorable, strconv.FormatInt(s.ID, 10))
		default:
			v.problem(verify.Finding{
				Kind: verify.KindFiles, Table: o.Name().String(), Location: missing.Location,
				Message: fmt.Sprintf("the copy of a file of snapshot %d of %s %s", s.ID, o.Name(), missing.Reason),
			})
		}
	}
	if len(notRestorable) > 0 {
		const named = 5
		v.note(o, "snapshots of %s that are not restorable, since their files were erased or went before they were "+
			"copied: %d, such as %v", o.Name(), len(notRestorable), notRestorable[:min(len(notRestorable), named)])
	}
	return nil
}

type missingCopy struct {
	tablefiles.MissingFile

	absent bool
}

func (m *missingCopy) Error() string { return m.Location + " " + m.Reason }

// firstMissing skips the manifests in walked, so that a missing file is told once.
func (v *verifier) firstMissing(
	ctx context.Context, copies objstore.Store, table *metadata.Table, s *metadata.Snapshot, walked filelist.Set,
) (*missingCopy, error) {
	files := tablefiles.Walk(ctx, copies, table, s, func(manifest string) bool { return !walked.Add(manifest) })
	err := inBatches(ctx, files, func(ctx context.Context, file tablefiles.File) error {
		atomic.AddInt64(&v.Checked.Files, 1)
		if file.Kind == tablefiles.KindManifestList || file.Kind == tablefiles.KindManifest {
			return nil
		}
		reason := "is gone"
		switch info, err := copies.Stat(ctx, file.Location); {
		case err != nil && !isLoss(err):
			return err
		case err == nil && info.Size == file.Size:
			return nil
		case err == nil:
			reason = fmt.Sprintf("has %d bytes instead of %d", info.Size, file.Size)
		}
		return &missingCopy{MissingFile: tablefiles.MissingFile{Location: file.Location, Reason: reason}}
	})
	if unread, ok := errors.AsType[*tablefiles.MissingError](err); ok {
		_, err := copies.Stat(ctx, unread.Files[0].Location)
		return &missingCopy{unread.Files[0], isLoss(err)}, nil
	}
	if missing, ok := errors.AsType[*missingCopy](err); ok {
		return missing, nil
	}
	return nil, err
}
