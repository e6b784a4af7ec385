// Package expression runs expr-lang expressions on the stream's own values.
//
// The library parses. Its machine is not used, as it has no decimals, wraps integers, fails on nil
// and boxes each value: the tree is checked against a table's types, and becomes closures instead.
package expression

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

// ErrNoColumn is wrapped by the error for a name that the table lacks.
var ErrNoColumn = errors.New("no column")

// Expression is parsed, and not yet tied to a table.
type Expression struct {
	source string
	root   ast.Node
}

// Parse reads an expression. Its errors, and those of Compile, show the place.
func Parse(source string) (*Expression, error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, err
	}
	return &Expression{source: source, root: tree.Node}, nil
}

// String spells the expression.
func (e *Expression) String() string { return e.source }

// Program is an expression for the rows of one shape of a table. It is for one goroutine.
type Program struct {
	Type     format.Type
	Nullable bool
	// Reads has the places of the columns that it uses.
	Reads []int
	// Volatile says that it reads the clock.
	Volatile bool

	eval func() []byte
	*machine
}

// machine is what the closures share.
type machine struct {
	columns []format.Column
	row     int
	now     []byte
	// failure is the row's first error. What fails gives NULL, so that no closure has to pass errors on.
	failure error
	blamed  int
}

func (m *machine) fail(err error) []byte {
	if m.failure == nil {
		m.failure = err
	}
	return nil
}

// Compile checks the expression against a table. If as has a kind, the result is converted to it, exactly.
func (e *Expression) Compile(t *format.Table, as format.Type) (*Program, error) {
	return e.compile(t, func(c *compiler, n node) node {
		if as.Kind == 0 {
			return n
		}
		return c.fit(n, as)
	})
}

// Condition is Compile for an expression that must be true or false.
func (e *Expression) Condition(t *format.Table) (*Program, error) {
	return e.compile(t, (*compiler).truth)
}

func (e *Expression) compile(t *format.Table, finish func(*compiler, node) node) (*Program, error) {
	c := &compiler{machine: &machine{}, table: t, source: e.source, at: e.root}
	n := finish(c, c.compile(e.root))
	if c.refusal != nil {
		return nil, c.refusal
	}
	slices.Sort(c.reads)
	return &Program{Type: n.Type, Nullable: n.nullable, Reads: slices.Compact(c.reads), Volatile: c.volatile, eval: n.eval, machine: c.machine}, nil
}

// Load gives the program the rows of a batch, and the time.
func (p *Program) Load(columns []format.Column) {
	p.columns, p.now = columns, format.MomentOfMicros(time.Now().UnixMicro()).Append(p.now[:0])
}

// Run returns a row's result, which is nil for NULL and lasts until the next call.
func (p *Program) Run(row int) ([]byte, *rowwise.Failure) {
	p.row, p.failure, p.blamed = row, nil, -1
	value := p.eval()
	if p.failure != nil {
		return nil, &rowwise.Failure{Row: row, Column: p.blamed, Err: p.failure}
	}
	return value, nil
}

// node is a compiled part of an expression. The type of nil has no kind.
type node struct {
	format.Type
	// eval returns a value as a column would hold it, or nil for NULL. It may reuse its buffer.
	eval     func() []byte
	nullable bool
	// constant says that it is the same for every row. Constant text takes the type of what it meets.
	constant bool
}

var (
	boolType      = format.Type{Kind: format.Bool}
	intType       = format.Type{Kind: format.Int64}
	floatType     = format.Type{Kind: format.Float64}
	decimalType   = format.Type{Kind: format.Decimal}
	textType      = format.Type{Kind: format.Text}
	jsonType      = format.Type{Kind: format.JSON}
	spanType      = format.Type{Kind: format.Interval}
	instantType   = format.Type{Kind: format.TimestampTZ, Scale: 6}
	yes, no, none = []byte{1}, []byte{0}, []byte{}
	null          = constant(format.Type{}, nil)
)

func constant(t format.Type, value []byte) node {
	return node{Type: t, eval: func() []byte { return value }, nullable: value == nil, constant: true}
}

func boolean(truth bool) []byte {
	if truth {
		return yes
	}
	return no
}

// present keeps an empty value from being taken for NULL.
func present(value []byte) []byte {
	if value == nil {
		return none
	}
	return value
}

func (n node) typeName() string {
	if n.Kind == 0 {
		return "nil"
	}
	return n.Kind.String()
}

// refuse notes the first mistake, at the part being compiled. Compiling goes on with nil in its place.
func (c *compiler) refuse(message string, args ...any) node {
	if c.refusal == nil {
		cause := fmt.Errorf(message, args...)
		c.refusal = (&file.Error{Location: c.at.Location(), Message: cause.Error(), Prev: cause}).Bind(file.NewSource(c.source))
	}
	return null
}

// strict makes a node that is NULL if any operand is. compute appends its result to dst, or returns nil for NULL.
func (c *compiler) strict(t format.Type, compute func(dst []byte, values [][]byte) ([]byte, error), operands ...node) node {
	m, values, buffer := c.machine, make([][]byte, len(operands)), make([]byte, 0, 16)
	return c.derive(t, operands, func() []byte {
		for i := range operands {
			if values[i] = operands[i].eval(); values[i] == nil {
				return nil
			}
		}
		result, err := compute(buffer[:0], values)
		if err != nil {
			return m.fail(err)
		}
		if cap(result) > cap(buffer) {
			buffer = result
		}
		return result
	})
}

// derive makes a node of operands, and works it out at once if they are all constant.
func (c *compiler) derive(t format.Type, operands []node, eval func() []byte) node {
	if slices.ContainsFunc(operands, func(n node) bool { return !n.constant }) {
		return node{Type: t, eval: eval, nullable: slices.ContainsFunc(operands, func(n node) bool { return n.nullable })}
	}
	var value []byte
	if c.refusal == nil {
		value = eval()
	}
	if c.failure != nil {
		c.refuse("%w", c.failure)
	}
	return constant(t, slices.Clone(value))
}

// maybe marks a node that can be NULL though its operands are not.
func maybe(n node) node {
	n.nullable = n.nullable || !n.constant
	return n
}
