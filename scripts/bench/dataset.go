package main

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/trpipe/trpipe/internal/servers"
)

// workload fills an empty source database.
type workload struct {
	name string
	fill func(*lab, pgDatabase)
}

var (
	orders      = workload{"orders", func(l *lab, db pgDatabase) { db.play("orders", "rows", l.scaled(2_000_000, 100)) }}
	fewerOrders = workload{"fewer orders", func(l *lab, db pgDatabase) { db.play("orders", "rows", l.scaled(200_000, 100)) }}
	hits        = workload{"hits", func(l *lab, db pgDatabase) { db.play("hits", "rows", l.scaled(500_000, 100)) }}
	largeValues = workload{"large values", func(l *lab, db pgDatabase) { db.play("large_values", "rows", l.scaled(40, 2)) }}
	smallTables = workload{"small tables", func(l *lab, db pgDatabase) { db.play("small_tables", "tables", min(l.scaled(1000, 3), 1000)) }}
)

// play runs a file from testdata/workloads at a size.
func (db pgDatabase) play(file, variable string, size int) {
	db.sql("", "-v", variable+"="+strconv.Itoa(size), "-f", filepath.Join(servers.Root(), "testdata", "workloads", file+".sql"))
}

type table struct {
	name    string
	columns []column
}

type column struct{ name, pgType, scale string }

// dataset is a source database with a workload in it.
type dataset struct {
	pgDatabase
	tables []table
	// digests are those taken since its rows last changed, by their masked columns.
	digests map[string]string
}

// shared returns a dataset that jobs only read, and so is loaded once.
func (l *lab) shared(w workload) *dataset {
	if l.loaded[w.name] == nil {
		l.loaded[w.name] = l.load(w)
	}
	return l.loaded[w.name]
}

func (l *lab) load(w workload) *dataset {
	d := &dataset{pgDatabase: pgDatabase{l.source, l.newName()}, digests: map[string]string{}}
	pgDatabase{l.source, "postgres"}.sql("CREATE DATABASE " + d.name)
	w.fill(l, d.pgDatabase)
	catalog := d.sql(`SELECT table_name, column_name, udt_name, numeric_scale FROM information_schema.columns
		WHERE table_schema = 'public' ORDER BY table_name, ordinal_position`)
	for line := range strings.SplitSeq(catalog, "\n") {
		fields := strings.Split(line, "|")
		if len(d.tables) == 0 || d.tables[len(d.tables)-1].name != fields[0] {
			d.tables = append(d.tables, table{name: fields[0]})
		}
		last := &d.tables[len(d.tables)-1]
		last.columns = append(last.columns, column{fields[1], fields[2], fields[3]})
	}
	return d
}

// loadOwn gives the trial a dataset that it may change.
func (t *trial) loadOwn(w workload) {
	t.data = t.load(w)
	t.cleanup(func() { pgDatabase{t.source, "postgres"}.sql("DROP DATABASE " + t.data.name + " WITH (FORCE)") })
}

func (d *dataset) reader(args ...string) stage {
	return ours("tr-read", slices.Concat([]string{"pg", d.url()}, args)...)
}

// changed forgets what was known of the rows.
func (d *dataset) changed() { clear(d.digests) }
