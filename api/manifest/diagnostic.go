package manifest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/terminal"
)

const (
	maxExcerptLength = 200
	// maxExcerptedSize is that of a document. Searching a larger one for secrets would take longer than refusing it.
	maxExcerptedSize = 64 << 10
)

// A document that did not parse has no known type, so its words decide whether
// it may hold a secret.
var secretPattern = regexp.MustCompile(`(?i)secret|inline|authorization|password|token|credential|cookie|context_?extensions|(api|json)[-_]?key|\bdata"?\s*:|(private|client)[ _]?key|://[^/\s]*@`)

// Diagnostic is a problem and its place in a file.
type Diagnostic struct {
	api.Problem
	File string
	// Line and Column count from 1. They are 0 for a problem with the whole file.
	Line, Column int
	// Resource is zero if the document could not be parsed.
	Resource api.Key
	// Excerpt is the line itself. It is empty if the document may hold a secret.
	Excerpt string
}

// String gives the diagnostic on one line, in the form that editors can jump to.
func (d Diagnostic) String() string {
	place := d.File
	if d.Line > 0 {
		place = fmt.Sprintf("%s:%d:%d", d.File, d.Line, d.Column)
	}
	if d.Severity != api.Invalid {
		place += ": warning"
	}
	return terminal.Printable(place + ": " + d.Problem.String())
}

// Annotated is String followed by the excerpt, with a mark under the column.
func (d Diagnostic) Annotated() string {
	if d.Excerpt == "" {
		return d.String()
	}
	number := strconv.Itoa(d.Line)
	return fmt.Sprintf("%s\n  %s | %s\n  %*s | %*s", d, number, d.Excerpt, len(number), "", max(d.Column, 1), "^")
}

// source is the text of one document.
type source struct {
	file      string
	text      string
	firstLine int

	// These are filled on first use.
	lines  []string
	split  bool
	secret bool
}

// line is empty for a text that is larger than one resource may be.
func (s *source) line(number int) string {
	if !s.split && len(s.text) <= MaxDocumentSize {
		s.split, s.lines, s.secret = true, strings.Split(s.text, "\n"), len(s.text) > maxExcerptedSize || secretPattern.MatchString(s.text)
	}
	if i := number - s.firstLine; i >= 0 && i < len(s.lines) {
		return s.lines[i]
	}
	return ""
}

func (s *source) diagnose(at position, problem api.Problem) Diagnostic {
	diagnostic := Diagnostic{Problem: problem, File: s.file, Line: at.line, Column: at.column}
	if problem.Severity != api.Invalid {
		return diagnostic
	}
	if line := s.line(at.line); !s.secret && len(line) <= maxExcerptLength && at.column <= maxExcerptLength {
		diagnostic.Excerpt = strings.TrimRight(terminal.Printable(line), " ")
	}
	return diagnostic
}
