package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trpipe/trpipe/adaptors/pg/session"
)

// checkServer names every setting and right that is missing, with its fix. needsSlot says that one is about to be made.
func checkServer(ctx context.Context, conn *session.Conn, needsSlot bool) error {
	if conn.Version < 150000 {
		return fmt.Errorf("following changes needs PostgreSQL 15 or later, and this is %d", conn.Version/10000)
	}
	var level string
	var replicates, standby bool
	var slots, freeSlots, senders int
	err := conn.QueryRow(ctx, `
		SELECT current_setting('wal_level'), pg_is_in_recovery(),
			(SELECT rolreplication OR rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user)
				OR EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
			current_setting('max_replication_slots')::int, current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_catalog.pg_replication_slots),
			current_setting('max_wal_senders')::int`).Scan(&level, &standby, &replicates, &slots, &freeSlots, &senders)
	if err != nil {
		return session.Explain(err)
	}
	var faults []error
	note := func(missing bool, message string, args ...any) {
		if missing {
			faults = append(faults, fmt.Errorf(message, args...))
		}
	}
	note(level != "logical", "wal_level is %s: ALTER SYSTEM SET wal_level = logical; then restart the server "+
		"(on RDS and Aurora set rds.logical_replication = 1; on Cloud SQL, cloudsql.logical_decoding = on; on Azure, wal_level = logical)", level)
	role := session.Ident(conn.Config().User)
	note(!replicates, "role %s may not replicate: ALTER ROLE %[1]s REPLICATION; (on RDS and Aurora: GRANT rds_replication TO %[1]s;)", role)
	note(needsSlot && freeSlots < 1, "all %d replication slots are taken: drop one that is unused, or ALTER SYSTEM SET max_replication_slots = %d; then restart the server", slots, slots+4)
	note(senders < 2, "max_wal_senders is %d: ALTER SYSTEM SET max_wal_senders = 10; then restart the server", senders)
	note(standby && conn.Version < 160000, "a standby can be followed only from PostgreSQL 16 on: connect to the primary")
	return errors.Join(faults...)
}

// checkFollowable refuses a table whose changes would not all arrive, or whose application's writes would fail once it is published.
func checkFollowable(r *relation, version int) error {
	index := r.keyIndex(true)
	switch {
	case !r.isTable():
		return fmt.Errorf("%s is not a table, so it has no changes to follow: copy it with tr-read", r)
	case !r.logged:
		return fmt.Errorf("%s is unlogged, so its changes are not in the log: ALTER TABLE %s SET LOGGED;", r, r.sqlName())
	case index == nil && r.identity != 'f':
		return missingIdentity(r)
	}
	for _, l := range r.leaves {
		if l.foreign || !l.logged {
			return fmt.Errorf("partition %s of %s is foreign or unlogged, so its changes are not in the log", l.name, r)
		}
		if l.identity != r.identity && l.identity != 'f' {
			return fmt.Errorf("partition %s of %s logs too little of its old rows: ALTER TABLE %[1]s REPLICA IDENTITY FULL;", l.name, r)
		}
	}
	anyFull := r.identity == 'f' || slices.ContainsFunc(r.leaves, func(l leaf) bool { return l.identity == 'f' })
	for _, c := range r.columns {
		inKey := index != nil && slices.Contains(index.columns, c.field.Name)
		if version < 180000 && c.generated != 0 && inKey || c.generated == 'v' && anyFull {
			return fmt.Errorf("generated column %s.%s is part of its REPLICA IDENTITY, and this server does not log it: "+
				"ALTER TABLE %s REPLICA IDENTITY USING INDEX with a unique index on other columns", r, c.field.Name, r.sqlName())
		}
	}
	return nil
}

func missingIdentity(r *relation) error {
	lack, fixes := "has no primary key", []string{"REPLICA IDENTITY FULL;"}
	for _, index := range r.indexes {
		switch {
		case !index.immediate && index.primary:
			lack = "has a deferrable primary key"
		case index.primary:
			lack, fixes = "does not log its key", []string{"REPLICA IDENTITY DEFAULT;"}
		case index.immediate && len(fixes) == 1 && lack != "does not log its key":
			fixes = append([]string{"REPLICA IDENTITY USING INDEX " + session.Ident(index.name) + ";"}, fixes...)
		}
	}
	alter := "ALTER TABLE " + r.sqlName() + " "
	return fmt.Errorf("table %s %s, so publishing it would make its updates and deletes fail: %s%s", r, lack, alter, strings.Join(fixes, " or "+alter))
}
