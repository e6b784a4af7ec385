package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// tail returns our reader with a fresh sidecar. Its slot is dropped when the trial ends.
func (t *trial) tail(args ...string) stage {
	state := filepath.Join(t.dir, "state")
	t.cleanup(func() {
		if _, err := os.Stat(state); err == nil {
			t.run(ours("tr-state", "drop", state))
		}
	})
	return ours("tr-tail", append([]string{"pg", t.data.url(), "--state", state}, args...)...)
}

// publish makes a publication of the dataset's table and a slot, for a peer, and returns their name.
func (t *trial) publish() string {
	name := t.newName()
	t.data.sql(fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE %s; SELECT pg_create_logical_replication_slot('%[1]s', 'pgoutput')", name, t.data.tables[0].name))
	t.cleanup(func() {
		t.awaitRelease(name)
		t.data.sql("SELECT pg_drop_replication_slot('" + name + "')")
	})
	return name
}

func (t *trial) awaitRelease(slot string) {
	t.await("the slot's release", func() bool {
		return t.data.sql("SELECT active FROM pg_replication_slots WHERE slot_name = '"+slot+"'") == "f"
	})
}

// subscription is PostgreSQL's own replication into a database, with its default settings.
type subscription struct {
	pgDatabase
	id string
}

// subscribe copies the dataset, which must be at rest, and leaves a disabled subscription that follows from there.
func (t *trial) subscribe() subscription {
	s := subscription{t.newPostgres(), t.publish()}
	t.run(t.data.client("pg_dump", "--no-publications"), s.psql())
	s.sql(fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION %[1]s WITH (create_slot = false, copy_data = false, enabled = false)", s.id, t.data.url()))
	t.cleanup(func() {
		s.sql(fmt.Sprintf("ALTER SUBSCRIPTION %s DISABLE; ALTER SUBSCRIPTION %[1]s SET (slot_name = NONE); DROP SUBSCRIPTION %[1]s", s.id))
	})
	return s
}

func (s subscription) enable() { s.sql("ALTER SUBSCRIPTION " + s.id + " ENABLE") }
