// Package scalar orders and computes with the stream's values, exactly.
package scalar

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/trpipe/trpipe/format"
)

// QuotientScale is the least number of digits after the point that a quotient is worked out to.
const QuotientScale = 20

// mostDigits bounds a product, which doubles with each squaring. It is as much as PostgreSQL's numeric holds.
const mostDigits = 131072 + 16383

var errTooLong = fmt.Errorf("the result is past the limit of %d digits", mostDigits)

// ErrDivisionByZero is for a quotient or a remainder.
var ErrDivisionByZero = errors.New("division by zero")

// Rounding says which way a decimal goes when it loses digits.
type Rounding uint8

// The ways to round.
const (
	Nearest Rounding = iota // a half goes away from zero
	Floor
	Ceiling
	TowardZero
)

// Calculator does arithmetic on Decimal values, and keeps its memory between calls. The zero value is ready.
type Calculator struct {
	a, b           unscaled
	rest, power, t big.Int
}

// unscaled is units divided by ten to the power of scale.
type unscaled struct {
	units big.Int
	scale int
}

// wordDigits is how many decimal digits always fit an int64.
const wordDigits = 18

func (u *unscaled) read(value []byte) error {
	d, finite := format.SplitDecimal(value)
	if !finite {
		return fmt.Errorf("%.40s is not a finite number", value)
	}
	if u.scale = len(d.Fraction); len(d.Whole)+len(d.Fraction) > wordDigits {
		u.units.SetString(string(d.Whole)+string(d.Fraction), 10)
	} else {
		var n int64
		for _, digits := range [2][]byte{d.Whole, d.Fraction} {
			for _, digit := range digits {
				n = n*10 + int64(digit-'0')
			}
		}
		u.units.SetInt64(n)
	}
	if d.Negative {
		u.units.Neg(&u.units)
	}
	return nil
}

func (u *unscaled) append(dst []byte) []byte {
	start := len(dst)
	if u.units.Sign() < 0 {
		start++
	}
	if u.units.IsInt64() {
		dst = strconv.AppendInt(dst, u.units.Int64(), 10)
	} else {
		dst = u.units.Append(dst, 10)
	}
	for len(dst)-start <= u.scale {
		dst = slices.Insert(dst, start, '0')
	}
	if u.scale > 0 {
		dst = slices.Insert(dst, len(dst)-u.scale, '.')
	}
	return dst
}

var one, ten = big.NewInt(1), big.NewInt(10)

func (c *Calculator) tenTo(exponent int) *big.Int {
	if exponent > wordDigits+1 {
		return c.power.Exp(ten, c.t.SetInt64(int64(exponent)), nil)
	}
	power := uint64(1)
	for range exponent {
		power *= 10
	}
	return c.power.SetUint64(power)
}

func (c *Calculator) widen(u *unscaled, scale int) {
	if scale > u.scale {
		u.units.Set(c.t.Mul(&u.units, c.tenTo(scale-u.scale)))
		u.scale = scale
	}
}

// Apply appends a + b, a - b, a * b, a / b or a % b. Only a quotient is rounded: to the
// nearest, at QuotientScale digits after the point or at as many as a has.
func (c *Calculator) Apply(dst []byte, operator byte, left, right []byte) ([]byte, error) {
	a, b := &c.a, &c.b
	if operator == '*' && len(left)+len(right) > mostDigits {
		return nil, errTooLong
	}
	if err := errors.Join(a.read(left), b.read(right)); err != nil {
		return nil, err
	}
	if (operator == '/' || operator == '%') && b.units.Sign() == 0 {
		return nil, ErrDivisionByZero
	}
	if operator != '*' && operator != '/' {
		c.widen(a, b.scale)
		c.widen(b, a.scale)
	}
	switch operator {
	case '+':
		a.units.Add(&a.units, &b.units)
	case '-':
		a.units.Sub(&a.units, &b.units)
	case '%':
		a.units.Rem(&a.units, &b.units)
	case '*':
		a.units.Set(c.t.Mul(&a.units, &b.units))
		a.scale += b.scale
	case '/':
		scale := max(a.scale, QuotientScale)
		c.widen(a, scale+b.scale)
		c.divide(&a.units, &b.units, Nearest)
		a.scale = scale
		return trimFraction(a.append(dst), scale), nil
	}
	return a.append(dst), nil
}

// Power appends a decimal multiplied by itself so many times.
func (c *Calculator) Power(dst, value []byte, times int) ([]byte, error) {
	if len(value)*times > mostDigits {
		return nil, errTooLong
	}
	if err := c.a.read(value); err != nil {
		return nil, err
	}
	c.a.units.Set(c.power.Exp(&c.a.units, c.t.SetInt64(int64(times)), nil))
	c.a.scale *= times
	return c.a.append(dst), nil
}

// trimFraction drops the zeroes that end a decimal's fraction, which has so many digits.
func trimFraction(decimal []byte, digits int) []byte {
	for ; digits > 0 && decimal[len(decimal)-1] == '0'; digits-- {
		decimal = decimal[:len(decimal)-1]
	}
	if digits == 0 {
		return decimal[:len(decimal)-1]
	}
	return decimal
}

func (c *Calculator) divide(n, by *big.Int, rounding Rounding) {
	sign := n.Sign() * by.Sign()
	n.QuoRem(n, by, &c.rest)
	away := rounding == Floor && sign < 0 || rounding == Ceiling && sign > 0 ||
		rounding == Nearest && c.rest.Lsh(&c.rest, 1).CmpAbs(by) >= 0
	switch {
	case c.rest.Sign() == 0 || !away:
	case sign < 0:
		n.Sub(n, one)
	default:
		n.Add(n, one)
	}
}

// Round appends a decimal with just so many digits after the point.
func (c *Calculator) Round(dst, value []byte, scale int, rounding Rounding) ([]byte, error) {
	if err := c.a.read(value); err != nil {
		return nil, err
	}
	if c.widen(&c.a, scale); c.a.scale > scale {
		c.divide(&c.a.units, c.tenTo(c.a.scale-scale), rounding)
		c.a.scale = scale
	}
	return c.a.append(dst), nil
}
