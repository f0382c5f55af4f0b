package backups_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/erase"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/local"
	"github.com/backfloe/backfloe/internal/testlake"
	"github.com/backfloe/backfloe/internal/testlake/storetest"
	"github.com/backfloe/backfloe/internal/testlake/tabletest"
)

func TestAnErasureReachesTheBackup(t *testing.T) {
	folder, err := objstore.Root(t.TempDir())
	require.NoError(t, err)
	for name, s := range map[string]*site{
		"at once": newSite(t), "at its next run": newSite(t), "in a folder": siteOf(testlake.New(t), local.New(), folder),
	} {
		s.Create(orders, tabletest.Definition{})
		holders := s.filesOf(orders, s.Add(orders, 1, 2))
		s.Add(orders, 3)
		s.backUp()

		eraser := erase.New(s.W)
		if name == "at once" {
			eraser.Backups = func(ctx context.Context) ([]erase.Backup, error) {
				known, err := s.backups.Known(ctx)
				require.Len(t, known, 1)
				return known, err
			}
		}
		_, err := eraser.Erase(s.Ctx, erase.Request{Scope: action.Scope{Table: orders}, Where: "id = 1", Now: true})
		require.NoError(t, err, name)
		if name != "at once" {
			require.True(t, s.hasCopy(holders[2]))
			s.backUp()
		}

		for _, file := range holders {
			assert.False(t, s.hasCopy(file), "%s: %s", name, file)
			for version, err := range s.backup().Copies().ListVersions(s.Ctx, file) {
				assert.ErrorIs(t, err, objstore.ErrNoVersions, "%s: %v is left", name, version)
			}
		}
		s.requireWhole(orders)
		assert.Equal(t, []string{"2", "3"}, s.cut(0).Column(orders, "id"))
		gone, err := s.cut(0).W.Erased(s.Ctx, s.Meta(orders).UUID())
		require.NoError(t, err)
		assert.True(t, gone.GivenUp(holders[2]), "the cut has the record")
		assert.Empty(t, s.verify(1).Problems, "what an erasure took is no damage")
	}
}

func TestAnErasureThatLandsDuringARunTakesNothingFromItsCut(t *testing.T) {
	s := newSite(t)
	s.replaceAndExpire()
	s.Clock.Pass(day)
	s.Add(orders, 3)
	s.backUp()
	s.Clock.Pass(31 * day)
	s.Add(orders, 4)
	var once sync.Once
	s.toOffsite.SetPlan(func(call storetest.Call) storetest.Fault {
		if call.Op == "Create" && strings.Contains(call.Location, "/cuts/") {
			once.Do(func() {
				_, err := erase.New(s.W).
					Erase(s.Ctx, erase.Request{Scope: action.Scope{Table: orders}, Where: "id = 2", Now: true})
				require.NoError(t, err)
			})
		}
		return storetest.None
	})
	require.Positive(t, s.backUp().CutsDeleted)
	require.Empty(t, s.verify(0).Problems)

	s.backUp()
	s.requireWhole(orders)
}

func TestAnErasedFileLeavesTheBackupThoughAnEarlierCutsOwnManifestNamesIt(t *testing.T) {
	s := newSite(t)
	first := s.withOrders()
	files := s.filesOf(orders, first)
	s.backUp()
	s.Add(orders, 2)
	s.Commit(orders, metadata.RemoveSnapshots(first.ID))
	s.lose(first.ManifestList)
	s.backUp()

	_, err := erase.New(s.W).Erase(s.Ctx, erase.Request{Scope: action.Scope{Table: orders}, Where: "id = 1", Now: true})
	require.NoError(t, err)
	s.backUp()
	assert.False(t, s.hasCopy(files[2]))
	s.requireWhole(orders)
}
