package vacuum

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/base/progress"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/filelist"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// folderOwners has, by folder, the object that is charged for the files there that nothing claims.
type folderOwners map[string]*record.Object

// ownersOf prefers a live object, and then the one that was dropped last.
func ownersOf(catalog *warehouse.State) (folderOwners, error) {
	owners := folderOwners{}
	for o := range catalog.Objects() {
		note, err := catalog.VacuumStatus(o.ID)
		if err != nil {
			return nil, err
		}
		if note.Emptied {
			continue
		}
		for _, folder := range o.Folders() {
			if other := owners[folder]; other == nil || !other.Live() && (o.Live() || o.MovedMs > other.MovedMs) {
				owners[folder] = o
			}
		}
	}
	return owners, nil
}

// of returns the owner of the deepest folder above a location, or nil.
func (f folderOwners) of(location string) *record.Object {
	location = objstore.CanonicalOrAsIs(location)
	for end := strings.LastIndexByte(location, '/'); end > 0; end = strings.LastIndexByte(location[:end], '/') {
		if owner := f[location[:end]]; owner != nil {
			return owner
		}
	}
	return nil
}

// survey is one measuring of the warehouse.
type survey struct {
	w       *warehouse.Warehouse
	catalog *warehouse.State
	owners  folderOwners
	nowMs   int64
	// inScope has the ids of the objects that are asked about, and retain is the window to apply to them, or nil.
	inScope map[string]bool
	retain  *time.Duration
}

// share is what one object holds.
type share struct {
	bytes Bytes
	// heldInSource is set for a live clone.
	heldInSource int64
	// damage says why it is not counted in full.
	damage error
}

// measurement is the survey of one group.
type measurement struct {
	*survey
	members map[string]bool
	shares  map[string]*share
	// claims holds in the end only the files that lie in no table's folder.
	claims map[filelist.Digest]claim
	// lenders has the ids of the objects outside the group in whose folders it has files.
	lenders map[string]bool
}

// measure returns each object's share by id, and the files that it counted outside all tables' folders.
func (s *survey) measure(ctx context.Context) (map[string]*share, filelist.Set, error) {
	groups := inLogOrder(slices.DeleteFunc(groupsOf(s.catalog, nil), s.outOfScope))
	measured, err := s.measureGroups(ctx, groups)
	if err != nil {
		return nil, nil, err
	}
	// Only its manifests show that a table has another's files. Such tables are measured again, as one group.
	borrows := map[string][]string{}
	for i, m := range measured {
		for lender := range m.lenders {
			borrows[groups[i][0].ID] = append(borrows[groups[i][0].ID], lender)
		}
	}
	joined := slices.DeleteFunc(groupsOf(s.catalog, borrows), func(g group) bool {
		return !slices.ContainsFunc(g, func(o *record.Object) bool { return borrows[o.ID] != nil })
	})
	again, err := s.measureGroups(ctx, joined)
	if err != nil {
		return nil, nil, err
	}
	shares, outside := map[string]*share{}, filelist.Set{}
	for _, m := range slices.Concat(again, measured) {
		for id, own := range m.shares {
			shares[id] = cmp.Or(shares[id], own)
		}
		for digest, file := range m.claims {
			if own := m.shares[file.holder.ID]; own == shares[file.holder.ID] && !outside.HasDigest(digest) {
				outside[digest] = struct{}{}
				own.bytes.count(file.why, file.size)
			}
		}
	}
	return shares, outside, nil
}

func (s *survey) outOfScope(g group) bool {
	return !slices.ContainsFunc(g, func(o *record.Object) bool { return s.inScope[o.ID] })
}

func (s *survey) measureGroups(ctx context.Context, groups []group) ([]*measurement, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	const groupsAtOnce = 4
	measured := make([]*measurement, len(groups))
	advance := progress.Start(ctx, "measuring tables", int64(len(groups)))
	err := parallel.Each(ctx, len(groups), groupsAtOnce, func(ctx context.Context, i int) (err error) {
		defer advance(1)
		measured[i], err = s.measureGroup(ctx, groups[i])
		return err
	})
	return measured, err
}

func (s *survey) measureGroup(ctx context.Context, g group) (*measurement, error) {
	m := &measurement{
		survey: s, members: map[string]bool{}, shares: map[string]*share{}, claims: map[filelist.Digest]claim{},
		lenders: map[string]bool{},
	}
	for _, o := range g {
		m.members[o.ID] = true
		m.shares[o.ID] = &share{}
	}
	for _, step := range []func(context.Context, *record.Object) error{m.claimAll, m.measureClone, m.list} {
		for _, o := range g {
			if err := step(ctx, o); warehouse.IsLoss(err) {
				m.shares[o.ID].damage = err
			} else if err != nil {
				return nil, err
			}
		}
	}
	// A new map lets go of the memory.
	outside := map[filelist.Digest]claim{}
	for digest, file := range m.claims {
		if file.outside && file.size > 0 {
			outside[digest] = file
		}
	}
	m.claims = outside
	return m, nil
}

func (m *measurement) claimAll(ctx context.Context, o *record.Object) error {
	if m.retain != nil && m.inScope[o.ID] {
		return m.claimFiles(ctx, o, *m.retain)
	}
	return m.claimFiles(ctx, o, m.catalog.Policy(o).Window)
}

func (m *measurement) measureClone(ctx context.Context, o *record.Object) (err error) {
	if len(o.Sources) > 0 && o.Live() && m.inScope[o.ID] {
		m.shares[o.ID].heldInSource, err = m.heldInSource(ctx, o)
	}
	return err
}

// list counts the files in those of an object's folders that lie in no other, at their sizes in the store.
func (m *measurement) list(ctx context.Context, o *record.Object) error {
	for _, folder := range o.Folders() {
		if m.owners[folder] != o || m.owners.of(folder) != nil {
			continue
		}
		for file, err := range m.w.Files().List(ctx, folder, "") {
			if err != nil {
				return fmt.Errorf("listing %s: %w", folder, err)
			}
			digest := filelist.DigestOf(file.Location)
			found, claimed := m.claims[digest]
			delete(m.claims, digest)
			if !claimed {
				found = claim{holder: cmp.Or(m.owners.of(file.Location), o), why: isOrphan}
				if isMetadataFile(file.Location) {
					found.why = isMetadata
				}
			}
			m.shares[found.holder.ID].bytes.count(found.why, file.Size)
		}
	}
	return nil
}

// measureRest counts what lies below the warehouse's root and in no table's folder, but for the files in counted.
func (s *survey) measureRest(ctx context.Context, counted filelist.Set, usage *Usage) error {
	own := s.w.Own()
	for file, err := range s.w.ListRoot(ctx) {
		switch {
		case err != nil:
			return fmt.Errorf("listing the warehouse: %w", err)
		case objstore.Within(own, file.Location), warehouse.InScratchFolder(file.Location):
			usage.Catalog += file.Size
			usage.Total += file.Size
		case s.owners.of(file.Location) == nil && !counted.Has(file.Location):
			usage.count(isOrphan, file.Size)
		}
	}
	return nil
}
