package compute_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trpipe/trpipe/internal/testbed"
)

// spelt is one expression in both languages.
type spelt struct{ expr, sql string }

func randomNumber(r *rand.Rand, depth int) spelt {
	if depth == 0 {
		leaves := []string{"n", "amount", "wide", "3", "(-7)", "0.25", "(-0.005)", "9007199254740993.0"}
		leaf := leaves[r.IntN(len(leaves))]
		return spelt{leaf, leaf + "::numeric"}
	}
	a, b, c := randomNumber(r, depth-1), randomNumber(r, r.IntN(depth)), randomNumber(r, 0)
	forms := []spelt{
		{"(A + B)", "(A + B)"}, {"(A - B)", "(A - B)"}, {"(A * B)", "(A * B)"}, {"(A % 0.7)", "(A % 0.7)"}, {"(-A)", "(- A)"},
		{"(A ** 3)", "(A * A * A)"}, {"abs(A)", "abs(A)"}, {"round(A, 1)", "round(A, 1)"}, {"floor(A)", "floor(A)"}, {"ceil(A)", "ceil(A)"},
		{"max(A, B)", "greatest(A, B)"}, {"min(A, B)", "least(A, B)"}, {"(A ?? B)", "coalesce(A, B)"},
		{"(A < B ? C : A)", "(CASE WHEN A < B THEN C ELSE A END)"}, {"(not (A == C || paid) ? B : C)", "(CASE WHEN NOT (A = C OR paid) THEN B ELSE C END)"},
	}
	form := forms[r.IntN(len(forms))]
	return spelt{
		strings.NewReplacer("A", a.expr, "B", b.expr, "C", c.expr).Replace(form.expr),
		strings.NewReplacer("CASE", "CASE", "A", a.sql, "B", b.sql, "C", c.sql).Replace(form.sql),
	}
}

func TestRandomArithmeticAgreesWithPostgres(t *testing.T) {
	_, sh := saved(t)
	db := testbed.NewPostgres(t)
	r := rand.New(rand.NewPCG(1, 2))
	var assignments string
	var checks []string
	for i := range 300 {
		e := randomNumber(r, 3)
		assignments += " " + quote(fmt.Sprintf("x%d=%s", i, e.expr))
		checks = append(checks, fmt.Sprintf("(%s, x%d IS DISTINCT FROM %s)", quote(e.expr), i, e.sql))
	}
	sh.OK("tr-map set" + assignments + " < in | tr-write pg " + quote(db.URL))
	expect(t, "expressions that differ", db.SQL("SELECT DISTINCT expr FROM things, LATERAL (VALUES "+strings.Join(checks, ", ")+") v(expr, differs) WHERE differs"), "")
}
