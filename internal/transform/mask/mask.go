// Package mask is the operation that replaces values with their keyed hashes, or hides them in other styles.
package mask

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/keyed"
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"mask"}, Args: "[[TABLE.]COLUMN[/PATH][=STYLE] ...]",
			Summary: "replace values with their HMAC-SHA256 under a secret, or in another style",
			Guarantee: "Equal values stay equal, NULL stays NULL, and the result fits its column.\n" +
				"Names may be globs. With none it masks all free text, JSON, bytes and documents.\n" +
				"The styles are hash, shape (keys stay unique), last:N, redact and null.\n" +
				"Old rows, keys, defaults, labels, constraints and generated columns keep no trace.\n" +
				"The secret is --secret-file, else " + secretVariable + ", else made once in your config folder.",
			Examples: []string{
				"tr-read pg | tr-map mask --keep status --keep '*_code' -v | tr-write ch",
				"tr-read pg | tr-map mask email 'customers.*name' --secret-file shop.key | tr-write ch",
				"tr-read pg | tr-map mask email=shape phone=last:4 note=null profile/address/city=redact | tr-write ch",
			},
			Flags: []cli.Flag{
				transform.OptionalFlag(),
				&cli.StringFlag{Name: "style", Value: hash, Usage: "use `STYLE` for the names that give none, or if there are none, for all other free text"},
				&cli.StringSliceFlag{Name: "keep", Usage: "leave the columns that match `[TABLE.]COLUMN` as they are; repeatable"},
				&cli.StringFlag{Name: "secret-file", Usage: "read the secret from `FILE`"},
				&cli.IntFlag{Name: "length", Value: keyed.Digits, Usage: "cut masked text to `N` digits, so that columns of different lengths still join"},
			},
		},
		Conceals: true,
		Open:     open,
	}
}

type operation struct {
	config transform.Config
	rules  *rules
	// length is the most digits that masked text gets.
	length int
	// fingerprint stands for the secret, and gives nothing of it away.
	fingerprint string
	masker      *masker
	// plans has the latest plan of each table, by name. It is nil before the first Schema.
	plans map[string]*plan
	// lasting has the same plans by the table's ID, which finds them after a rename.
	lasting map[string]*plan
}

func open(config transform.Config) (_ transform.Operation, err error) {
	o := &operation{config: config, length: config.Call.Flags.Int("length")}
	if o.length < 1 || o.length > keyed.Digits {
		return nil, fault.Usage("--length takes a number from 1 to %d", keyed.Digits)
	}
	if o.rules, err = parseRules(config.Call); err != nil {
		return nil, err
	}
	targets := make([]transform.Target, len(o.rules.named))
	for i, named := range o.rules.named {
		targets[i] = named.Target
	}
	if err := config.RequirePaths("mask", targets); err != nil {
		return nil, err
	}
	secret, err := findSecret(config)
	if err != nil {
		return nil, err
	}
	o.fingerprint = fingerprint(secret)
	o.masker, err = newMasker(secret, o.length)
	return o, err
}

func (o *operation) Stage() format.Stage { return format.Stage{Name: "mask", Identity: o.fingerprint} }

func (o *operation) Apply(frame format.Frame, emit transform.Emit) error {
	switch f := frame.(type) {
	case *format.Schema:
		masked, err := o.describe(f)
		if err != nil {
			return err
		}
		return emit(masked)
	case *format.Batch:
		return o.masker.maskBatch(f, o.plans[f.Table.String()], emit)
	}
	return emit(frame)
}

// describe plans a Schema's tables, and returns them as later stages see them.
func (o *operation) describe(schema *format.Schema) (*format.Schema, error) {
	if o.plans == nil {
		if err := o.rules.check(schema.Tables, o.config.Covers); err != nil {
			return nil, err
		}
		o.plans, o.lasting = map[string]*plan{}, map[string]*plan{}
	}
	planned := make([]*plan, len(schema.Tables))
	for i, t := range schema.Tables {
		p, err := o.plan(t, cmp.Or(o.lasting[t.ID], o.plans[t.String()]))
		if err != nil {
			return nil, err
		}
		planned[i], o.plans[t.String()] = p, p
		if t.ID != "" {
			o.lasting[t.ID] = p
		}
	}
	// A foreign key can be judged only once both its ends are planned.
	masked := &format.Schema{Tables: make([]*format.Table, len(planned))}
	for i, p := range planned {
		if err := o.pruneDefinitions(p); err != nil {
			return nil, err
		}
		masked.Tables[i] = p.out
	}
	return masked, nil
}
