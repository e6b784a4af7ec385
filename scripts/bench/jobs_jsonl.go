package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

// wholeLines makes COPY pass JSON as it is: its text format would double every backslash.
const wholeLines = `(FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')`

func jsonlJobs() []job {
	both := []contender{{"trpipe", copyToJSONL}, {"psql COPY row_to_json", rowToJSON}}
	return []job{
		{name: "pg-jsonl/orders", data: &orders, target: 2, contenders: both},
		{name: "pg-jsonl/small-tables", data: &smallTables, contenders: both},
	}
}

// jsonlFolder holds a file for each table. PostgreSQL reads them back, so that they are compared by value.
type jsonlFolder struct {
	path   string
	parser pgDatabase
}

func (f jsonlFolder) file(t table) string { return filepath.Join(f.path, t.name+".jsonl") }

func (f jsonlFolder) writer() stage { return ours("tr-write", "file", f.path+"/") }

func (f jsonlFolder) digest(tables []table) string {
	var script strings.Builder
	script.WriteString("CREATE TEMP TABLE lines (line json);\n")
	for _, t := range tables {
		fmt.Fprintf(&script, "TRUNCATE lines;\n\\copy lines FROM '%s' %s\n", f.file(t), wholeLines)
		script.WriteString(t.pgDigest("lines, json_populate_record(NULL::"+t.name+", line)", nil))
	}
	return f.parser.sql(script.String())
}

func copyToJSONL(t *trial) entry {
	folder := jsonlFolder{t.dir, t.data.pgDatabase}
	return t.piped(folder, nil, t.data.reader(), folder.writer())
}

func rowToJSON(t *trial) entry {
	folder := jsonlFolder{t.dir, t.data.pgDatabase}
	var commands []string
	for _, each := range t.data.tables {
		commands = append(commands, "-c", fmt.Sprintf(`\copy (SELECT row_to_json(r) FROM %s r) TO '%s' %s`, each.name, folder.file(each), wholeLines))
	}
	return t.piped(folder, nil, t.data.psql(commands...))
}
