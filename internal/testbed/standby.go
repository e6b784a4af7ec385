package testbed

import (
	"os/exec"
	"path/filepath"

	"github.com/trpipe/trpipe/internal/servers"
)

// Standby starts a standby of a server from OwnPostgres, able to keep copies of its slots, and returns the database there.
func (db *Postgres) Standby() *Postgres {
	db.t.Helper()
	server, err := servers.NewPostgres("pg", "fsync=off", "hot_standby_feedback=on")
	Must(db.t, err)
	db.t.Cleanup(server.Remove)
	backup := exec.Command(filepath.Join(server.Bin, "pg_basebackup"), "--write-recovery-conf", "--no-sync", "--checkpoint=fast", "--create-slot", "--slot=standby",
		"--dbname", db.Server.URL("postgres", "postgres"), "--pgdata", filepath.Join(server.Dir, "data"))
	backup.Env = servers.CleanEnviron()
	if out, err := backup.CombinedOutput(); err != nil {
		db.t.Fatalf("%v: %s", err, out)
	}
	Must(db.t, server.Start())
	return &Postgres{Server: server, Name: db.Name, URL: server.URL(db.Name, db.Name), t: db.t}
}
