package names

import "github.com/trpipe/trpipe/format"

// InTarget returns the name that a writer gives a table. An empty schema is the default one; a flat target has no other.
func InTarget(t *format.Table, from, to format.Endpoint, flat bool) (schema, name string) {
	switch {
	case t.Schema == from.Schema || t.Schema == "":
		return "", t.Name
	case flat:
		return "", t.Schema + "_" + t.Name
	case t.Schema == to.Schema:
		return "", t.Name
	}
	return t.Schema, t.Name
}
