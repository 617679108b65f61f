// Package jsontext edits encoded JSON without changing what it means.
package jsontext

import "strings"

// WithoutHTMLEscapes undoes the escapes that encoding/json adds for the sake of HTML, which take up to six times the room.
// An Encoder's SetEscapeHTML cannot, as it does not reach into a MarshalJSON method.
func WithoutHTMLEscapes(encoded []byte) []byte {
	// The first pair steps over an escaped backslash, which starts no escape.
	plain := strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
	return []byte(plain.Replace(string(encoded)))
}
