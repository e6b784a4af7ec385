package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

const readOwnTypes = `
	CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree; CREATE EXTENSION cube;
	CREATE TYPE mood AS ENUM ('ok', 'it''s, {odd}', '', 'NULL');
	CREATE DOMAIN positive AS numeric(6,2) CHECK (VALUE > 0); CREATE DOMAIN nested AS positive;
	CREATE DOMAIN feeling AS mood; CREATE DOMAIN ints AS int[];
	CREATE TYPE pair AS (a timestamptz, b text, c float8, d interval, e bytea);
	CREATE TYPE floatrange AS RANGE (subtype = float8);`

// readEdgeValues has each type with its values, which ¦ separates.
var readEdgeValues = [][2]string{
	{"bool", "t¦f"}, {"int2", "-32768¦32767"}, {"int4", "-2147483648¦2147483647"}, {"oid", "0¦4294967295"},
	{"int8", "-9223372036854775808¦9223372036854775807¦9007199254740993"},
	{"float4", "NaN¦Infinity¦-Infinity¦-0¦1e-45¦3.4028235e38¦0.1"},
	{"float8", "NaN¦-Infinity¦-0¦5e-324¦1.7976931348623157e308¦0.30000000000000004¦1e23"},
	{"numeric", "NaN¦Infinity¦-Infinity¦1e80¦1e-45¦2.500¦0¦0.000¦-0.0001¦10000¦1e131071¦1e-16383"},
	{"numeric(10,2)", "NaN¦-99999999.99"}, {"numeric(3,-2)", "99900"}, {"numeric(2,5)", "0.00099"},
	{"money", "-92233720368547758.08¦92233720368547758.07¦-0.01"},
	{"text", "¦ ¦NULL¦\\N¦a\tb\nc\r\x01\x7f¦\"é\"😀\u2028\ufeff\ufffd¦{a,b}"}, {"varchar(3)", "ééé¦a "}, {"char(3)", "a¦"}, {"bpchar", "a  "},
	{"name", "n"}, {`"char"`, `a¦¦\377`}, {"bytea", `¦\x00ff5c`}, {"uuid", "ffffffff-0000-4000-8000-000000000001"},
	{"date", "infinity¦-infinity¦4714-11-24 BC¦5874897-12-31¦0001-01-01¦0001-12-31 BC¦0005-02-29 BC¦1582-10-10"},
	{"time", "00:00¦24:00:00¦23:59:59.999999"}, {"time(0)", "12:00:01"}, {"timetz", "24:00:00+15:59¦01:02:03.000004-03:30:15"},
	{"timestamp", "infinity¦-infinity¦4714-11-24 00:00 BC¦294276-12-31 23:59:59.999999¦1969-12-31 23:59:59.999999"},
	{"timestamptz", "infinity¦-infinity¦0044-03-15 12:00:00+00 BC¦12000-01-01 00:00:00+00¦1883-11-18 12:00:00.5-04:56:02"},
	{"timestamptz(2)", "2024-03-10 02:30:00.12+00"},
	{"interval", "1 mon -2 days 00:00:03¦0¦-0.000001 sec¦178956970 years 7 mons¦-2147483648 days¦2562047788:00:54.775807¦-1 year -1 mon +25 hours"},
	{"interval year to month", "14 mons"},
	{"json", `null¦ {"b": 1, "a": 2,  "a": 1.50} ¦"\u0000"¦"\ud800"¦1e400`}, {"jsonb", `null¦{"n": 18446744073709551616.10}¦""¦[]`},
	{"jsonpath", `$.a[*] ? (@ > 1)`}, {"xml", `<a b="c">é</a>¦text <b/>¦`},
	{"bit(3)", "101"}, {"varbit", "¦000000001"},
	{"inet", "192.0.2.1¦192.0.2.1/24¦2001:db8::1"}, {"cidr", "192.0.2.0/24"}, {"macaddr", "08:00:2b:01:02:03"}, {"macaddr8", "08:00:2b:01:02:03:04:05"},
	{"point", "(0.30000000000000004,NaN)"}, {"line", "{1,2,3}"}, {"lseg", "[(0,0),(1,1)]"}, {"box", "(1,1),(0,0)"},
	{"path", "[(0,0),(1,1)]¦((0,0),(1,1))"}, {"polygon", "((0,0),(1,1),(1,0))"}, {"circle", "<(0,0),1e-300>"},
	{"tsvector", "¦'a b':1A c"}, {"tsquery", "a & !b:*"}, {"pg_lsn", "FFFFFFFF/FFFFFFFF"}, {"pg_snapshot", "10:20:14"}, {"txid_snapshot", "10:20:"},
	{"tid", "(4294967295,65535)"}, {"xid", "4294967295"}, {"xid8", "18446744073709551615"}, {"cid", "7"},
	{"int2vector", "1 2"}, {"oidvector", "1 2"}, {"regclass", "pg_class"}, {"regtype", "integer"}, {"regconfig", "english"}, {"refcursor", "c"},
	{"aclitem", "postgres=r/postgres"},
	{"int4range", "empty¦[1,)¦(,)"}, {"int8range", "[1,2]"}, {"numrange", "(1.50,2.500]"}, {"daterange", "[2024-02-01,infinity]"},
	{"tsrange", "[2024-02-01 01:02:03,)"}, {"tstzrange", "[2024-02-01 00:00+05:30,)"}, {"int4multirange", "{}¦{[1,2),[5,7)}"}, {"tstzmultirange", "{[2024-02-01 00:00+00,)}"},
	{"mood", "ok¦it's, {odd}¦¦NULL"}, {"nested", "1.50"}, {"feeling", "ok"}, {"ints", "{1,NULL}¦{}"}, {"floatrange", "[0.1,0.30000000000000004)"},
	{"pair", `(,,,,)¦("2024-02-01 00:00+00","a ""b"", c",0.30000000000000004,"-1 day +2 hours","\\x00")`},
	{"hstore", `¦a=>NULL, "b c"=>"\""`}, {"citext", "MiXed"}, {"ltree", "a.b"}, {"cube", "(1,2),(3,4)"},
	{"int[]", "{1,NULL,3}¦{{1,2},{3,4}}¦{}¦[0:1]={7,8}¦[-2:-2][5:6]={{1,2}}¦{{{{{{1}}}}}}"},
	{"text[]", `{"NULL",NULL,"","a,b"}`}, {"box[]", "[0:0][1:2]={{(1,1),(0,0);NULL}}"}, {"jsonb[]", `{{"[1]",NULL},{"null","{}"}}`},
}

// fillWithEdgeValues makes a table for each type, with each value alone and in an array. It returns a query for them all.
func fillWithEdgeValues(db *testbed.Postgres) string {
	var setup, query strings.Builder
	for i, entry := range readEdgeValues {
		typ, array := entry[0], "ARRAY[v, NULL::"+entry[0]+", v]"
		if strings.HasSuffix(typ, "[]") || strings.HasSuffix(typ, "2vector") || typ == "oidvector" {
			array = "NULL"
		}
		fmt.Fprintf(&setup, "CREATE TABLE t%d (id serial PRIMARY KEY, v %s, a %[2]s[]); INSERT INTO t%[1]d (v) VALUES (NULL)", i, typ)
		for value := range strings.SplitSeq(entry[1], "¦") {
			fmt.Fprintf(&setup, ", ($v$%s$v$)", value)
		}
		fmt.Fprintf(&setup, "; UPDATE t%d SET a = %s WHERE id > 1;\n", i, array)
		fmt.Fprintf(&query, "SELECT '%s', num_nulls(v), concat(v), v::text, a::text FROM t%d ORDER BY id;\n", typ, i)
	}
	db.SQL(setup.String())
	return query.String()
}

// readHostileSettings would each bend a value or end the session, if we took them.
var readHostileSettings = []string{
	"TimeZone = 'Asia/Kolkata'", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = -15", "bytea_output = escape",
	"standard_conforming_strings = off", "array_nulls = off", "xmloption = document", "quote_all_identifiers = on", "client_encoding = LATIN1",
	"default_transaction_isolation = serializable",
}

func TestReadEveryTypeExactly(t *testing.T) {
	readOnBoth(t, readOwnTypes, func(s *readScene) {
		query := fillWithEdgeValues(s.db)
		want := s.db.SQL(query)
		for _, setting := range readHostileSettings {
			s.db.Admin("ALTER DATABASE " + s.db.Name + " SET " + setting)
		}
		s.Set("TZ=America/New_York")
		for _, line := range []string{"tr-read pg", "tr-read pg --text | jq -c ."} {
			target := s.sibling()
			target.SQL(readOwnTypes)
			s.OK(line + " | tr-write pg " + target.URL)
			testbed.Equal(s.t, target.SQL(query), want)
		}
	})
}

func TestReadInfiniteIntervals(t *testing.T) {
	t.Parallel()
	s := readSceneOn(t, testbed.NewPostgres(t), "")
	if s.db.SQL("SELECT current_setting('server_version_num')::int >= 180000") != "t" {
		t.Skip("infinite intervals and virtual columns need PostgreSQL 18")
	}
	s.db.SQL(`CREATE TABLE t (v interval, w interval GENERATED ALWAYS AS (-v) VIRTUAL); INSERT INTO t VALUES ('infinity')`)
	target := s.sibling()
	s.OK("tr-read pg --text | jq -c . | tr-write pg " + target.URL)
	testbed.Equal(t, target.SQL("TABLE t"), "infinity|-infinity")
}

func TestReadArraysAsJSONL(t *testing.T) {
	readOnBoth(t, `CREATE TABLE n (v int[]); INSERT INTO n VALUES ('{1,NULL,3}'), ('{{1,2},{3,4}}'), ('{}'), (NULL);
		CREATE TABLE t AS SELECT ARRAY['NULL', NULL, '', 'a,b'] AS v`, func(s *readScene) {
		testbed.Equal(s.t, s.OK("tr-read pg -j 1 | tr-write file - | jq -c .v | paste -sd ' '"), `[1,null,3] [[1,2],[3,4]] [] null ["NULL",null,"","a,b"]`)
	})
}

func TestReadValuesThatATargetCannotHoldStopIt(t *testing.T) {
	t.Parallel()
	s := readSceneOn(t, testbed.NewPostgres(t), "")
	for i, c := range []struct{ from, value, to string }{
		{"numeric", "NaN", "Decimal(10,2)"}, {"numeric", "1e80", "Decimal(76,0)"}, {"numeric", "1e-45", "Decimal(38,9)"}, {"numeric(10,2)", "NaN", "Decimal(10,2)"},
		{"timestamptz", "infinity", "DateTime64(6,'UTC')"}, {"timestamptz", "12000-01-01", "DateTime64(6,'UTC')"}, {"date", "0044-03-15 BC", "Date32"},
		{"int[]", "{{1,2},{3,4}}", "Array(Int32)"}, {"int[]", "[0:1]={7,8}", "Array(Int32)"},
	} {
		target, table := testbed.NewClickHouse(t), fmt.Sprint("t", i)
		s.db.SQL(fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, odd %s NOT NULL); INSERT INTO %[1]s VALUES (4711, '%[3]s')", table, c.from, c.value))
		target.SQL(fmt.Sprintf("CREATE TABLE %s (id Int32, odd %s) ENGINE MergeTree ORDER BY id", table, c.to))
		s.Ends("tr-read pg -t "+table+" | tr-write ch --mode append "+target.URL, 1, table+".odd", "4711")
		testbed.Equal(t, target.SQL("SELECT count() FROM "+table), "0")
	}
}

func TestReadOtherEncodings(t *testing.T) {
	readOnBoth(t, "", func(s *readScene) {
		create := func(encoding, setup string) string {
			name := s.db.Name + strings.ToLower(encoding)
			s.db.Admin(fmt.Sprintf("CREATE DATABASE %s OWNER %s ENCODING '%s' LOCALE 'C' TEMPLATE template0", name, s.db.Name, encoding))
			url := s.db.Server.URL(s.db.Name, name)
			_, err := s.db.Server.SQL(url, setup)
			testbed.Must(s.t, err)
			return url
		}
		latin := create("LATIN1", `CREATE TYPE e AS ENUM ('ö'); CREATE TABLE "café" AS SELECT 'é'::text a, ARRAY['ÿ'] b, '"ß"'::jsonb c, '"ñ"'::json d, 'ö'::e, '<ü/>'::xml`)
		s.rows(latin+` -t café --where "a = 'é'"`, `café=é,["ÿ"],"ß","ñ",ö,<ü/>`)
		s.refuses(create("SQL_ASCII", `CREATE TABLE raw AS SELECT convert_from('\xe9', 'SQL_ASCII') AS v`), 1, "public.raw", "UTF8")
	})
}
