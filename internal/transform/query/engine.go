package query

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"modernc.org/sqlite"

	"github.com/trpipe/trpipe/format"
)

// connection is what is needed of the library's, which has no exported type.
type connection interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
	sqlite.AuthorizerRegisterer
	ColumnInfo(query string) ([]sqlite.ColumnInfo, error)
}

// engine is one database in memory. Its t takes the shape of whichever table is in hand.
type engine struct {
	connection
	source
	// selects counts the SELECTs of the last statement compiled, and denied says that it would have done something else.
	selects int
	denied  bool
}

func openEngine() (*engine, error) {
	e, d := &engine{}, &sqlite.Driver{}
	err := errors.Join(d.RegisterModule("batch", &e.source), registerGuards(d))
	for _, kind := range orderedKinds {
		err = errors.Join(err, d.RegisterCollationUtf8(kind.String(), e.collation(kind)))
	}
	if err != nil {
		return nil, err
	}
	// Without _dqs, a misspelt name in double quotes would be taken as text.
	conn, err := d.Open(":memory:?_dqs=0&_pragma=temp_store(memory)")
	if err != nil {
		return nil, err
	}
	e.connection = conn.(connection)
	return e, nil
}

// use gives t a table's columns.
func (e *engine) use(t *format.Table) error {
	if e.table == t {
		return nil
	}
	e.table = t
	if err := e.RegisterAuthorizer(nil); err != nil {
		return err
	}
	_, err := e.ExecContext(context.Background(), "DROP TABLE IF EXISTS t; CREATE VIRTUAL TABLE t USING batch", nil)
	return errors.Join(err, e.RegisterAuthorizer(e.authorize))
}

func (e *engine) authorize(action sqlite.AuthorizerActionCode, table, function, _, _ string) sqlite.AuthorizerReturnCode {
	switch {
	case action == sqlite.AuthSelect:
		e.selects++
	case action == sqlite.AuthRead && table == "t", action == sqlite.AuthFunction && function != "load_extension":
	default:
		e.denied = true
		return sqlite.AuthorizerDeny
	}
	return sqlite.AuthorizerOK
}

// each runs a statement. The values last until visit returns.
func (e *engine) each(statement string, visit func([]driver.Value) error) error {
	rows, err := e.QueryContext(context.Background(), statement, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	values := make([]driver.Value, len(rows.Columns()))
	for err == nil {
		if err = rows.Next(values); err == nil {
			err = visit(values)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// instruction is one step of SQLite's program for a statement.
type instruction struct {
	opcode         string
	p1, p2, p3, p5 int
	p4             string
}

func (e *engine) explain(statement string) (program []instruction, err error) {
	err = e.each("EXPLAIN "+statement, func(v []driver.Value) error {
		number := func(i int) int { n, _ := v[i].(int64); return int(n) }
		p4, _ := v[5].(string)
		program = append(program, instruction{opcode: fmt.Sprint(v[1]), p1: number(2), p2: number(3), p3: number(4), p4: p4, p5: number(6)})
		return nil
	})
	return program, err
}
