package expression

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/transform/rowwise"
)

type compiler struct {
	*machine
	table    *format.Table
	source   string
	at       ast.Node
	refusal  error
	reads    []int
	volatile bool
	// variables are those of let, and # for the element in hand, the innermost last.
	variables []variable
}

type variable struct {
	name string
	node
}

func (c *compiler) compile(tree ast.Node) node {
	outer := c.at
	c.at = tree
	defer func() { c.at = outer }()
	switch n := tree.(type) {
	case *ast.NilNode:
		return null
	case *ast.BoolNode:
		return constant(boolType, boolean(n.Value))
	case *ast.IntegerNode:
		return integer(int64(n.Value))
	case *ast.FloatNode:
		return c.decimalLiteral(n)
	case *ast.StringNode:
		if !utf8.ValidString(n.Value) {
			return c.refuse("the text is not valid UTF-8")
		}
		return constant(textType, present([]byte(n.Value)))
	case *ast.BytesNode:
		return constant(format.Type{Kind: format.Bytes}, present(n.Value))
	case *ast.IdentifierNode:
		return c.name(n.Value)
	case *ast.PointerNode:
		return c.name("#" + n.Name)
	case *ast.UnaryNode:
		return c.unary(n.Operator, c.compile(n.Node))
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.choose(c.truth(c.compile(n.Cond)), c.compile(n.Exp1), c.compile(n.Exp2))
	case *ast.ChainNode:
		return c.compile(n.Node)
	case *ast.PredicateNode:
		return c.compile(n.Node)
	case *ast.MemberNode:
		return c.member(n)
	case *ast.SliceNode:
		return c.slice(n)
	case *ast.ArrayNode:
		return c.array(c.compileAll(n.Nodes))
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		return c.callOrMethod(n)
	case *ast.VariableDeclaratorNode:
		return c.let(n)
	}
	return c.refuse("tr-map does not have this part of the language")
}

func (c *compiler) compileAll(trees []ast.Node) []node {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.compile(tree)
	}
	return nodes
}

func integer(n int64) node { return constant(intType, format.AppendInt(nil, n, 8)) }

// decimalLiteral reads the digits again, since the parser has made a float of them.
func (c *compiler) decimalLiteral(n *ast.FloatNode) node {
	spelling := strings.ReplaceAll(string([]rune(c.source)[n.Location().From:n.Location().To]), "_", "")
	spelling = strings.NewReplacer(".e", "e", ".E", "e").Replace(strings.TrimSuffix("0"+spelling, "."))
	value, err := format.ParseText(nil, decimalType, []byte(spelling))
	if err != nil {
		return c.refuse("%w", err)
	}
	return constant(decimalType, value)
}

func (c *compiler) name(name string) node {
	for _, v := range slices.Backward(c.variables) {
		if v.name == name {
			return v.node
		}
	}
	if strings.EqualFold(name, "null") && c.table.Index(name) < 0 {
		return null
	}
	return c.column(name)
}

func (c *compiler) column(name string) node {
	i, m := c.table.Index(name), c.machine
	if i < 0 {
		return c.refuse("%w %q%s", ErrNoColumn, name, names.Nearest(name, c.table.Names()))
	}
	c.reads = append(c.reads, i)
	f := c.table.Fields[i]
	return node{Type: f.Type, nullable: f.Nullable, eval: func() []byte {
		column := &m.columns[i]
		switch column.Mark(m.row) {
		case format.Present:
			return present(column.Value(m.row))
		case format.Unchanged:
			m.blamed, m.failure = i, rowwise.ErrUnchanged
		}
		return nil
	}}
}

// let works its value out once for each row, wherever it is used.
func (c *compiler) let(n *ast.VariableDeclaratorNode) node {
	value := c.compile(n.Value)
	var held []byte
	named := value
	if !value.constant {
		named.eval = func() []byte { return held }
	}
	body := c.within(variable{n.Name, named}, n.Expr)
	result := c.derive(body.Type, []node{value, body}, func() []byte {
		held = value.eval()
		return body.eval()
	})
	result.nullable = body.nullable
	return result
}

func (c *compiler) within(v variable, tree ast.Node) node {
	c.variables = append(c.variables, v)
	defer func() { c.variables = c.variables[:len(c.variables)-1] }()
	return c.compile(tree)
}

func (c *compiler) unary(operator string, n node) node {
	switch operator {
	case "-":
		return c.negate(n)
	case "+":
		return c.number(n)
	}
	return c.strict(boolType, func(dst []byte, v [][]byte) ([]byte, error) { return append(dst, v[0][0]^1), nil }, c.truth(n))
}

func (c *compiler) binary(n *ast.BinaryNode) node {
	left := c.compile(n.Left)
	if n.Operator == "in" {
		return c.in(left, n.Right)
	}
	right := c.compile(n.Right)
	switch n.Operator {
	case "and", "&&":
		return c.logic(0, left, right)
	case "or", "||":
		return c.logic(1, left, right)
	case "==", "!=", "<", "<=", ">", ">=":
		return c.compare(n.Operator, left, right)
	case "??":
		return c.coalesce(left, right)
	case "+", "-", "*", "/", "%":
		return c.arithmetic(n.Operator[0], left, right)
	case "**", "^":
		return c.power(left, right)
	case "matches":
		return c.matches(left, right)
	case "contains", "startsWith", "endsWith":
		return c.search(n.Operator, left, right)
	}
	return c.refuse("a range can only follow the word in")
}

// logic is SQL's AND, which 0 decides, or its OR, which 1 decides.
func (c *compiler) logic(decider byte, operands ...node) node {
	for i := range operands {
		operands[i] = c.truth(operands[i])
	}
	return c.derive(boolType, operands, func() []byte {
		result := boolean(decider == 0)
		for i := range operands {
			if value := operands[i].eval(); value == nil {
				result = nil
			} else if value[0] == decider {
				return value
			}
		}
		return result
	})
}

func (c *compiler) coalesce(left, right node) node {
	both := c.unify(left, right)
	first, second := both[0].eval, both[1].eval
	n := c.derive(both[0].Type, both, func() []byte {
		if value := first(); value != nil {
			return value
		}
		return second()
	})
	n.nullable = both[0].nullable && both[1].nullable
	return n
}

func (c *compiler) choose(condition, then, otherwise node) node {
	both := c.unify(then, otherwise)
	n := c.derive(both[0].Type, []node{condition, both[0], both[1]}, func() []byte {
		if IsTrue(condition.eval()) {
			return both[0].eval()
		}
		return both[1].eval()
	})
	n.nullable = both[0].nullable || both[1].nullable
	return n
}

// IsTrue reports whether a condition's result is true, rather than false or NULL.
func IsTrue(value []byte) bool { return value != nil && value[0] != 0 }
