package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/backfloe/backfloe/internal/base/cache"
	"github.com/backfloe/backfloe/internal/base/parallel"
	"github.com/backfloe/backfloe/internal/commitlog"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/internal/warehouse/record"
)

// commitEditor rewrites the paths in commits, and restores the payloads and metadata files that they name.
type commitEditor struct {
	*job
	// log caches nothing, so that each entry read from it may be edited.
	log *commitlog.Log[*warehouse.State, record.Commit]
	// moved saves rewriting a metadata file again for a change that keeps it, such as a rename.
	moved  *cache.Cache[record.File, record.File]
	memory parallel.Pool
}

func newCommitEditor(j *job) *commitEditor {
	const cacheBytes = 8 << 20
	return &commitEditor{j, j.From.Log(j.From.Files()), cache.New[record.File, record.File](cacheBytes), newPool()}
}

// entry returns an entry with its commits edited, and its header and sum as they are in the backup.
func (e *commitEditor) entry(ctx context.Context, position int64) (*entry, error) {
	edited, err := e.log.Stored(ctx, position)
	if err != nil {
		return nil, err
	}
	var changes []*record.Change
	for _, commit := range edited.Commits {
		changes = append(changes, commit.Changes...)
		if err := e.editRest(commit); err != nil {
			return nil, fmt.Errorf("rewriting log entry %d: %w", position, err)
		}
	}
	return edited, parallel.Each(ctx, len(changes), width, func(ctx context.Context, i int) error {
		change := changes[i]
		return e.memory.With(ctx, change.File.Bytes+change.PayloadFile.Bytes, func() error {
			return e.editChange(ctx, change)
		})
	})
}

// editRest rewrites all of a commit but its changes.
func (e *commitEditor) editRest(commit *record.Commit) (err error) {
	for key, value := range commit.Notes {
		// A guard's condition is about the values in rows, which stay as they are.
		if !strings.HasPrefix(key, record.GuardRulesNote("")) {
			if commit.Notes[key], err = e.paths.JSON(value); err != nil {
				return err
			}
		}
	}
	for i, event := range commit.Events {
		if commit.Events[i].Data, err = e.paths.JSON(event.Data); err != nil {
			return err
		}
	}
	if commit.Receipt == nil {
		return nil
	}
	receipt, err := json.Marshal(commit.Receipt)
	if err == nil {
		receipt, err = e.paths.JSON(receipt)
	}
	if err != nil {
		return err
	}
	commit.Receipt = new(record.Receipt)
	return json.Unmarshal(receipt, commit.Receipt)
}

func (e *commitEditor) editChange(ctx context.Context, change *record.Change) (err error) {
	if change.File.Location != "" {
		if change.File, err = e.restoreDocument(ctx, &change.Record); err != nil {
			return err
		}
	}
	change.Location = e.paths.Location(change.Location)
	for i, folder := range change.OtherFolders {
		change.OtherFolders[i] = e.paths.Location(folder)
	}
	slices.Sort(change.OtherFolders)
	for _, values := range []map[string]string{change.Properties, change.Summary.Parameters} {
		for key, value := range values {
			values[key] = e.paths.Value(key, value)
		}
	}
	for i, result := range change.Summary.Guards.Results {
		change.Summary.Guards.Results[i].Detail = e.paths.Text(result.Detail)
	}
	return e.restorePayload(ctx, change)
}

// restoreDocument returns a version's metadata file in its new place. One that is not restored keeps its old checksum.
func (e *commitEditor) restoreDocument(ctx context.Context, version *record.Record) (record.File, error) {
	if moved, known := e.moved.Get(version.File); known {
		return moved, nil
	}
	moved := version.File
	moved.Location = e.paths.Location(moved.Location)
	document, err := e.readDocument(ctx, version)
	if document.IsZero() {
		return moved, err
	}
	data, err := e.paths.Metadata(document.JSON(), e.files.growth)
	if err != nil {
		return moved, fmt.Errorf("rewriting %s: %w", version.File.Location, err)
	}
	if document.Table != nil {
		// Engines do without a file of statistics, so one that is lost is no loss of a state.
		for _, location := range document.Table.StatisticsFiles() {
			if _, err := e.files.copy(ctx, location, 0); err != nil {
				return moved, err
			}
		}
	}
	moved = record.FileOf(moved.Location, data)
	if err := e.target.write(ctx, moved.Location, warehouse.AsStoredAt(moved.Location, data)); err != nil {
		return moved, err
	}
	e.moved.Add(version.File, moved, int64(4*len(moved.Location)))
	return moved, nil
}

// readDocument returns the zero Document for a file that the backup lacks, or that was meant to be deleted.
func (e *commitEditor) readDocument(ctx context.Context, version *record.Record) (d record.Document, _ error) {
	o := e.catalog.Object(version.ID)
	vacuumed, err := e.catalog.VacuumStatus(version.ID)
	switch {
	case err != nil, !hasFiles(o):
	case o.File == version.File:
		d, err = e.source.ReadDocument(ctx, o)
	case version.Version >= vacuumed.MetadataFrom && !e.files.givenUp(version.File.Location):
		d, err = e.source.StoredDocument(ctx, version)
	}
	if lacksDocument(err) {
		return record.Document{}, nil
	}
	return d, err
}

func (e *commitEditor) restorePayload(ctx context.Context, change *record.Change) error {
	data, err := e.payloadOf(ctx, change)
	if len(data) == 0 {
		return err
	}
	if data, err = e.rewritePayload(data); err != nil {
		return fmt.Errorf("rewriting version %d of %s: %w", change.Version, change.Name(), err)
	}
	if change.PayloadFile.Location == "" {
		change.Payload = data
		return nil
	}
	change.PayloadFile = record.FileOf(change.PayloadFile.Location, data)
	return e.target.write(ctx, e.target.own(change.PayloadFile.Location), data)
}

// rewritePayload also rewrites the whole document that a payload may hold as a string.
func (e *commitEditor) rewritePayload(data []byte) ([]byte, error) {
	data, err := e.paths.Metadata(data, e.files.growth)
	document := gjson.GetBytes(data, "document")
	if err != nil || document.Str == "" {
		return data, err
	}
	moved, err := e.paths.Metadata([]byte(document.Str), e.files.growth)
	if err != nil {
		return nil, err
	}
	quoted, err := json.Marshal(string(moved))
	return slices.Concat(data[:document.Index], quoted, data[document.Index+len(document.Raw):]), err
}
