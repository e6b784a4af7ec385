package reshape

import (
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

func TestRenamedTableCanBeWrittenBesideItsSource(t *testing.T) {
	t.Parallel()
	db := testbed.NewPostgres(t)
	db.SQL("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)")
	sh := testbed.NewShell(t, db.Variables()...)
	sh.OK("tr-read pg | tr-map rename-table a=b | tr-write pg")
	testbed.Equal(t, db.SQL("TABLE b"), "1")
	sh.Ends("tr-read pg | tr-map rename-table a=b b=c | tr-write pg", 2, "public.b", "onto itself")
}
