package manifest

import (
	"fmt"
	"strconv"
	"strings"
)

type position struct {
	line, column int
}

type syntaxError struct {
	position
	reason string
}

func tooDeep(at position) *syntaxError {
	return &syntaxError{at, fmt.Sprintf("values are nested deeper than the limit of %d levels", MaxDepth)}
}

func tooLarge(at position) *syntaxError {
	return &syntaxError{at, fmt.Sprintf("the document is larger than the limit of %d MiB", MaxDocumentSize>>20)}
}

func keysTooLong(at position) *syntaxError {
	return &syntaxError{at, fmt.Sprintf("the keys that lead to this value are longer than the limit of %d bytes", maxPathLength)}
}

type nodeKind int

const (
	nullNode nodeKind = iota
	boolNode
	numberNode
	stringNode
	listNode
	objectNode
)

func (k nodeKind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "a list", "an object"}[k]
}

// node is a value of YAML or JSON, with its place in the file.
type node struct {
	position
	kind nodeKind
	// text is a scalar as it was written, without quotes and escapes.
	text    string
	items   []*node
	members []member
}

type member struct {
	position
	name  string
	value *node
}

// get returns the value of a member. It is safe on nil and on other kinds.
func (n *node) get(name string) *node {
	if n != nil {
		for _, m := range n.members {
			if m.name == name {
				return m.value
			}
		}
	}
	return nil
}

// str returns the text of a string, and "" for anything else.
func (n *node) str() string {
	if n == nil || n.kind != stringNode {
		return ""
	}
	return n.text
}

// size is about the length of the value as JSON.
func (n *node) size() int {
	total := len(n.text) + 2
	for _, item := range n.items {
		total += item.size()
	}
	for _, m := range n.members {
		total += len(m.name) + 3 + m.value.size()
	}
	return total
}

// checkPaths takes the length of the keys that lead to n.
func (n *node) checkPaths(length int) *syntaxError {
	for _, item := range n.items {
		if failure := item.checkPaths(length); failure != nil {
			return failure
		}
	}
	for _, m := range n.members {
		if length+len(m.name) > maxPathLength {
			return keysTooLong(m.position)
		}
		if failure := m.value.checkPaths(length + len(m.name)); failure != nil {
			return failure
		}
	}
	return nil
}

// locate finds a field, or the nearest of its parents that the file has.
func (n *node) locate(path string, parent position) position {
	if rest, ok := strings.CutPrefix(path, "["); ok {
		digits, rest, _ := strings.Cut(rest, "]")
		if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(n.items) {
			return n.items[i].locate(rest, n.items[i].position)
		}
		if digits == "0" && n.kind != listNode {
			return n.locate(rest, parent) // Envoy takes one value for a list
		}
		return parent
	}
	path = strings.TrimPrefix(path, ".")
	// A label's key may hold dots, so the longest name that fits is the one.
	var found *member
	for i, m := range n.members {
		if isWithin(path, m.name) && (found == nil || len(m.name) > len(found.name)) {
			found = &n.members[i]
		}
	}
	switch {
	case path == "":
		return parent
	case found == nil:
		return n.locateRespelled(path, parent)
	default:
		return found.value.locate(path[len(found.name):], found.position)
	}
}

// locateRespelled finds a field of Envoy's, such as port_value, that the file has as portValue.
func (n *node) locateRespelled(path string, parent position) position {
	end := strings.IndexAny(path+".", ".[")
	for _, m := range n.members {
		if strings.Contains(path[:end], "_") && strings.EqualFold(m.name, strings.ReplaceAll(path[:end], "_", "")) {
			return m.value.locate(path[end:], m.position)
		}
	}
	return parent
}

// isWithin reports whether path is the field parent or lies below it.
func isWithin(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// unwrapList returns the resources of a list, of the REST API's list envelope
// or of a Kubernetes List. Anything else is one resource.
func unwrapList(root *node) []*node {
	if root.kind == listNode {
		return root.items
	}
	items := root.get("items")
	if items != nil && items.kind == listNode && root.get("type") == nil && (root.get("kind") == nil || strings.HasSuffix(root.get("kind").str(), "List")) {
		return items.items
	}
	return []*node{root}
}
