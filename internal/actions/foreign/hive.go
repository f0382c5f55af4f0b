package foreign

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/cenkalti/backoff/v5"

	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/ident"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/iceberg/metadata"
)

// Field numbers and enumerations from hive_metastore.thrift.
const (
	databaseDescription, databaseLocation, databaseParameters = 2, 3, 4

	tableName, tableStorage, tableParameters, tableCatalog = 1, 7, 9, 17
	storageColumns                                         = 1
	columnName, columnType, columnComment                  = 1, 2, 3
	lockID, lockState, shownLockAgent                      = 1, 2, 13

	exclusive, tableLevel = 3, 2
	acquired, waiting     = 1, 2
	insertOnlyTables      = 2

	noSuchObjectInGet, invalidOperationInAlter = 2, 1
	noSuchObjectInGetDatabase                  = 1
)

const longestLockWait = 3 * time.Minute

// hive is a Hive metastore, 2.3 or later.
type hive struct {
	files   Files
	servers []hiveServer
}

func (h *hive) get(ctx context.Context, conn *hiveConnection, name ident.Name) (thriftStruct, error) {
	database, table, err := splitName(name)
	if err != nil {
		return nil, err
	}
	reply, err := conn.call(ctx, "get_table_req",
		thriftStruct{1: nested(thriftStruct{1: text(database), 2: text(table)})})
	if thrown, ok := errors.AsType[*hiveError](err); ok && thrown.field == noSuchObjectInGet {
		return nil, problem.NoSuchTable.Errorf("the metastore has no table %s", name).Hintf("Check the name.")
	}
	if err != nil {
		return nil, hiveUnusable(err)
	}
	return reply.fields[1].fields, nil
}

func (h *hive) load(ctx context.Context, name ident.Name) (*table, error) {
	conn, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	found, err := h.get(ctx, conn, name)
	if err != nil {
		return nil, err
	}
	return h.files.read(ctx, name, found[tableParameters].textMap())
}

// usesLocks reads the table's setting as Iceberg's Java library does.
func usesLocks(t *table) bool {
	enabled, set := t.Properties()["engine.hive.lock-enabled"]
	return !set || strings.EqualFold(enabled, "true")
}

// commit takes the lock that Iceberg's writers take or, where they take none, makes the change conditional.
// It does not do both, since a metastore without direct SQL refuses any condition.
func (h *hive) commit(ctx context.Context, c change) error {
	name := c.base.name
	if c.base.Properties()["encryption.key-id"] != "" {
		return problem.BadRequest.Errorf("%s is encrypted, and the metastore keeps a hash of its metadata that only "+
			"Iceberg's Java library can make", name).Hintf("Roll it back with Spark.")
	}
	file, err := h.files.write(ctx, c)
	if err != nil {
		return err
	}
	conn, err := h.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var unlock func()
	defer func() {
		if unlock != nil {
			unlock()
		}
	}()
	if usesLocks(c.base) {
		if unlock, err = h.lock(ctx, conn, name); err != nil {
			return err
		}
	}
	current, err := h.get(ctx, conn, name)
	if err != nil {
		return err
	}
	parameters := current[tableParameters].textMap()
	if parameters[locationParameter] != c.base.file {
		return errMoved
	}
	current[tableParameters] = textMap(c.parameters(parameters, file))
	if storage := current[tableStorage].fields; storage != nil && c.changesSchema() {
		// Catalogs came with Hive 3, and so did the type with a zone.
		_, hive3 := current[tableCatalog]
		listed := storage[storageColumns]
		storage[storageColumns] = hiveColumns(c.next.CurrentSchema(), listed,
			zonedType(c.base.CurrentSchema(), listed, hive3))
	}
	if err := ctx.Err(); err != nil {
		return problem.Unavailable(err)
	}
	environment := map[string]string{"DO_NOT_UPDATE_STATS": "true"}
	if !usesLocks(c.base) {
		environment["expected_parameter_key"] = locationParameter
		environment["expected_parameter_value"] = c.base.file
	}
	_, err = conn.call(ctx, "alter_table_with_environment_context", thriftStruct{
		1: text(strings.ToLower(name[0])), 2: text(strings.ToLower(name[1])), 3: nested(current),
		4: nested(thriftStruct{1: textMap(environment)}),
	})
	switch thrown, answered := errors.AsType[*hiveError](err); {
	case err == nil:
		return nil
	case answered && strings.Contains(thrown.message, "The table has been modified"):
		return errMoved
	case answered && strings.Contains(thrown.message, "make sure direct SQL is enabled"):
		return problem.BadRequest.Errorf("the metastore can't change %s without a lock: %w", name, err).
			Hintf("Nothing was changed. Turn on hive.metastore.try.direct.sql there, " +
				"or remove the table's property engine.hive.lock-enabled.")
	case answered && thrown.field == invalidOperationInAlter:
		return problem.BadRequest.Errorf("the metastore refused the change to %s: %w", name, err).
			Hintf("Nothing was changed. If it is about column types, set " +
				"hive.metastore.disallow.incompatible.col.type.changes to false there, or keep_schema here.")
	case unlock != nil && errors.Is(err, os.ErrDeadlineExceeded):
		if h.pointsAt(ctx, name, file) {
			return nil
		}
		// The metastore may still be at work, and would overwrite the next writer.
		unlock = nil
		err = fmt.Errorf("%w; the table stays locked until hive.txn.timeout, in case it is still running", err)
	}
	return unknownOutcome(name, err)
}

func (h *hive) pointsAt(ctx context.Context, name ident.Name, file string) (found bool) {
	h.cleanUp(ctx, func(ctx context.Context, conn *hiveConnection) {
		current, err := h.get(ctx, conn, name)
		found = err == nil && current[tableParameters].textMap()[locationParameter] == file
	})
	return found
}

// cleanUp makes a call on a new connection, if it can get one, even past the context's deadline.
func (h *hive) cleanUp(ctx context.Context, call func(context.Context, *hiveConnection)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if conn, err := h.connect(ctx); err == nil {
		defer conn.Close()
		call(ctx, conn)
	}
}

// lock waits for a table's exclusive lock. Call unlock even after an error, since a waiting request blocks others.
func (h *hive) lock(ctx context.Context, conn *hiveConnection, name ident.Name) (unlock func(), _ error) {
	host, _ := os.Hostname()
	component := thriftStruct{
		1: i32(exclusive), 2: i32(tableLevel), 3: text(strings.ToLower(name[0])), 4: text(strings.ToLower(name[1])),
	}
	// The metastore has room for 128 bytes of each.
	short := func(s string) value { return text(strings.ToValidUTF8(s[:min(len(s), 128)], "")) }
	agent := "Backfloe-" + rand.Text()
	lock, err := conn.call(ctx, "lock", thriftStruct{1: nested(thriftStruct{
		1: listOf(thrift.STRUCT, nested(component)), 3: short(caller.From(ctx).User), 4: short(cmp.Or(host, "unknown")),
		5: text(agent),
	})})
	if err != nil {
		unlock = func() { h.unlockAgent(ctx, name, agent) }
		return unlock, problem.ServiceUnavailable.Errorf("cannot lock %s: %w", name, err).
			Hintf("Nothing was changed. If no writer of this table takes locks, " +
				"set its property engine.hive.lock-enabled to false.")
	}
	byID := thriftStruct{1: nested(thriftStruct{1: lock.fields[lockID]})}
	unlock = func() {
		if _, err := conn.call(ctx, "unlock", byID); err == nil {
			return
		}
		h.cleanUp(ctx, func(ctx context.Context, fresh *hiveConnection) {
			_, _ = fresh.call(ctx, "unlock", byID) // Failing that, the lock ends at hive.txn.timeout.
		})
	}
	waitCtx, cancel := context.WithTimeout(ctx, longestLockWait)
	defer cancel()
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second,
	}
	for err == nil && lock.fields[lockState].number == waiting {
		if err = when.Sleep(waitCtx, pauses.NextBackOff()); err == nil {
			lock, err = conn.call(ctx, "check_lock", byID)
		}
	}
	if err != nil || lock.fields[lockState].number != acquired {
		return unlock, problem.ServiceUnavailable.Errorf("another writer holds the metastore's lock on %s: %w", name,
			cmp.Or(err, errors.New("it was not granted"))).
			Hintf("Nothing was changed. Try again, or look for a stale lock with SHOW LOCKS.")
	}
	return unlock, nil
}

// unlockAgent ends a lock whose id never came back.
// The metastore may have made it all the same, and it would block every writer.
func (h *hive) unlockAgent(ctx context.Context, name ident.Name, agent string) {
	h.cleanUp(ctx, func(ctx context.Context, conn *hiveConnection) {
		// If either call fails, the lock ends at hive.txn.timeout.
		shown, _ := conn.call(ctx, "show_locks",
			thriftStruct{1: nested(thriftStruct{1: text(strings.ToLower(name[0])), 2: text(strings.ToLower(name[1]))})})
		for _, lock := range shown.fields[1].items {
			if lock.fields[shownLockAgent].text == agent {
				_, _ = conn.call(ctx, "unlock", thriftStruct{1: nested(thriftStruct{1: lock.fields[lockID]})})
			}
		}
	})
}

// zonedType spells a timestamp with a zone as the table's writers have. Spark says timestamp even to Hive 3,
// which refuses a change from one spelling to the other.
func zonedType(schema *metadata.Schema, listed value, hive3 bool) string {
	const plain, withZone = "timestamp", "timestamp with local time zone"
	if slices.ContainsFunc(listed.items,
		func(column value) bool { return strings.Contains(column.fields[columnType].text, withZone) }) {
		return withZone
	}
	if !hive3 || slices.ContainsFunc(schema.Fields,
		func(field metadata.Field) bool { return strings.Contains(hiveType(field.Type, withZone), withZone) }) {
		return plain
	}
	return withZone
}

// hiveColumns lets a column keep the comment that it was given in the metastore.
func hiveColumns(schema *metadata.Schema, listed value, zoned string) value {
	comments := map[string]string{}
	for _, column := range listed.items {
		comments[strings.ToLower(column.fields[columnName].text)] = column.fields[columnComment].text
	}
	var columns []value
	for _, field := range schema.Fields {
		column := thriftStruct{columnName: text(field.Name), columnType: text(hiveType(field.Type, zoned))}
		if doc := cmp.Or(comment(field.Doc()), comments[strings.ToLower(field.Name)]); doc != "" {
			column[columnComment] = text(doc)
		}
		columns = append(columns, nested(column))
	}
	return listOf(thrift.STRUCT, columns...)
}
