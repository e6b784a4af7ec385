package source

import (
	"context"
	"strings"

	"github.com/trpipe/trpipe/format"
)

// The server spells whole statements, so each row also has the opening to cut from its statement.
var definitionsQuery = `
SELECT i.indrelid, CASE WHEN i.indisunique THEN 'unique index' ELSE 'index' END, c.relname, pg_get_indexdef(i.indexrelid),
	format('CREATE %sINDEX %I ON %s%s ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, c.relname, CASE WHEN c.relkind = 'I' THEN 'ONLY ' END, i.indrelid::regclass),
	` + columnNames("i.indrelid", mentioned("i.indexrelid")) + `, '', '', '{}'::text[]
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE i.indrelid = ANY ($1) AND i.indisvalid
	AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = i.indrelid AND conindid = i.indexrelid AND contype IN ('p', 'u', 'x'))
UNION ALL
SELECT k.conrelid, 'constraint', k.conname, regexp_replace(pg_get_constraintdef(k.oid), '^PRIMARY KEY', 'UNIQUE'), '',
	` + columnNames("k.conrelid", "CASE WHEN k.contype = 'c' THEN k.conkey ELSE "+mentioned("k.conindid")+" END") + `, '', '', '{}'
FROM pg_constraint k WHERE k.conrelid = ANY ($1) AND k.contype IN ('c', 'p', 'u', 'x')
UNION ALL
SELECT k.conrelid, 'foreign key', k.conname, pg_get_constraintdef(k.oid),
	format('FOREIGN KEY (%s) REFERENCES %s(%s)', (SELECT string_agg(quote_ident(x), ', ') FROM unnest(near) AS x), k.confrelid::regclass,
		(SELECT string_agg(quote_ident(x), ', ') FROM unnest(far) AS x)),
	near, n.nspname, c.relname, far
FROM pg_constraint k JOIN pg_class c ON c.oid = k.confrelid JOIN pg_namespace n ON n.oid = c.relnamespace,
	LATERAL (SELECT ` + columnNames("k.conrelid", "k.conkey") + `, ` + columnNames("k.confrelid", "k.confkey") + `) AS ends (near, far)
WHERE k.conrelid = ANY ($1) AND k.contype = 'f' AND k.conparentid = 0
ORDER BY 1, 2, 3`

// mentioned is a query for the numbers of the columns that an index has, or that its expressions read.
func mentioned(index string) string {
	return `ARRAY(SELECT unnest(indkey) FROM pg_index WHERE indexrelid = ` + index + `
		UNION SELECT refobjsubid::int2 FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = ` + index + ` ORDER BY 1)`
}

func (d *describer) definitions(ctx context.Context) error {
	var definition format.Definition
	var far format.Reference
	var statement *string
	var opening string
	return d.each(ctx, definitionsQuery,
		[]any{&definition.Kind, &definition.Name, &statement, &opening, &definition.Columns, &far.Schema, &far.Table, &far.Columns},
		func(r *relation) {
			if statement == nil {
				return // dropped since our snapshot
			}
			body, understood := strings.CutPrefix(*statement, opening)
			if definition.Body, definition.References = strings.TrimSpace(body), nil; far.Table != "" {
				definition.References = new(far)
			}
			if understood {
				r.heading.Definitions = append(r.heading.Definitions, definition)
			}
		})
}
