package scalar

import (
	"regexp"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// wrappedDecimal cannot match within a string, where quotes are escaped.
var wrappedDecimal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{"\$numberDecimal":"(-?\d[\d.E+-]*)"\}`)
})

// AppendDocumentJSON appends a document as JSON in which every finite number is a number, to be computed with.
func AppendDocumentJSON(dst, document []byte) ([]byte, error) {
	text, err := bson.MarshalExtJSON(bson.Raw(document), false, false)
	return append(dst, wrappedDecimal().ReplaceAll(text, []byte("$1"))...), err
}
