package manifest

import (
	"errors"
	"fmt"

	"github.com/kds-mesh/kds/api"
)

// Setting is one key of a file of settings.
type Setting struct {
	Name string
	// Values has one element for a scalar. Each is the text as it was written.
	Values []string
	Line   int
}

// ReadSettings reads a flat object of scalars and lists of scalars, in any of
// the encodings that a resource file may have. A key set to null is left out.
// Its errors quote no value, since one may be a token.
func ReadSettings(file string, content []byte) ([]Setting, error) {
	var settings []Setting
	var failures []error
	fail := func(at position, reason string) {
		failures = append(failures, errors.New(Diagnostic{
			File: file, Line: at.line, Column: at.column, Problem: api.Problem{Reason: reason, Severity: api.Invalid},
		}.String()))
	}
	text, failure := decodeText(content)
	if failure != nil {
		fail(failure.position, failure.reason)
	}
	lines := map[string]int{}
	for document := range parse(file, text) {
		if document.failure != nil {
			fail(document.failure.position, document.failure.reason)
			continue
		}
		if document.root.kind != objectNode {
			fail(document.root.position, "must be an object of settings, not "+document.root.kind.String())
		}
		for _, m := range document.root.members {
			values, flat := scalarsOf(m.value)
			switch first, repeated := lines[m.name]; {
			case repeated:
				fail(m.position, fmt.Sprintf("%s: is already set on line %d", m.name, first))
			case !flat:
				fail(m.position, m.name+": must be a value or a list of values")
			case len(values) > 0:
				settings = append(settings, Setting{m.name, values, m.line})
			}
			lines[m.name] = m.line
		}
	}
	return settings, errors.Join(failures...)
}

func scalarsOf(n *node) (values []string, flat bool) {
	switch n.kind {
	case nullNode:
		return nil, true
	case listNode:
		for _, item := range n.items {
			if item.kind == nullNode || item.kind > stringNode {
				return nil, false
			}
			values = append(values, item.text)
		}
		return values, true
	default:
		return []string{n.text}, n.kind != objectNode
	}
}
