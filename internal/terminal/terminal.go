// Package terminal makes text that others wrote safe to print.
package terminal

import (
	"strings"
	"unicode"
)

// Printable puts a space for each control character, which could move the cursor.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
