package main

func postgresJobs() []job {
	us, binary, dump := contender{"trpipe", copyToPostgres}, contender{"psql | psql, binary", binaryCopy}, contender{"pg_dump | psql", dumpAndRestore}
	return []job{
		{name: "pg-pg/orders", data: &orders, target: 1.5, contenders: []contender{us, binary, dump}},
		{name: "pg-pg/small-tables", data: &smallTables, contenders: []contender{us, dump}},
		{name: "pg-pg/large-values", data: &largeValues, contenders: []contender{us, binary, dump}},
	}
}

func copyToPostgres(t *trial) entry {
	db := t.newPostgres()
	return t.piped(db, nil, t.data.reader(), db.writer())
}

func binaryCopy(t *trial) entry {
	db, name := t.newPostgresWithTables(), t.data.tables[0].name
	return t.piped(db, nil, t.data.psql("-c", "COPY "+name+" TO STDOUT (FORMAT binary)"), db.psql("-c", "COPY "+name+" FROM STDIN (FORMAT binary)"))
}

func dumpAndRestore(t *trial) entry {
	db := t.newPostgres()
	return t.piped(db, nil, t.data.client("pg_dump"), db.psql())
}
