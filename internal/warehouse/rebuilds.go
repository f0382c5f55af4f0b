package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// A rebuild is a client's rename of a table into a name that the same user vacated, by a rename or a drop,
// within rebuildGap.
const rebuildGap = 10 * time.Minute

// Replacement is the table whose name an edit takes over.
type Replacement struct {
	Table *record.Object
	// Version is that table's last under the name.
	Version int64
	// Dropped says that it lost the name by a drop.
	Dropped bool
	// Recovery says that the edit gives the name back to a table that had it before.
	Recovery bool
}

// noteRename records what a client's rename of a table means for rebuilds: the name that it leaves,
// and the table that it replaces, if any.
func (e *Edit) noteRename(ctx context.Context) error {
	tx := e.tx
	replaced, err := tx.vacatedBy(ctx, e.after.Name())
	if err != nil {
		return err
	}
	if err := tx.forgetVacancies(e.after.Name()); err != nil {
		return err
	}
	if err := tx.noteVacancy(ctx, e.Before); err != nil {
		return err
	}
	// Whoever renames a backup has a use for it.
	tx.unmarkBackup(e.after.ID)
	if replaced == nil || replaced.Table.ID == e.after.ID {
		return nil
	}
	return e.Replace(ctx, *replaced)
}

// noteVacancy passes over a backup. Each dbt run gives its backup the same name, which is no rebuild of that name.
func (tx *Tx) noteVacancy(ctx context.Context, o *record.Object) error {
	if tx.base.BackupOf(o) != nil {
		return nil
	}
	vacancy := record.Vacancy{ID: o.ID, Version: o.Version, User: caller.From(ctx).User, AtMs: tx.nowMs}
	return tx.SetNote(record.VacancyNotes+o.Name().String(), vacancy)
}

// forgetVacancies removes the vacancy of a name that is being taken, and all that are too old to matter.
func (tx *Tx) forgetVacancies(taken ident.Name) error {
	for name, value := range tx.base.NotesUnder(record.VacancyNotes) {
		var vacancy record.Vacancy
		if err := json.Unmarshal(value, &vacancy); err != nil {
			return err
		}
		if name == taken.String() || !tx.withinRebuildGap(vacancy.AtMs) {
			tx.removeNote(record.VacancyNotes + name)
		}
	}
	return nil
}

func (tx *Tx) withinRebuildGap(atMs int64) bool { return tx.nowMs-atMs <= rebuildGap.Milliseconds() }

// vacatedBy returns the last table to leave a name, if the caller made it leave within rebuildGap. Otherwise it is nil.
func (tx *Tx) vacatedBy(ctx context.Context, name ident.Name) (*Replacement, error) {
	var vacancy record.Vacancy
	if err := tx.Note(record.VacancyNotes+name.String(), &vacancy); err != nil {
		return nil, err
	}
	dropped := tx.base.Dropped(func(o *record.Object) bool {
		return o.Kind == record.KindTable && tx.withinRebuildGap(o.MovedMs) && o.Name().Equal(name)
	})
	byDrop := len(dropped) > 0 && dropped[0].MovedMs > vacancy.AtMs
	if byDrop {
		o := dropped[0]
		if o.Dropped == record.DropRelease || tx.base.BackupOf(o) != nil {
			return nil, nil
		}
		n, err := tx.w.VersionAsOf(ctx, o, o.MovedMs)
		if err != nil || n < 1 {
			return nil, err
		}
		drop, err := tx.w.Version(ctx, o, n)
		if err != nil {
			return nil, err
		}
		vacancy = record.Vacancy{ID: o.ID, Version: n - 1, User: drop.User, AtMs: o.MovedMs}
	}
	if vacancy.User != caller.From(ctx).User || !tx.withinRebuildGap(vacancy.AtMs) {
		return nil, nil
	}
	table := tx.Object(vacancy.ID)
	if table == nil {
		return nil, nil
	}
	return &Replacement{Table: table, Version: vacancy.Version, Dropped: byDrop}, nil
}

// Replace makes the edit's table the next in the past of the name that the edit gives it. The other table's
// retention passes to it where that is stricter, and its guards if they follow the name. Its grants never do.
func (e *Edit) Replace(ctx context.Context, r Replacement) error {
	tx, id := e.tx, e.after.ID
	var rebuilds []record.Rebuild
	if err := tx.Note(record.RebuildsNote(id), &rebuilds); err != nil {
		return err
	}
	rebuilds = append(rebuilds, record.Rebuild{
		Name: e.after.Name(), Version: e.after.Version, Replaced: r.Table.ID, ReplacedVersion: r.Version,
		Recovery: r.Recovery,
	})
	tx.unmarkBackup(id)
	e.replaces = &r
	e.Describe(func(summary *record.Summary) { summary.Set(record.Replaces, r.Table.ID) })
	return cmp.Or(
		tx.SetNote(record.RebuildsNote(id), rebuilds),
		tx.noteBackup(r, e.after.Name()),
		e.takeGuards(r),
		e.takeRetention(ctx, r.Table),
	)
}

// noteBackup marks the table that lost a name, unless it is in use under another: a recovery gives it that one back,
// or it has replaced a table itself, as in a swap by three renames.
func (tx *Tx) noteBackup(r Replacement, name ident.Name) error {
	if !r.Dropped {
		if replaced, err := tx.base.Replaced(r.Table); err != nil || replaced != nil || r.Recovery {
			return err
		}
	}
	return tx.SetNote(record.RebuildBackupNote(r.Table.ID), record.Backup{
		Name: name, Dropped: r.Dropped, RevivedMs: r.Table.RevivedMs, SnapshotID: r.Table.Head.SnapshotID,
	})
}

func (tx *Tx) unmarkBackup(id string) { tx.removeNote(record.RebuildBackupNote(id)) }

func (e *Edit) takeGuards(r Replacement) error {
	var passed, own record.GuardSet
	key := record.GuardRulesNote(e.after.ID)
	if err := cmp.Or(e.tx.Note(record.GuardRulesNote(r.Table.ID), &passed), e.tx.Note(key, &own)); err != nil {
		return err
	}
	if !passed.FollowName {
		if len(passed.Rules) > 0 {
			e.Describe(func(summary *record.Summary) { summary.Set("guards", "not passed on, without follow_name") })
		}
		return nil
	}
	// A table that comes back has the name's guards as they were when it left, and those may have been changed since.
	if r.Recovery && own.FollowName {
		own = record.GuardSet{}
	}
	return e.tx.SetNote(key, passed.With(own))
}

// takeRetention gives the table, as its own settings, whatever is stricter in another's policy.
func (e *Edit) takeRetention(ctx context.Context, from *record.Object) error {
	was, now := e.tx.Policy(from), e.Policy()
	stricter := map[string]string{}
	if was.Window > now.Window {
		stricter[record.RetainProperty] = when.FormatDuration(was.Window)
	}
	if was.Protect && !now.Protect {
		stricter[record.ProtectProperty] = "true"
	}
	if was.DeferDeletes && !now.DeferDeletes {
		stricter[record.DeferDeletesProperty] = "true"
	}
	if len(stricter) == 0 {
		return nil
	}
	e.keptRetention = true
	return e.amend(ctx, func(map[string]string) metadata.Update { return metadata.SetProperties(stricter) })
}

// giveNameBack follows a rebuild that guards rejected. Left as it is, the name would be missing, and dbt's next run
// would drop the backup. It returns the rejection, with a hint that says what became of the name.
func (w *Warehouse) giveNameBack(ctx context.Context, from, name ident.Name, rejection error) error {
	// The client may hang up, and its idempotency key belongs to the rename.
	ctx = WithKey(context.WithoutCancel(ctx), Key{})
	opts := UpdateOptions{
		Names: []ident.Name{name}, Slow: true, Reason: "a guard rejected the table that was to replace it",
	}
	var good *record.Object
	_, _, err := Update(ctx, w, opts, func(tx *Tx) (any, error) {
		good = nil
		replaced, err := tx.vacatedBy(ctx, name)
		if err != nil || replaced == nil || tx.Holder(record.KindTable, name) != nil {
			return nil, err
		}
		// A table that returns to its own name replaces none, and to move it would be to overrule the guard.
		if replaced.Table == tx.Holder(record.KindTable, from) {
			return nil, nil
		}
		good = replaced.Table
		if err := tx.checkWholeSinceDrop(ctx, good); err != nil {
			return nil, err
		}
		tx.Edit(good).Move(name)
		return nil, tx.forgetVacancies(name)
	})
	refusal := problem.From(rejection)
	switch {
	case good == nil && err == nil:
		return rejection
	case err == nil:
		return refusal.Hintf("The table that was %s has that name again. Correct the job, or if this change is "+
			"meant, alter the guard with `catalog guard`.", name)
	case good != nil && !good.Live():
		return refusal.Hintf("Nothing has the name %s now (%v). Undrop the id %s.", name, err, good.ID)
	}
	return refusal.Hintf("Nothing may have the name %s now (%v). Rename the backup to it.", name, err)
}

// checkWholeSinceDrop refuses a dropped table that takes the undrop action's checks to bring back.
// It passes a live one.
func (tx *Tx) checkWholeSinceDrop(ctx context.Context, o *record.Object) error {
	if o.Live() {
		return nil
	}
	var status record.VacuumStatus
	if err := tx.Note(record.VacuumNote(o.ID), &status); err != nil {
		return err
	}
	if !o.OwnsFiles() || status.InFailSafe(o) || len(o.Sources) > 0 {
		return errors.New("its files may no longer be kept")
	}
	// An engine's purge has deleted this file by the time that its DROP returns.
	_, err := tx.w.StoredDocument(ctx, &o.Record)
	return err
}
