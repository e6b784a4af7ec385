package function_test

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const orders = `CREATE TABLE orders (id bigint PRIMARY KEY, status text NOT NULL, amount numeric(12, 2) NOT NULL, email text NOT NULL);
	INSERT INTO orders VALUES (1, 'paid', 19.99, 'a@x'), (2, 'new', 100.10, 'b@x'), (3, 'paid', 7, 'c@x');`

// bed is a shell whose tr-read pg reads source, and whose tr-write pg writes target.
type bed struct {
	*testbed.Shell
	source, target *testbed.Postgres
}

func newBed(t *testing.T, setup string) *bed {
	t.Parallel()
	b := &bed{source: testbed.NewPostgres(t), target: testbed.NewPostgres(t)}
	b.source.SQL(setup)
	b.Shell = testbed.NewShell(t, "TR_SOURCE="+b.source.URL, "TR_TARGET="+b.target.URL)
	return b
}

// script writes f.js, whose function has these statements and then returns its message m. d is m.data.
func (b *bed) script(statements string) {
	b.Write("f.js", "function transform(m) { var d = m.data;\n"+statements+"\nreturn m }")
}

// rows returns the plain rows that an operation makes of the source.
func (b *bed) rows(operation string) string {
	return b.OK("tr-read pg | tr-map " + operation + " | tr-write file -")
}

func (b *bed) fails(operation string, code int, mentions ...string) testbed.Result {
	return b.Ends("tr-read pg | tr-map "+operation+" | tr-write null", code, mentions...)
}
