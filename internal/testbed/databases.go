package testbed

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/servers"
)

// Postgres is a database of a test's own. Its owner can replicate but is no superuser, as on a managed service.
type Postgres struct {
	Server *servers.Postgres
	// Name is that of the database and of its owner.
	Name string
	URL  string
	t    testing.TB
}

func sharedPostgres(kind string) func() (*servers.Postgres, error) {
	return sync.OnceValues(func() (*servers.Postgres, error) {
		server, err := servers.NewPostgres(kind, "fsync=off", "max_replication_slots=200")
		if err != nil {
			return nil, err
		}
		onExit(server.Remove)
		return server, server.Start()
	})
}

var (
	currentPostgres, oldestPostgres = sharedPostgres("pg"), sharedPostgres("pg15")
	sharedClickHouse                = sync.OnceValues(func() (*servers.ClickHouse, error) {
		server, err := servers.NewClickHouse()
		if err != nil {
			return nil, err
		}
		onExit(server.Remove)
		return server, server.Start()
	})
)

// NewPostgres makes a database on the package's shared server.
func NewPostgres(t testing.TB) *Postgres {
	t.Helper()
	server, err := currentPostgres()
	Must(t, err)
	return PostgresOn(t, server)
}

// NewPostgres15 makes a database on a shared server of the oldest version that we support.
func NewPostgres15(t testing.TB) *Postgres {
	t.Helper()
	server, err := oldestPostgres()
	Must(t, err)
	return PostgresOn(t, server)
}

// OwnPostgres makes a database on a server that the test may kill, with settings such as wal_level=replica.
func OwnPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	server, err := servers.NewPostgres("pg", append([]string{"fsync=off"}, settings...)...)
	Must(t, err)
	t.Cleanup(server.Remove)
	Must(t, server.Start())
	return PostgresOn(t, server)
}

// PostgresOn makes a database on a server.
func PostgresOn(t testing.TB, server *servers.Postgres) *Postgres {
	t.Helper()
	name := "t" + names.NewID()[:10]
	_, err := server.SQL(server.URL("postgres", "postgres"), fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION; CREATE DATABASE %[1]s OWNER %[1]s", name))
	Must(t, err)
	return &Postgres{Server: server, Name: name, URL: server.URL(name, name), t: t}
}

// SQL runs statements as the owner, through psql. Rows come one to a line, with | between values and \N for NULL.
func (db *Postgres) SQL(statements string) string {
	db.t.Helper()
	out, err := db.Server.SQL(db.URL, statements)
	Must(db.t, err)
	return out
}

// Admin is SQL as the superuser, for setting a scene.
func (db *Postgres) Admin(statements string) string {
	db.t.Helper()
	out, err := db.Server.SQL(db.Server.URL("postgres", db.Name), statements)
	Must(db.t, err)
	return out
}

// Await waits until a query gives want. Until then it may fail.
func (db *Postgres) Await(query, want string) {
	db.t.Helper()
	Eventually(db.t, want, func() string { return resultOrError(db.Server.SQL(db.URL, query)) })
}

// Variables returns the PG variables that reach the database.
func (db *Postgres) Variables() []string {
	return []string{"PGHOST=127.0.0.1", "PGPORT=" + strconv.Itoa(db.Server.Port), "PGUSER=" + db.Name, "PGDATABASE=" + db.Name}
}

func resultOrError(result string, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return result
}

// ClickHouse is a database of a test's own.
type ClickHouse struct {
	Server *servers.ClickHouse
	Name   string
	URL    string
	t      testing.TB
}

// NewClickHouse makes a database on the package's shared server.
func NewClickHouse(t testing.TB) *ClickHouse {
	t.Helper()
	server, err := sharedClickHouse()
	Must(t, err)
	return ClickHouseOn(t, server)
}

// OwnClickHouse makes a database on a server that the test may kill.
func OwnClickHouse(t testing.TB, args ...string) *ClickHouse {
	t.Helper()
	server, err := servers.NewClickHouse(args...)
	Must(t, err)
	t.Cleanup(server.Remove)
	Must(t, server.Start())
	return ClickHouseOn(t, server)
}

// ClickHouseOn makes a database on a server.
func ClickHouseOn(t testing.TB, server *servers.ClickHouse) *ClickHouse {
	t.Helper()
	name := "t" + names.NewID()[:10]
	_, err := server.SQL("default", "CREATE DATABASE "+name+" ENGINE Atomic")
	Must(t, err)
	return &ClickHouse{Server: server, Name: name, URL: server.URL(name), t: t}
}

// SQL runs one statement over HTTP. Rows come as tab-separated lines.
func (db *ClickHouse) SQL(statement string) string {
	db.t.Helper()
	out, err := db.Server.SQL(db.Name, statement)
	Must(db.t, err)
	return out
}

// Await waits until a query gives want. Until then it may fail.
func (db *ClickHouse) Await(query, want string) {
	db.t.Helper()
	Eventually(db.t, want, func() string { return resultOrError(db.Server.SQL(db.Name, query)) })
}
