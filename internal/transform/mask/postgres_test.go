package mask_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/testbed"
)

func copied(table, row string) string {
	return fmt.Sprintf(`{"op":"insert","table":"public.%s","row":%s`, table, row)
}

func TestAPostgresDatabaseLeavesNoTrace(t *testing.T) {
	t.Parallel()
	db := testbed.NewPostgres(t)
	db.SQL(`
		CREATE TYPE mood AS ENUM ('secret mood');
		CREATE DOMAIN address AS text CHECK (VALUE LIKE '%@%');
		CREATE TABLE users (
			email  address PRIMARY KEY CHECK (email <> 'secret@check'),
			nick   varchar(8) UNIQUE DEFAULT 'secret',
			code   char(10),
			ip     inet,
			tags   text[],
			attrs  jsonb,
			mood   mood,
			size   int GENERATED ALWAYS AS (length(nick || 'secret')) STORED,
			joined date);
		CREATE INDEX ON users (joined) WHERE nick <> 'secret';
		CREATE TABLE orders (id int PRIMARY KEY, email text REFERENCES users);
		INSERT INTO users VALUES ('secret@example.test', 'secret', 'secret', '192.0.2.7', '{secret,NULL}', '{"secret":1}', 'secret mood', DEFAULT, '2024-02-29');
		INSERT INTO orders VALUES (1, 'secret@example.test')`)
	sh := testbed.NewShell(t, append(db.Variables(), "TR_MASK_KEY="+secret)...)

	bare := parse(t, sh.OK("tr-read pg | tr-map mask --text"))
	testbed.Equal(t, bare.masked("users"), "email nick code ip tags attrs size")

	r := sh.Ends("tr-read pg | tr-map mask 'users.*' email --keep joined -v --text", 0)
	wantNoTrace(t, r, "secret", "192.0.2.7")
	out := parse(t, r.Stdout)
	testbed.Equal(t, out.list("users", func(f format.Field) string { return f.Native }), "text character varying(8) text[] jsonb date")
	testbed.Equal(t, out.definitions("users")+"/"+out.definitions("orders"), "/orders_email_fkey")

	email, word := hmacOf(t, "secret@example.test"), hmacOf(t, "secret")
	for _, want := range []string{
		copied("orders", fmt.Sprintf(`{"id":1,"email":%q}`, email)),
		copied("users", fmt.Sprintf(`{"email":%q,"nick":%q,"code":%q,"ip":%q,"tags":[%q,null],"attrs":%q,"mood":%q,"size":%q,"joined":"2024-02-29"}`,
			email, word[:8], word[:10], hmacOf(t, "192.0.2.7"), word, strconv.Quote(hmacOf(t, `{"secret": 1}`)), hmacOf(t, "secret mood"), hmacOf(t, "12"))),
	} {
		if !strings.Contains(r.Stdout, want) {
			t.Errorf("no row starts with\n%s\nin:\n%s", want, r.Stdout)
		}
	}
}
