package query

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trpipe/trpipe/format"
)

const perBatch = "would act on each batch by itself, and not on the table"

var (
	errDecimalArithmetic = errors.New("SQLite would compute with a decimal as a float: " +
		"use tr-map set, which is exact, or ask for a float with CAST(column AS REAL)")
	errTimeArithmetic = errors.New("SQLite would take a time, an interval or a uuid for a number: use unixepoch() or tr-map set")
	errComparison     = errors.New("SQLite would not compare a decimal, a time or a uuid by its value here: " +
		"put the bare column on the left, or use tr-map filter")
	errTextArithmetic  = errors.New("SQLite would take text that is no number for 0: say which number it is with CAST(… AS INTEGER) or CAST(… AS REAL)")
	errNumeral         = errors.New("a number inside JSON never equals text in SQLite: leave out the quotes, or use CAST(… AS TEXT)")
	errFloatComparison = errors.New("SQLite would compare a decimal with a computed float, which is not exact: write the number out, or use tr-map filter")
	errCast            = errors.New("SQLite can only CAST to INTEGER, REAL, TEXT and BLOB: for other types go on with tr-map cast")
)

// analysis is what SQLite's own program shows of a statement. It follows each register's sort along every path.
// An instruction that it does not know is refused, so what it accepts is a function of one row.
type analysis struct {
	// results has the sort of each result column.
	results         []sort
	reads           []int
	drops, volatile bool

	table   *format.Table
	program []instruction
	// collated has the cursors of IN lists that are ordered by one of our collations.
	collated map[int]bool
}

type registers map[int]sort

func analyse(t *format.Table, program []instruction) (*analysis, error) {
	a := &analysis{table: t, program: program, collated: map[int]bool{}}
	if err := a.checkShape(); err != nil {
		return nil, err
	}
	before, pending := make([]registers, len(program)), []int{0}
	before[0] = registers{}
	for len(pending) > 0 {
		at := pending[0]
		pending = pending[1:]
		r := maps.Clone(before[at])
		if err := a.step(program[at], r); err != nil {
			return nil, err
		}
		for _, next := range a.successors(at) {
			grew := before[next] == nil
			if grew {
				before[next] = registers{}
			}
			for register, s := range r {
				grew = grew || !s.within(before[next][register])
				before[next][register] |= s
			}
			if grew && !slices.Contains(pending, next) {
				pending = append(pending, next)
			}
		}
	}
	return a, nil
}

const (
	comparisons = "Eq Ne Lt Le Gt Ge"
	branches    = comparisons + " If IfNot IsNull NotNull IsType Found NotFound Rewind Next Once Gosub VFilter VNext"
)

func (a *analysis) successors(at int) []int {
	switch in := a.program[at]; {
	case in.opcode == "Halt":
		return nil
	case in.opcode == "Init" || in.opcode == "Goto":
		return []int{in.p2}
	case listed(in.opcode, branches):
		return []int{at + 1, in.p2}
	}
	return []int{at + 1}
}

// checkShape makes sure of one scan of t, in which each row gives one result or none.
func (a *analysis) checkShape() error {
	has := func(opcodes string) bool {
		return slices.ContainsFunc(a.program, func(in instruction) bool { return listed(in.opcode, opcodes) })
	}
	counts := map[string]int{}
	for at, in := range a.program {
		counts[in.opcode]++
		if in.opcode == "Found" && slices.ContainsFunc(a.program[at:], func(later instruction) bool { return later.opcode == "IdxInsert" && later.p1 == in.p1 }) {
			return errors.New("DISTINCT " + perBatch)
		}
	}
	switch {
	case has("AggStep AggFinal AggValue Count OpenDup"):
		return errors.New("an aggregate or a window function " + perBatch)
	case has("SorterOpen Sort Sequence"):
		return errors.New("ORDER BY or GROUP BY " + perBatch)
	case has("DecrJumpZero OffsetLimit IfPos"):
		return errors.New("LIMIT " + perBatch + ": use tr-map head")
	case counts["VOpen"] != 1 || counts["VFilter"] != 1 || counts["ResultRow"] != 1:
		return errNotOneSelect
	}
	result := slices.IndexFunc(a.program, func(in instruction) bool { return in.opcode == "ResultRow" })
	a.drops = slices.ContainsFunc(a.program[:result], func(in instruction) bool {
		return in.p2 > result && in.opcode != "VFilter" && (in.opcode == "Goto" || listed(in.opcode, branches))
	})
	return nil
}

var constantSorts = map[string]sort{
	"Integer": integer, "Int64": integer, "Real": writtenFloat, "String8": text, "Blob": blob,
	"Not": integer, "BitNot": integer, "IsTrue": integer, "ZeroOrNull": integer,
}

// step applies one instruction to the registers.
func (a *analysis) step(in instruction, r registers) error {
	switch op := in.opcode; {
	case constantSorts[op] != 0:
		r[in.p2] = constantSorts[op]
		if op == "String8" && strings.ContainsAny(in.p4, "0123456789") && fitsReal(in.p4) {
			r[in.p2] |= numeral
		}
		a.volatile = a.volatile || op == "String8" && strings.EqualFold(in.p4, "now")
	case op == "Null" || op == "BeginSubrtn":
		for register := in.p2; register <= max(in.p2, in.p3); register++ {
			r[register] = 0
		}
	case op == "VColumn":
		if r[in.p3] = sortOf(a.table.Fields[in.p2].Type); !slices.Contains(a.reads, in.p2) {
			a.reads = append(a.reads, in.p2)
		}
	case op == "Copy" || op == "SCopy":
		for i := 0; i <= in.p3; i++ {
			r[in.p2+i] = r[in.p1+i]
		}
	case listed(op, "Add Subtract Multiply Divide Remainder"):
		operands := r[in.p1] | r[in.p2]
		r[in.p3] = arithmeticOf(operands)
		return checkNumeric(operands)
	case listed(op, "And Or BitAnd BitOr ShiftLeft ShiftRight"):
		r[in.p3] = integer
	case op == "AddImm":
		r[in.p1] = integer
	case op == "Concat":
		r[in.p3] = text
	case op == "Cast":
		if r[in.p1] = map[int]sort{'A': blob, 'B': text, 'D': integer, 'E': float}[in.p2]; r[in.p1] == 0 {
			return errCast
		}
	case op == "Function" || op == "PureFunc":
		return a.call(in, r)
	case listed(op, comparisons):
		return checkComparison(in, r[in.p1]|r[in.p3])
	case op == "OpenEphemeral":
		a.collated[in.p1] = hasOurCollation(in.p4)
	case op == "Found" || op == "NotFound":
		if r[in.p3]&ordered != 0 && !a.collated[in.p1] {
			return errComparison
		}
	case op == "Column":
		r[in.p3] = unknown
	case op == "ResultRow":
		a.results = make([]sort, in.p2)
		for i := range a.results {
			a.results[i] = r[in.p1+i]
		}
	case !listed(op, branches+" Init Goto Halt Transaction VOpen Return Noop Explain CollSeq RealAffinity Affinity MakeRecord IdxInsert FilterAdd NullRow ClrSubtype"):
		return fmt.Errorf("it is not a function of one row: SQLite plans the step %s", op)
	}
	return nil
}

func checkNumeric(operands sort) error {
	switch {
	case operands&decimal != 0:
		return errDecimalArithmetic
	case operands&ordered != 0:
		return errTimeArithmetic
	case !operands.within(integer | floats):
		return errTextArithmetic
	}
	return nil
}

func hasOurCollation(p4 string) bool {
	return slices.ContainsFunc(orderedKinds, func(k format.Kind) bool { return strings.Contains(p4, k.String()) })
}

func checkComparison(in instruction, operands sort) error {
	const affinityMask, textAffinity = 0x47, 'B'
	switch affinity := in.p5 & affinityMask; {
	case operands&unknown != 0 && operands&numeral != 0 && affinity < textAffinity:
		return errNumeral
	case operands&ordered == 0:
	case operands&decimal != 0 && operands&float != 0 && affinity == textAffinity:
		return errFloatComparison
	case affinity > textAffinity && (operands & ordered).within(shortDecimal):
		// Both sides become numbers, and floats keep such decimals apart.
	case hasOurCollation(in.p4) && (affinity == textAffinity || affinity < textAffinity && operands&(integer|floats|unknown) == 0):
	default:
		return errComparison
	}
	return nil
}

// call reads a step such as Function, p4 upper(1).
func (a *analysis) call(in instruction, r registers) error {
	name, declared, _ := strings.Cut(strings.TrimSuffix(in.p4, ")"), "(")
	count, _ := strconv.Atoi(declared)
	var arguments sort
	// Where the count varies the program does not show it, so all the registers that may be arguments are taken.
	for i := 0; i < count || count < 0 && in.p2 > 0 && (i < 2 || r[in.p2+i] != 0 && in.p2+i != in.p3); i++ {
		arguments |= r[in.p2+i]
	}
	a.volatile = a.volatile || listed(name, "random randomblob current_date current_time current_timestamp") ||
		in.p2 == 0 && listed(name, "date time datetime julianday unixepoch")
	r[in.p3] = resultOf(name, arguments)
	if arguments&decimal != 0 && !takesDecimals(name) {
		return fmt.Errorf("%s(): %w", name, errDecimalArithmetic)
	}
	if takesNumbers(name) {
		return checkNumeric(arguments)
	}
	return nil
}
