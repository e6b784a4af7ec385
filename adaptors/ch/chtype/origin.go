package chtype

import (
	"encoding/json"
	"strings"

	"github.com/trpipe/trpipe/format"
)

// CommentPrefix starts the comment of each table and column that the writer made. JSON follows it.
const CommentPrefix = "trpipe:"

// Origin is what a column was in the stream that it was made for. It is kept in
// the column's comment. A String column holds bytes as they are, and a value of
// any other type as format.AppendText spells it.
type Origin struct {
	Type     format.Type  `json:"type"`
	Nullable bool         `json:"nullable,omitempty"`
	ID       int          `json:"id,omitempty"`
	Native   string       `json:"native,omitempty"`
	Enum     *format.Enum `json:"enum,omitempty"`
	Formal   bool         `json:"formal,omitempty"`
	Verbatim bool         `json:"verbatim,omitempty"`
	Masked   string       `json:"masked,omitempty"`
	// Dropped says that the stream no longer has the column.
	Dropped bool `json:"dropped,omitempty"`
}

// OriginOf returns the Origin of a column made for a field.
func OriginOf(f *format.Field) *Origin {
	return &Origin{Type: f.Type, Nullable: f.Nullable, ID: f.ID, Native: f.Native, Enum: f.Enum, Formal: f.Formal, Verbatim: f.Verbatim, Masked: f.Masked}
}

// Comment spells a value as a comment of ours.
func Comment(value any) string {
	text, _ := json.Marshal(value) // plain data
	return CommentPrefix + string(text)
}

// ReadComment returns the value in a comment, or nil if the comment is not one of ours.
func ReadComment[T any](comment string) *T {
	var value T
	if text, ours := strings.CutPrefix(comment, CommentPrefix); !ours || json.Unmarshal([]byte(text), &value) != nil {
		return nil
	}
	return &value
}
