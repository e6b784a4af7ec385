package mask

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/docpath"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/names"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/keyed"
	"github.com/trpipe/trpipe/internal/transform/scramble"
)

// recipe is how one column's values, or the elements of its arrays, are masked.
type recipe struct {
	choice
	// editor is set where documents are masked from the inside.
	editor *docpath.Editor
	// from is the column's type, and element that type without its arrays.
	from, element format.Type
	// to is what element becomes.
	to format.Type
	// digits is how much of the digest is kept, in hex digits.
	digits int
	// prefix and suffix make the digits a value of their type.
	prefix, suffix string
	// padded says that trailing spaces mean nothing, as in char(n).
	padded bool
}

var (
	paddedNative = regexp.MustCompile(`(?i)^(character|n?char|bpchar)(\(\d+\))?(\[\])*( collate .*)?$`)
	// lenientNative matches the types that take any masked value. A domain, for one, may have a check.
	lenientNative = regexp.MustCompile(`(?i)^(text|(character varying|varchar)(\(\d+\))?|jsonb?|bytea)(\[\])*$`)
)

// A masked document is the BSON of {"masked": "<64 digits>"}.
const (
	documentPrefix = "\x52\x00\x00\x00" + "\x02masked\x00" + "\x41\x00\x00\x00"
	documentSuffix = "\x00\x00"
)

func (o *operation) newRecipe(t *format.Table, f *format.Field, c choice) (*recipe, error) {
	if err := transform.CheckConcealable("mask", f); err != nil {
		return nil, err
	}
	element, length := f.Type.Base(), o.length
	r := &recipe{choice: c, from: f.Type, element: element, to: element, digits: keyed.Digits}
	switch {
	case docpath.Holds(element) && (c.whole.name == "" || c.whole.perScalar()):
		r.editor = o.masker.styler.newEditor(c.inside())
	case c.whole.name == "":
		return nil, fmt.Errorf("mask: %s.%s is now %s, which has no paths to mask", t, f.Name, f.Type)
	case c.whole.name == shape && !scramble.Takes(element.Kind):
		return nil, fault.Usage("mask: %s.%s is %s, which has no shape to keep: choose hash, redact or null", t, f.Name, f.Type)
	case c.whole.name == shape || c.whole.name == null:
	case element.Kind == format.JSON:
		r.prefix, r.suffix = `"`, `"`
	case element.Kind == format.Document:
		r.prefix, r.suffix = documentPrefix, documentSuffix
	case element.Kind == format.Bytes:
		if element.Size > 0 {
			r.digits = min(2*element.Size, keyed.Digits)
		}
	case holdsFreeText(f):
		if r.digits, r.padded = length, paddedNative.MatchString(f.Native); element.Size > 0 {
			r.digits = min(element.Size, length)
		}
	default:
		r.to, r.digits = format.Type{Kind: format.Text}, length
	}
	return r, nil
}

// hashes reports whether the whole value is hashed.
func (r *recipe) hashes() bool { return r.whole.name == hash }

// keepsApart reports whether values that differ still do once masked.
func (r *recipe) keepsApart() bool { return r.editor == nil && (r.hashes() || r.whole.name == shape) }

// identity tells the recipe from any that gives other values.
func (r *recipe) identity(f *format.Field, o *operation) string {
	if r.hashes() {
		return names.Digest("hmac-sha256", o.fingerprint, r.to.Kind.String(), strconv.Itoa(r.digits), f.Masked)
	}
	return names.Digest(r.String(), o.fingerprint, strconv.Itoa(o.length), f.Masked)
}

// width is the size of a masked value or element.
func (r *recipe) width() int {
	if r.to.Kind == format.Bytes {
		return r.digits / 2
	}
	return len(r.prefix) + r.digits + len(r.suffix)
}

// describe returns the masked column. It names what it keeps, so that nothing added to Field gets through unseen.
func (r *recipe) describe(f *format.Field, o *operation) format.Field {
	masked := format.Field{
		Name: f.Name, Type: withElement(f.Type, r.to), Nullable: f.Nullable || r.whole.name == null, ID: f.ID,
		Masked: r.identity(f, o),
	}
	if r.whole.name == "" {
		// The rest of the document still shows where it came from.
		masked.DependsOn, masked.Sources = f.DependsOn, f.Sources
	}
	if holdsFreeText(f) && lenientNative.MatchString(f.Native) {
		masked.Native = f.Native
	}
	return masked
}

func withElement(t, element format.Type) format.Type {
	if t.Kind == format.Array {
		return format.ArrayOf(withElement(*t.Elem, element))
	}
	return element
}

// message returns the bytes that are hashed for a value, which are the same for values that are equal.
func (r *recipe) message(value []byte, scratch *[]byte) (_ []byte, err error) {
	switch r.element.Kind {
	case format.Text:
		if r.padded {
			return bytes.TrimRight(value, " "), nil
		}
		return value, nil
	case format.JSON, format.Bytes, format.Document:
		return value, nil
	case format.Decimal:
		return shortestDecimal(value), nil
	}
	*scratch, err = format.AppendText((*scratch)[:0], r.element, value)
	return withoutNegativeZero(*scratch), err
}

func shortestDecimal(value []byte) []byte {
	if bytes.IndexByte(value, '.') >= 0 {
		value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
	}
	return withoutNegativeZero(value)
}

func withoutNegativeZero(number []byte) []byte {
	if string(number) == "-0" {
		return number[1:]
	}
	return number
}
