package target_test

import (
	"fmt"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func manyItems(st *stream) *stream {
	for id := range 1500 {
		st.copy("items", fmt.Sprintf(`'id':%d,'v':'%[1]d'`, id))
	}
	return st
}

const analyzed = `SELECT count(*) FROM pg_stats WHERE tablename = 'items'`

func TestNewTableOfATailIsAnalyzedAndLeftToAutovacuum(t *testing.T) {
	s := newScene(t, "")
	s.write(manyItems(tail(0).schema(copying(items, "c1"))).consistent("items"))
	s.expect(analyzed+`; SELECT reloptions IS NULL FROM pg_class WHERE relname = 'items'`, "2 t")
}

func TestEmptyTableIsWrittenOnceAndShowsAtTheEnd(t *testing.T) {
	onBoth(t, `CREATE TABLE items (id serial PRIMARY KEY, v text);
		CREATE FUNCTION bend() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = ''bent''; RETURN NEW; END';
		CREATE TRIGGER bend BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION bend()`, func(s *scene) {
		job, send := s.live(manyItems(copyOfItems()).checkpoint())
		send()
		s.db.Await(`SELECT pg_relation_size('items') > 0`, "t")
		s.expect(`SELECT count(*) FROM items;`+loadTables, "0 0")
		job.Kill()
		s.cut(manyItems(copyOfItems()).checkpoint())
		s.expect(`SELECT count(*) FROM items`, "0")
		s.write(manyItems(copyOfItems()))
		s.expect(`SELECT count(*) FROM items WHERE v = id::text; SELECT nextval('items_id_seq');
			SELECT tgenabled FROM pg_trigger WHERE tgname = 'bend'`, "1500 1500 O")
	})
}

func TestIndexesOfAnEmptyTableAreBuiltAfterwards(t *testing.T) {
	onBoth(t, `CREATE TABLE items (id int PRIMARY KEY, v text CONSTRAINT used UNIQUE); CREATE TABLE notes (v text REFERENCES items (v));
		CREATE UNIQUE INDEX lowered ON items (lower(v)) WHERE id >= 0; CREATE INDEX noted ON items (v, id); COMMENT ON INDEX noted IS 'mine'`, func(s *scene) {
		before := s.db.SQL(shopDefinitions)
		newest := s.db.SQL(`SELECT 'noted'::regclass::oid`)
		first := copying(items, "c1")
		s.Ends(s.command(manyItems(once("other").schema(first)).copy("items", `'id':2000,'v':'a'`, `'id':2001,'v':'A'`).end(), nil), 1, "items", "lowered")
		s.write(manyItems(tail(0).schema(first)).consistent("items"))
		testbed.Equal(s.t, s.db.SQL(shopDefinitions), before)
		s.expect(`SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = 'items'::regclass AND indexrelid > `+newest+` ORDER BY 1`, "items_pkey lowered")
		s.expect(`SELECT count(*) FROM items;`+analyzed, "1500 2")
	})
}
