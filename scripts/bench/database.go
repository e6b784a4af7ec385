package main

import (
	"context"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/trpipe/trpipe/internal/servers"
)

// destination is a database that our writer fills.
type destination interface {
	writer() stage
	digest(tables []table) string
}

type pgDatabase struct {
	server *servers.Postgres
	name   string
}

func (db pgDatabase) url() string { return db.server.URL("postgres", db.name) }

func (db pgDatabase) sql(statements string, psqlFlags ...string) string {
	return mustGet(db.server.SQL(db.url(), statements, psqlFlags...))
}

func (db pgDatabase) writer() stage { return ours("tr-write", "pg", db.url()) }

// client returns one of the server's own programs, pointed at the database.
func (db pgDatabase) client(program string, args ...string) stage {
	return append(stage{filepath.Join(db.server.Bin, program), "-d", db.url()}, args...)
}

func (db pgDatabase) psql(args ...string) stage {
	return db.client("psql", append([]string{"-Xq", "-v", "ON_ERROR_STOP=1"}, args...)...)
}

func (t *trial) newPostgres() pgDatabase {
	admin, db := pgDatabase{t.target, "postgres"}, pgDatabase{t.target, t.newName()}
	admin.sql("CREATE DATABASE " + db.name)
	t.cleanup(func() { admin.sql("DROP DATABASE " + db.name + " WITH (FORCE)") })
	return db
}

// newPostgresWithTables makes a database with the source's tables and keys, and no rows.
func (t *trial) newPostgresWithTables() pgDatabase {
	db := t.newPostgres()
	t.run(t.data.client("pg_dump", "--schema-only", "--no-publications"), db.psql())
	return db
}

// connection is for looks that are too frequent for starting psql.
type connection struct {
	ctx context.Context
	*pgconn.PgConn
}

func (t *trial) connect(db pgDatabase) connection {
	conn := mustGet(pgconn.Connect(t.ctx, db.url()+"?sslmode=disable"))
	t.cleanup(func() { _ = conn.Close(t.ctx) })
	return connection{t.ctx, conn}
}

// column runs one statement and returns its first column.
func (c connection) column(statement string) (values []string) {
	for _, row := range mustGet(c.Exec(c.ctx, statement).ReadAll())[0].Rows {
		values = append(values, string(row[0]))
	}
	return values
}

type chDatabase struct {
	server *servers.ClickHouse
	name   string
}

func (db chDatabase) sql(statement string) string { return mustGet(db.server.SQL(db.name, statement)) }

func (db chDatabase) writer() stage { return ours("tr-write", "ch", db.server.URL(db.name)) }

func (t *trial) newClickHouse() chDatabase {
	admin, db := chDatabase{t.clickHouse, "system"}, chDatabase{t.clickHouse, t.newName()}
	admin.sql("CREATE DATABASE " + db.name + " ENGINE Atomic")
	t.cleanup(func() { admin.sql("DROP DATABASE " + db.name + " SYNC") })
	return db
}

func intoPostgres(t *trial) destination   { return t.newPostgres() }
func intoClickHouse(t *trial) destination { return t.newClickHouse() }
