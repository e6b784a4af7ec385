package target_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/format"

	"github.com/trpipe/trpipe/internal/testbed"
)

var docs = shape("docs", "*id int32", "n int32", "body text")

const docsTable = `CREATE TABLE docs (id int PRIMARY KEY, n int UNIQUE, body text NOT NULL, mine text DEFAULT 'new');
	INSERT INTO docs VALUES (1, 1, 'one', 'm1'), (2, 2, 'two', 'm2'), (3, 3, 'three', 'm3');`

func TestUnchangedValuesFollowTheirRows(t *testing.T) {
	onBoth(t, docsTable+`CREATE TABLE notes (doc int REFERENCES docs ON UPDATE CASCADE); INSERT INTO notes VALUES (3)`, func(s *scene) {
		s.write(tail(0).schema(docs).update("docs", "", `'id':1,'n':10`, "body").update("docs", `'id':3`, `'id':4,'n':3`, "body"))
		s.expect(`SELECT * FROM docs ORDER BY 1; TABLE notes`, "1|10|one|m1 2|2|two|m2 4|3|three|m3 4")
		// Two keys change places, and a new row takes the key that a third leaves.
		st := tail(1).schema(docs).update("docs", `'id':1`, `'id':0,'n':10`, "body").update("docs", `'id':2`, `'id':1,'n':2`, "body")
		st.update("docs", `'id':0`, `'id':2,'n':10`, "body").update("docs", `'id':4`, `'id':5,'n':3`, "body").insert("docs", `'id':4,'n':4,'body':'four'`)
		s.write(st)
		s.expect(`SELECT * FROM docs ORDER BY 1`, "1|2|two|m2 2|10|one|m1 4|4|four|new 5|3|three|m3")
		s.refuses(tail(2).schema(docs).update("docs", "", `'id':7,'n':7`, "body"), "docs.body", "id=7")
	})
}

func TestUniqueValuesChangePlaces(t *testing.T) {
	s := newScene(t, docsTable)
	s.write(tail(0).schema(docs).update("docs", "", `'id':1,'n':2`, "body").update("docs", "", `'id':2,'n':1`, "body").delete("docs", `'id':3`))
	s.expect(`SELECT * FROM docs ORDER BY 1`, "1|2|one|m1 2|1|two|m2")
	s.refuses(tail(1).schema(docs).insert("docs", `'id':8,'n':1,'body':''`), "docs", "(n)=(1)")
}

func TestLogThatIsWrongAboutWhichRowsExist(t *testing.T) {
	s := newScene(t, docsTable+`CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b)); INSERT INTO pairs VALUES (1, 1)`)
	st := tail(0).schema(docs, shape("pairs", "*a int32", "*b int32")).update("docs", "", `'id':900,'body':'late'`).delete("docs", `'id':901`)
	for id := 1; id <= 300; id++ {
		st.insert("docs", fmt.Sprintf(`'id':%d,'body':'bulk'`, id))
	}
	s.write(st.insert("pairs", `'a':1,'b':1`).insert("pairs", `'a':1,'b':2`))
	s.expect(`SELECT body, count(*), count(*) FILTER (WHERE mine <> 'new') FROM docs GROUP BY 1 ORDER BY 1; SELECT count(*) FROM pairs`, "bulk|300|3 late|1|0 2")
}

func TestKeylessRowsOnceEach(t *testing.T) {
	onBoth(t, `CREATE TABLE parted (a int, b text, j json) PARTITION BY LIST (a);
		CREATE TABLE ones PARTITION OF parted FOR VALUES IN (1); CREATE TABLE rest PARTITION OF parted DEFAULT;
		CREATE TABLE plain (LIKE parted)`, func(s *scene) {
		tables := []*format.Table{shape("plain", "a int32", "b text", "j json"), shape("parted", "a int32", "b text", "j json")}
		const twin, other = `'a':1,'b':null,'j':'[1]'`, `'a':2,'b':'x','j':null`
		first := func() *stream {
			st := tail(0).schema(tables...)
			for _, table := range tables {
				st.insert(table.Name, twin).insert(table.Name, twin).insert(table.Name, twin).insert(table.Name, other)
			}
			return st.checkpoint()
		}
		s.write(first())
		replay := first()
		for _, table := range tables {
			replay.delete(table.Name, twin).delete(table.Name, twin).update(table.Name, other, `'a':3`)
		}
		s.write(replay)
		s.expect(`SELECT a, b FROM plain ORDER BY 1; SELECT a, b FROM parted ORDER BY 1`, `1|\N 3|\N 1|\N 3|\N`)
	})
}

func TestInheritingTableKeepsItsRows(t *testing.T) {
	s := newScene(t, `CREATE TABLE items (id int PRIMARY KEY, v text); CREATE TABLE heir () INHERITS (items); INSERT INTO heir VALUES (1, 'own'), (2, 'own')`)
	s.write(tail(0).schema(items).truncate("items").checkpoint().schema(items).update("items", "", `'id':1,'v':'a'`).delete("items", `'id':2`))
	s.expect(`SELECT * FROM items ORDER BY 1, 2`, "1|a 1|own 2|own")
}

func TestOnlyWholeTransactionsShow(t *testing.T) {
	s := newScene(t, "")
	// A schema frame makes the writer apply what it has, in the middle of the transaction.
	s.cut(tail(0).schema(items).insert("items", `'id':1`).checkpoint().insert("items", `'id':2`).schema(items))
	s.expect(`SELECT id FROM items`, "1")
}

func TestIdentityGeneratedAndSequences(t *testing.T) {
	onBoth(t, `CREATE TABLE g (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) STORED,
		ticket bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1))`, func(s *scene) {
		g := shape("g", "*id int32", "a int32", "b int32", "ticket int64")
		g.Fields[2].Generated = "a * 2"
		s.write(tail(0).schema(copying(g, "c1")).copy("g", `'id':50,'a':3,'b':6,'ticket':-5`).consistent("g"))
		s.expect(`INSERT INTO g (a) VALUES (0) RETURNING *`, "51|0|0|-6")
		s.write(tail(1).schema(g).update("g", "", `'id':50,'a':4,'ticket':-9`).checkpoint().schema(g).update("g", `'id':51`, `'id':60,'a':1,'ticket':-6`))
		s.expect(`INSERT INTO g (a) VALUES (0); SELECT * FROM g ORDER BY 1`, "50|4|8|-9 60|1|2|-6 61|0|0|-10")
		g.Fields[0].Sequence = &format.Sequence{Increment: 1, Last: new(int64(99))}
		s.write(tail(3).schema(g))
		s.expect(`INSERT INTO g (a) VALUES (0) RETURNING id; ALTER TABLE g ALTER b DROP EXPRESSION`, "100")
		s.refuses(tail(3).schema(g).update("g", "", `'id':50,'a':5,'ticket':-9`), "g.b", "generated")
	})
}

func TestTriggersStayQuietAndAsTheyWere(t *testing.T) {
	onBoth(t, `CREATE TABLE items (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE audit (n int);
		CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF items DEFAULT;
		CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (1); RETURN NULL; END';
		CREATE TRIGGER a BEFORE INSERT OR UPDATE OR DELETE ON items FOR EACH ROW EXECUTE FUNCTION tell();
		CREATE TRIGGER b AFTER INSERT ON items EXECUTE FUNCTION tell(); ALTER TABLE items ENABLE ALWAYS TRIGGER b;
		CREATE TRIGGER c AFTER INSERT ON low FOR EACH ROW EXECUTE FUNCTION tell(); ALTER TABLE low DISABLE TRIGGER c;
		CREATE TRIGGER d AFTER INSERT ON low FOR EACH ROW EXECUTE FUNCTION tell(); ALTER TABLE low ENABLE REPLICA TRIGGER d`, func(s *scene) {
		s.write(tail(0).schema(copying(items, "c1")).copy("items", `'id':1,'v':'a'`).consistent("items").update("items", `'id':1`, `'id':11`, "v"))
		s.Set("TR_TARGET=" + s.db.Server.URL("postgres", s.db.Name))
		s.write(tail(2).schema(items).insert("items", `'id':2,'v':'b'`))
		s.expect(`TABLE low; TABLE high; SELECT count(*) FROM audit`, "2|b 11|a 0")
		s.expect(`SELECT tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1`, "a|O a|O a|O b|A c|D d|R")
	})
}

var (
	teams  = shape("teams", "*id int32", "boss int32")
	people = shape("people", "*id int32", "team int32")
)

const (
	cycle = `CREATE TABLE teams (id int PRIMARY KEY, boss int);
		CREATE TABLE people (id int PRIMARY KEY, team int REFERENCES teams ON DELETE CASCADE ON UPDATE CASCADE);
		ALTER TABLE teams ADD FOREIGN KEY (boss) REFERENCES people DEFERRABLE INITIALLY DEFERRED;
		COMMENT ON CONSTRAINT people_team_fkey ON people IS 'kept';`
	cycleRows = `SELECT * FROM teams ORDER BY 1; SELECT * FROM people ORDER BY 1;`
	cycleKeys = `SELECT convalidated, confdeltype, condeferred, obj_description(oid) FROM pg_constraint WHERE contype = 'f' ORDER BY conname`
	cycleKept = `t|c|f|kept t|a|t|\N`
)

func startCycle(s *scene) {
	st := tail(0).schema(copying(teams, "c1"), copying(people, "c1"))
	s.write(st.copy("people", `'id':10,'team':1`, `'id':20,'team':2`).copy("teams", `'id':1,'boss':10`, `'id':2,'boss':20`).consistent("teams", "people"))
}

func TestForeignKeysInACycle(t *testing.T) {
	onBoth(t, cycle, func(s *scene) {
		startCycle(s)
		st := tail(1).schema(teams, people).delete("teams", `'id':2`).update("people", "", `'id':20,'team':3`).insert("teams", `'id':3,'boss':20`)
		s.write(st)
		s.expect(cycleRows, "1|10 3|20 10|1 20|3")
		// The parent goes in one part of a transaction, and its child leaves it in the next.
		st = tail(2).schema(teams, people).delete("teams", `'id':3`).insert("teams", `'id':4,'boss':30`).schema(teams)
		s.write(st.update("people", "", `'id':20`, "team").update("people", "", `'id':20,'team':4`).insert("people", `'id':30,'team':4`))
		s.expect(cycleRows, "1|10 4|30 10|1 20|4 30|4")
		// The source still has team 4's people, so the cascade must not take them.
		s.refuses(tail(3).schema(teams, people).delete("teams", `'id':4`), "people_team_fkey")
		s.refuses(tail(3).schema(teams, people).insert("people", `'id':40,'team':9`), "people", "(team)=(9)")
		st = tail(3).schema(teams, people).insert("teams", `'id':7`).truncate("teams").truncate("people")
		s.write(st.insert("teams", `'id':1,'boss':10`).insert("people", `'id':10,'team':1`))
		s.expect(cycleRows+cycleKeys, "1|10 10|1 "+cycleKept)
	})
}

func TestForeignKeyWaitsForACopy(t *testing.T) {
	s := newScene(t, cycle)
	startCycle(s)
	again := copying(teams, "c2")
	s.cut(tail(1).schema(again, people).copy("teams", `'id':1,'boss':10`).insert("people", `'id':30,'team':3`).checkpoint())
	s.expect(cycleRows, "1|10 2|20 10|1 20|2 30|3")
	again.Copy.Resumed = true
	s.write(tail(2).schema(again, people).delete("people", `'id':20`).checkpoint().copy("teams", `'id':3,'boss':30`).consistent("teams"))
	s.expect(cycleRows+cycleKeys, "1|10 3|30 10|1 30|3 "+cycleKept)
}

func TestForeignKeyWhenACopyStartsAndEndsWithinChanges(t *testing.T) {
	s := newScene(t, cycle)
	startCycle(s)
	again := copying(teams, "c2")
	s.cut(tail(1).schema(teams, people).insert("people", `'id':30,'team':3`).schema(again).copy("teams", `'id':1,'boss':10`).checkpoint())
	again.Copy.Resumed = true
	st := tail(2).schema(again, people).checkpoint().delete("people", `'id':20`).insert("people", `'id':40,'team':3`)
	s.write(st.copy("teams", `'id':3,'boss':30`).consistent("teams"))
	s.expect(cycleRows+cycleKeys, "1|10 3|30 10|1 30|3 40|3 "+cycleKept)
}

func TestForeignKeyOfAPartitionedTableWaitsForACopy(t *testing.T) {
	onBoth(t, `CREATE TABLE items (id int PRIMARY KEY, v text); CREATE TABLE uses (id int PRIMARY KEY, item int REFERENCES items) PARTITION BY RANGE (id);
		CREATE TABLE all_uses PARTITION OF uses DEFAULT; COMMENT ON CONSTRAINT uses_item_fkey ON uses IS 'mine'`, func(s *scene) {
		before := s.db.SQL(shopDefinitions)
		uses, again := shape("uses", "*id int32", "item int32"), copying(items, "c2")
		s.write(tail(0).schema(copying(items, "c1"), copying(uses, "c1")).consistent("items", "uses"))
		s.cut(tail(1).schema(again, uses).checkpoint().insert("uses", `'id':1,'item':7`).copy("items", `'id':6`).checkpoint())
		again.Copy.Resumed = true
		s.write(tail(3).schema(again, uses).copy("items", `'id':7`).consistent("items"))
		s.expect(`TABLE uses`, "1|7")
		testbed.Equal(s.t, s.db.SQL(shopDefinitions), before)
	})
}

func TestSoftDelete(t *testing.T) {
	s := newScene(t, "")
	const rows = `SELECT id, v, _deleted_at IS NOT NULL FROM items ORDER BY 1`
	st := tail(0).schema(copying(items, "c1")).copy("items", `'id':1,'v':'a'`, `'id':2,'v':'b'`).consistent("items")
	s.write(st.delete("items", `'id':1`).delete("items", `'id':9`), "--soft-delete")
	s.expect(rows, "1|a|t 2|b|f")
	s.write(tail(2).schema(items).truncate("items").insert("items", `'id':1,'v':'back'`), "--soft-delete")
	s.expect(rows, "1|back|f 2|b|t")
	s.write(tail(3).schema(copying(items, "c2")).copy("items", `'id':2,'v':'c'`).consistent("items"), "--soft-delete")
	s.expect(rows, "1|back|t 2|c|f")
}

// TestRandomChanges keeps a model of a table whose keys and unique values are often reused.
func TestRandomChanges(t *testing.T) {
	s := newScene(t, `CREATE TABLE docs (id int PRIMARY KEY, n int UNIQUE, body text NOT NULL)`)
	const keys = 30
	type row struct{ n, body int }
	random, model, used := rand.New(rand.NewPCG(1, 2)), map[int]row{}, map[int]bool{}
	st := tail(0).schema(docs)
	for step := range 3000 {
		id, to, n := random.IntN(keys), random.IntN(keys), random.IntN(2*keys)
		old, exists := model[id]
		if _, taken := model[to]; taken {
			to = id
		}
		switch {
		case used[n]:
			continue
		case !exists:
			st.insert("docs", fmt.Sprintf(`'id':%d,'n':%d,'body':'%d'`, id, n, step))
			model[id], used[n] = row{n, step}, true
		case random.IntN(4) == 0:
			st.delete("docs", fmt.Sprintf(`'id':%d`, id))
			delete(model, id)
			used[old.n] = false
		default:
			st.update("docs", fmt.Sprintf(`'id':%d`, id), fmt.Sprintf(`'id':%d,'n':%d`, to, n), "body")
			delete(model, id)
			model[to], used[old.n], used[n] = row{n, old.body}, false, true
		}
		if random.IntN(8) == 0 {
			st.checkpoint().schema(docs)
		}
	}
	s.write(st)
	var want []string
	for id := range keys {
		if r, exists := model[id]; exists {
			want = append(want, fmt.Sprintf("%d|%d|%d", id, r.n, r.body))
		}
	}
	s.expect(`SELECT * FROM docs ORDER BY 1`, strings.Join(want, " "))
}

func TestReaderThatLocksInAnotherOrderIsNoDeadlock(t *testing.T) {
	s := newScene(t, `CREATE TABLE items (id int PRIMARY KEY, v text); CREATE TABLE uses (item int REFERENCES items)`)
	uses := shape("uses", "item int32")
	for _, order := range [][2]string{{"items", "uses"}, {"uses", "items"}} {
		reader := s.Start(fmt.Sprintf(`psql -Xq -v ON_ERROR_STOP=1 "$TR_TARGET" -c 'BEGIN; TABLE %s' -c '\! touch began; until [ -e go ]; do sleep 0.02; done' \
			-c 'TABLE %s; COMMIT'`, order[0], order[1]))
		s.OK("until [ -e began ]; do sleep 0.02; done")
		st := once("pg").schema(copying(items, "c1"), copying(uses, "c1")).copy("items", `'id':1`).copy("uses", `'item':1`)
		writer := s.Start(s.command(st.end(), []string{"--mode replace"}))
		s.db.Await(`SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'`, "t")
		s.OK("touch go")
		reader.Ends(0)
		writer.Ends(0)
		s.OK("rm began go")
	}
}
