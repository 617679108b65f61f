package manifest

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/internal/shape"
	"github.com/kds-mesh/kds/internal/suggest"
)

// finding is a problem whose position is known.
type finding struct {
	position
	api.Problem
	// hole is the field that the mistake left out of the resource, or "".
	hole string
}

const reasonRequired = "is required"

// conformer holds a document against its shape and writes it as JSON that the
// spec's type can decode. It leaves out what does not fit, so that validation
// can still find the document's other mistakes.
type conformer struct {
	unknownFields api.Severity
	findings      []finding
	json          []byte
}

func (c *conformer) report(f finding) {
	if len(c.findings) <= MaxErrors || f.Severity == api.Invalid && c.unknownFields != api.Invalid && len(c.findings) <= 2*MaxErrors {
		c.findings = append(c.findings, f)
	}
}

func (c *conformer) refuse(at position, path, reason string) {
	c.report(finding{at, api.Problem{Field: path, Reason: reason, Severity: api.Invalid}, path})
}

// unknownField reports a member that s lacks. If that is an error, it returns
// the field that was probably meant, so that one typo gives one error.
func (c *conformer) unknownField(m *member, s *shape.Shape, path string) (meant string) {
	if len(c.findings) > MaxErrors {
		return "" // it would not be reported, and suggestions are costly
	}
	reason := fmt.Sprintf("unknown field %.80q%s", m.name, suggest.Hint(m.name, s.FieldNames()))
	unknown := finding{position: m.position, Problem: api.Problem{Field: path, Reason: reason, Severity: c.unknownFields}}
	if meant = suggest.Closest(m.name, s.FieldNames()); meant == "" || c.unknownFields != api.Invalid {
		c.report(unknown)
		return ""
	}
	unknown.hole = join(path, meant)
	c.report(unknown)
	return meant
}

func (c *conformer) writeString(text string) {
	quoted, _ := json.Marshal(text) //nolint:errchkjson // a string always encodes
	c.json = append(c.json, quoted...)
}

// value writes n, or reports why it cannot and writes nothing.
func (c *conformer) value(n *node, s *shape.Shape, path string) bool {
	switch {
	case s.Kind == shape.Free && n.kind == nullNode:
		c.json = append(c.json, "null"...)
	case s.Kind == shape.Free && n.kind == numberNode:
		c.json = append(c.json, freeNumberJSON(n.text)...)
	case s.Kind == shape.Free:
		return c.value(n, freeShape(n), path)
	case n.kind == objectNode && (s.Kind == shape.Object || s.Kind == shape.Map):
		c.object(n, s, path)
	case n.kind == listNode && s.Kind == shape.List:
		c.list(n, s.Element, path)
	default:
		literal, err := scalarJSON(n, s)
		if err != nil {
			c.refuse(n.position, path, err.Error())
			return false
		}
		c.json = append(c.json, literal...)
	}
	return true
}

func freeShape(n *node) *shape.Shape {
	kinds := [...]shape.Kind{shape.String, shape.Boolean, shape.Number, shape.String, shape.List, shape.Map}
	return &shape.Shape{Kind: kinds[n.kind], Element: &shape.Shape{Kind: shape.Free}}
}

func (c *conformer) list(n *node, element *shape.Shape, path string) {
	c.json = append(c.json, '[')
	for i, item := range n.items {
		if i > 0 {
			c.json = append(c.json, ',')
		}
		// A stand-in keeps the indexes of the elements that follow.
		if !c.value(item, element, path+"["+strconv.Itoa(i)+"]") {
			c.json = append(c.json, standIn(element)...)
		}
	}
	c.json = append(c.json, ']')
}

func standIn(s *shape.Shape) string {
	switch s.Kind {
	case shape.Object, shape.Map:
		return "{}"
	case shape.String:
		return `""`
	default:
		return "null"
	}
}

func (c *conformer) object(n *node, s *shape.Shape, path string) {
	c.json = append(c.json, '{')
	lines, accounted := make(map[string]int, len(n.members)), make(map[string]bool, len(n.members))
	for i := range n.members {
		m := &n.members[i]
		valueShape := s.Element
		if known := s.Field(m.name); known != nil {
			m.name, valueShape = known.Name, known.Shape // so that problems find it under one spelling
		} else if valueShape == nil {
			accounted[c.unknownField(m, s, path)] = true
			continue
		}
		if line, ok := lines[m.name]; ok {
			c.refuse(m.position, join(path, m.name), duplicateReason(path, line))
			continue
		}
		lines[m.name] = m.line
		if m.value.kind != nullNode || valueShape.Kind == shape.Free || valueShape.Kind == shape.String && s.Kind == shape.Map {
			accounted[m.name] = true
			c.member(m.name, m.value, valueShape, path)
		}
	}
	for _, f := range s.Fields {
		switch {
		case accounted[f.Name]:
		case f.Required:
			c.refuse(n.position, join(path, f.Name), reasonRequired)
		case f.Default != "":
			c.member(f.Name, &node{kind: stringNode, text: f.Default}, f.Shape, path)
		}
	}
	c.json = append(c.json, '}')
}

func (c *conformer) member(name string, value *node, s *shape.Shape, path string) {
	start := len(c.json)
	if c.json[start-1] != '{' {
		c.json = append(c.json, ',')
	}
	c.writeString(name)
	c.json = append(c.json, ':')
	if !c.value(value, s, join(path, name)) {
		c.json = c.json[:start]
	}
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func duplicateReason(path string, firstLine int) string {
	if path == "" {
		return fmt.Sprintf("is already set on line %d; is a --- missing between two resources?", firstLine)
	}
	return fmt.Sprintf("is already set on line %d", firstLine)
}
