package target_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

// bothPaths returns a copy and a change that each bring a value in the row with id 7.
func bothPaths(table, typ, value string) []*stream {
	described, row := shape(table, "*id int32", "v "+typ), `'id':7,'v':`+value
	return []*stream{
		once("other").schema(copying(described, "c1")).copy(table, `'id':6`, row),
		once("other").schema(described).insert(table, `'id':6`).insert(table, row),
	}
}

func TestValuesArriveExactlyOrStop(t *testing.T) {
	s := newScene(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN cents AS numeric(4, 2) CHECK (VALUE > 0)`)
	const stops = ""
	for i, c := range []struct{ from, value, to, want string }{
		{"decimal", `'1.500'`, "numeric(4,2)", "1.50"}, {"decimal", `'1.505'`, "numeric(4,2)", stops},
		{"decimal", `'100'`, "numeric(4,2)", stops}, {"decimal", `'NaN'`, "numeric(4,2)", "NaN"},
		{"decimal", `'1200'`, "numeric(2,-2)", "1200"}, {"decimal", `'1210'`, "numeric(2,-2)", stops},
		{"decimal", `'0.0012'`, "numeric(2,4)", "0.0012"}, {"decimal", `'1.234'`, "cents", stops}, {"decimal", `'-1'`, "cents", stops},
		{"decimal", `'5.00'`, "int", "5"}, {"decimal", `'5.5'`, "int", stops}, {"int64", `70000`, "smallint", stops},
		{"float64", `0.5`, "real", "0.5"}, {"float64", `0.1`, "real", stops}, {"int64", `'9007199254740993'`, "float8", stops},
		{"text", `'0.1'`, "float8", "0.1"}, {"text", `'yes'`, "bool", "t"}, {"bool", `true`, "int", "1"},
		{"timestamp", `'2024-01-01T00:00:00.5'`, "timestamp(0)", stops}, {"timestamp(9)", `'2024-01-01T00:00:00.000000001'`, "timestamp", stops},
		{"text", `'2024-01-01 10:00:00'`, "date", stops}, {"date", `'2024-01-01'`, "timestamp", "2024-01-01 00:00:00"},
		{"time", `'10:00:00.25'`, "time(1)", stops}, {"interval", `'P1DT1H'`, "interval day", stops}, {"interval", `'P1DT1H'`, "interval hour", "1 day 01:00:00"},
		{"text", `'éé'`, "varchar(2)", "éé"}, {"text", `'ab '`, "varchar(2)", stops}, {"text", `'a\u0000'`, "text", stops},
		{"text", `'ab'`, `"char"`, stops}, {"text", `'` + strings.Repeat("n", 64) + `'`, "name", stops},
		{"text", `'nope'`, "mood", stops}, {"text", `'nope'`, "inet", stops}, {"text", `'[\'\\u0000\']'`, "jsonb", stops},
		{"text", `'{\'a\':1,\'b\':{},\'\\u0061\':2}'`, "jsonb", stops}, {"json", `'[{\'a\':{\'k\':1,\'k\':2}}]'`, "jsonb", stops},
		{"text", `'{\'a\':{\'a\':\'a:}\'}}'`, "jsonb", `{"a": {"a": "a:}"}}`},
		{"text", `'10:00:00.25+02'`, "timetz(1)", stops}, {"text", `'10:00:00.20+02'`, "timetz(1)", "10:00:00.2+02"},
		{"array(decimal)", `['1.25']`, "numeric(3,1)[]", stops}, {"array(uint8)", `[1,null]`, "int[]", "{1,NULL}"},
	} {
		table := fmt.Sprint("t", i)
		s.db.SQL("CREATE TABLE " + table + " (id int PRIMARY KEY, v " + c.to + ")")
		for _, st := range bothPaths(table, c.from, c.value) {
			if c.want == stops {
				s.refuses(st, table+".v", "id=7")
			} else {
				s.write(st)
				s.expect("SELECT v FROM "+table+" WHERE id = 7; TRUNCATE "+table, c.want)
			}
		}
	}
}

func TestTypesOfOtherSystems(t *testing.T) {
	s := newScene(t, "")
	table := shape("t", "a int8", "b uint32", "c uint64", "d timestamptz(3)", "e document", "f array(array(int32))", "g bytes")
	table.Fields[0].Native = "TINYINT"
	s.write(once("mysql").schema(copying(table, "c1")).copy("t",
		`'a':-128,'b':4294967295,'c':'18446744073709551615','d':'2024-01-01T00:00:00.123Z','e':{'k':'v'},'f':[[1],[2,3]],'g':'AP8='`))
	s.expect(`TABLE t`, `-128|4294967295|18446744073709551615|2024-01-01 00:00:00.123+00|{"k": "v"}|[[1], [2, 3]]|\x00ff`)
}

const edgeValues = `CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TABLE plain (id int PRIMARY KEY, n numeric, m numeric(10, 2), at timestamptz, t time,
		span interval, ints int[], texts text[], cash money, j json, b bytea, c char(3), f real, mood mood);
	INSERT INTO plain VALUES
		(1, 'NaN', 'NaN', 'infinity', '24:00:00', '1 mon -2 days 00:00:03', '{1,NULL,3}', ARRAY['NULL', NULL, '', 'a,b', E'\\\n"'], 1.25, '{"a": 1,  "a": 2}', '\x00', 'a', '-0', 'ok'),
		(2, 'Infinity', 0, '-infinity', NULL, NULL, '{{1,2},{3,4}}', '{}', -3, 'null', '', NULL, 'NaN', NULL),
		(3, 1e80, -1, '0044-03-15 12:00:00+00 BC', NULL, NULL, '[0:1]={7,8}', NULL, NULL, NULL, NULL, NULL, 0.1, NULL),
		(4, 2.500, 1, '12000-01-01 00:00:00+00', NULL, NULL, '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
	CREATE TABLE spelt (LIKE plain INCLUDING ALL, ip inet, r int4range, bits bit(3), boxes box[], moods mood[], z timetz(2), x xml);
	INSERT INTO spelt SELECT *, '::1', '[1,5)', '101', ARRAY['(1,1),(0,0)'::box, '(2,2),(0,0)'], '{ok,sad}', '10:00+05:30', '<a/>' FROM plain`

func TestPostgresValuesByBothPaths(t *testing.T) {
	onBoth(t, "", func(s *scene) {
		source := testbed.NewPostgres(s.t)
		source.SQL(edgeValues)
		s.db.SQL("ALTER DATABASE " + s.db.Name + " SET DateStyle = 'SQL, DMY'; ALTER DATABASE " + s.db.Name + " SET TimeZone = 'Asia/Kolkata'")
		all := `SELECT * FROM plain ORDER BY 1; SELECT * FROM spelt ORDER BY 1;` + columnsOf("plain") + columnsOf("spelt")
		s.Set("TR_SOURCE=" + source.URL)
		asChanges := `tr-read pg --text | sed '/"op"/s/,"copy":true//; s/"copy":{[^}]*},\?//g; s/,}/}/g' | tr-write pg`
		for _, line := range []string{"tr-read pg | tr-write pg", "tr-read pg | tr-write pg", asChanges} {
			s.OK(line)
			testbed.Equal(s.t, s.db.SQL(all), source.SQL(all))
			s.db.SQL("DELETE FROM plain WHERE id = 1; UPDATE spelt SET n = 2.5, j = NULL")
		}
	})
}

func TestFullDDL(t *testing.T) {
	onBoth(t, "", func(s *scene) {
		source := testbed.NewPostgres(s.t)
		source.SQL(`CREATE TYPE mood AS ENUM ('ok');
			CREATE TABLE a (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int DEFAULT 3 CHECK (n > 0), twice int GENERATED ALWAYS AS (n * 2) STORED,
				code text UNIQUE, mood mood DEFAULT 'ok', during int4range, EXCLUDE USING gist (during WITH &&));
			CREATE TABLE b (id bigserial PRIMARY KEY, code text REFERENCES a (code) ON DELETE CASCADE DEFERRABLE);
			CREATE INDEX lowered ON a (lower(code)) WHERE n > 1;
			INSERT INTO a (code) VALUES ('x'), ('y'); DELETE FROM a WHERE code = 'y'; INSERT INTO b (code) VALUES ('x')`)
		s.OK("tr-read pg " + source.URL + " | tr-write pg --ddl full")
		const definitions = `SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN ('a'::regclass, 'b'::regclass) AND contype <> 'n' ORDER BY 1;
			SELECT indexdef FROM pg_indexes WHERE tablename IN ('a', 'b') ORDER BY 1;
			INSERT INTO a DEFAULT VALUES; INSERT INTO b DEFAULT VALUES; SELECT * FROM a ORDER BY 1; SELECT * FROM b ORDER BY 1`
		testbed.Equal(s.t, s.db.SQL(definitions), source.SQL(definitions))
		s.expect(`SELECT count(*) FROM pg_constraint WHERE conname LIKE '\_trpipe\_load%'`, "0")
	})
}
