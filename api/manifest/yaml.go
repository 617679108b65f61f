package manifest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser's cost is quadratic in the entries of one object or list.
const maxYAMLEntries = 10_000

// yamlConverter turns one document's syntax tree into nodes, expanding aliases.
type yamlConverter struct {
	firstLine int
	anchors   map[string]*node
	// aliasNodes counts the values that aliases have added.
	aliasNodes int
}

func parseYAML(from *source) ([]*node, *syntaxError) {
	c := &yamlConverter{firstLine: from.firstLine, anchors: map[string]*node{}}
	if len(from.text) > MaxDocumentSize {
		return nil, tooLarge(position{from.firstLine, 1})
	}
	tokens, failure := c.tokenize(from.text)
	if failure != nil {
		return nil, failure
	}
	// Duplicate keys are reported with their field, by the conformer.
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, c.explain(err, from)
	}
	var roots []*node
	for _, document := range file.Docs {
		if document.Body == nil {
			continue
		}
		root, failure := c.convert(document.Body, 1)
		if failure != nil {
			return nil, failure
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (c *yamlConverter) explain(err error, from *source) *syntaxError {
	located, ok := errors.AsType[yaml.Error](err)
	if !ok {
		return &syntaxError{position{c.firstLine, 1}, "invalid YAML"}
	}
	at, message := c.positionOf(located.GetToken()), located.GetMessage()
	if line := from.line(at.line); strings.HasPrefix(strings.TrimLeft(line, " "), "\t") {
		message = "a tab cannot indent; use spaces"
	} else if strings.Contains(line+from.line(at.line+1), "\u00a0") {
		message = "there is a no-break space here or on the next line, as text from a web page may have; use a plain one"
	}
	return &syntaxError{at, "invalid YAML: " + message}
}

func (c *yamlConverter) positionOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{c.firstLine, 1}
	}
	return position{c.firstLine + t.Position.Line - 1, t.Position.Column}
}

// tokenize tries ever longer beginnings of the text, because the lexer cannot stop
// early: input that breaks a limit then costs no more than the limit allows.
func (c *yamlConverter) tokenize(text string) (token.Tokens, *syntaxError) {
	for length := 32 << 10; ; length *= 4 {
		tokens := lexer.Tokenize(text[:min(length, len(text))])
		if failure := c.checkLimits(tokens); failure != nil || length >= len(text) {
			return tokens, failure
		}
	}
}

// level is a list or an object that is open at some token.
type level struct {
	// column is 0 in the flow style.
	column int
	// pathLength is that of the keys that lead to its current value.
	pathLength int
}

// nesting holds the open levels, after one that stands for the document.
type nesting []level

func (n nesting) innermost() level { return n[len(n)-1] }

func (n nesting) isInFlow() bool { return n.innermost().column == 0 }

func (n nesting) enter(column, keyLength int) nesting {
	return append(n, level{column, n.innermost().pathLength + keyLength})
}

// next moves on to an entry that starts in a column.
func (n nesting) next(column, keyLength int) nesting {
	if n.isInFlow() {
		return n[:len(n)-1].enter(0, keyLength)
	}
	for column = max(column, 1); n.innermost().column >= column; {
		n = n[:len(n)-1]
	}
	return n.enter(column, keyLength)
}

// checkLimits runs on the tokens, because the parser is what would be slow.
func (c *yamlConverter) checkLimits(tokens token.Tokens) *syntaxError {
	open, entries, keyLength := nesting{{column: -1}}, 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = open.enter(0, 0)
		case token.SequenceEndType, token.MappingEndType:
			if open.isInFlow() {
				open = open[:len(open)-1]
			}
		case token.SequenceEntryType:
			if entries++; open.isInFlow() {
				open = open.enter(0, 0) // it is not valid there, but the parser would descend
			} else {
				open = open.next(t.Position.Column+1, 0) // items may stand in the column of their key
			}
		case token.MappingKeyType:
			entries, open = entries+1, open.next(t.Position.Column, 0)
		case token.CollectEntryType, token.AnchorType, token.TagType:
			entries++
		case token.MappingValueType:
			if entries++; t.Prev != nil {
				open = open.next(min(t.Prev.Position.Column, t.Position.Column), keyLength)
			}
		default:
		}
		if t.Type != token.CommentType {
			keyLength = len(t.Value)
		}
		switch {
		case len(open)-1 > MaxDepth:
			return tooDeep(c.positionOf(t))
		case open.innermost().pathLength > maxPathLength:
			return keysTooLong(c.positionOf(t))
		case entries > maxYAMLEntries:
			return &syntaxError{c.positionOf(t), fmt.Sprintf("a YAML document may have at most %d keys and list items; separate resources with ---, or use JSON", maxYAMLEntries)}
		}
	}
	return nil
}

func (c *yamlConverter) convert(value ast.Node, depth int) (*node, *syntaxError) {
	at := c.positionOf(value.GetToken())
	switch value := value.(type) {
	case *ast.MappingNode:
		return c.object(at, value.Values, depth)
	case *ast.MappingValueNode:
		return c.object(at, []*ast.MappingValueNode{value}, depth)
	case *ast.SequenceNode:
		return c.list(at, value.Values, depth)
	case *ast.AnchorNode:
		converted, failure := c.convert(value.Value, depth)
		c.anchors[value.Name.GetToken().Value] = converted
		return converted, failure
	case *ast.AliasNode:
		target, ok := c.anchors[value.Value.GetToken().Value]
		if !ok {
			return nil, &syntaxError{at, "invalid YAML: no anchor of this name comes before the alias; quote a value that starts with *"}
		}
		return c.expand(at, target, depth)
	case *ast.TagNode:
		return c.tagged(at, value, depth)
	case *ast.MappingKeyNode:
		return c.convert(value.Value, depth)
	case *ast.LiteralNode:
		return &node{position: at, kind: stringNode, text: value.Value.Value}, nil
	case *ast.StringNode:
		return &node{position: at, kind: stringNode, text: value.Value}, nil
	case *ast.BoolNode:
		return &node{position: at, kind: boolNode, text: value.GetToken().Value}, nil
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		return &node{position: at, kind: numberNode, text: value.GetToken().Value}, nil
	case *ast.NullNode, *ast.CommentGroupNode:
		return &node{position: at}, nil
	default:
		return nil, &syntaxError{at, "invalid YAML: unexpected " + value.Type().String()}
	}
}

func (c *yamlConverter) tagged(at position, value *ast.TagNode, depth int) (*node, *syntaxError) {
	if value.Value == nil {
		return &node{position: at}, nil
	}
	converted, failure := c.convert(value.Value, depth)
	switch tag := value.Start.Value; {
	case failure != nil:
		return nil, failure
	case !strings.HasPrefix(tag, "!!"):
		return nil, &syntaxError{at, "custom YAML tags are not supported; quote a value that starts with !"}
	case tag == "!!str" && converted.kind < stringNode:
		converted.kind = stringNode
	}
	return converted, nil
}

func (c *yamlConverter) list(at position, values []ast.Node, depth int) (*node, *syntaxError) {
	list := &node{position: at, kind: listNode}
	for _, value := range values {
		item, failure := c.convert(value, depth+1)
		if failure != nil {
			return nil, failure
		}
		list.items = append(list.items, item)
	}
	return list, nil
}

func (c *yamlConverter) object(at position, pairs []*ast.MappingValueNode, depth int) (*node, *syntaxError) {
	object := &node{position: at, kind: objectNode}
	var merged []*node
	for i, pair := range pairs {
		value, failure := c.convert(pair.Value, depth+1)
		if failure != nil {
			return nil, failure
		}
		if tag, ok := pair.Key.(*ast.TagNode); ok && tag.Start.Value == "!ignore" {
			continue // Envoy's way to give anchors a place
		}
		if pair.Key.IsMergeKey() {
			if merged = append(merged, value.items...); value.kind != listNode {
				merged = append(merged, value)
			}
			continue
		}
		key, failure := c.convert(pair.Key, depth+1)
		if failure != nil {
			return nil, failure
		}
		if key.kind > stringNode {
			return nil, &syntaxError{key.position, "invalid YAML: a key must be text"}
		}
		if i == 0 {
			object.position = key.position
		}
		object.members = append(object.members, member{key.position, key.text, value})
	}
	return object, mergeInto(object, merged)
}

// mergeInto applies "<<": an object's own keys win, then the earlier source's.
func mergeInto(object *node, sources []*node) *syntaxError {
	if len(sources) == 0 {
		return nil
	}
	present := map[string]bool{}
	for _, m := range object.members {
		present[m.name] = true
	}
	for _, from := range sources {
		if from.kind != objectNode {
			return &syntaxError{from.position, "invalid YAML: << needs an object or a list of objects"}
		}
		for _, m := range from.members {
			if !present[m.name] {
				present[m.name], object.members = true, append(object.members, m)
			}
		}
	}
	return nil
}

// expand copies what an alias points at, counting it against the limits.
func (c *yamlConverter) expand(alias position, target *node, depth int) (*node, *syntaxError) {
	if c.aliasNodes++; c.aliasNodes > MaxAliasNodes {
		return nil, &syntaxError{alias, fmt.Sprintf("aliases expand to more than the limit of %d values", MaxAliasNodes)}
	}
	if depth > MaxDepth {
		return nil, tooDeep(alias)
	}
	clone := &node{position: target.position, kind: target.kind, text: target.text}
	for _, item := range target.items {
		item, failure := c.expand(alias, item, depth+1)
		if failure != nil {
			return nil, failure
		}
		clone.items = append(clone.items, item)
	}
	for _, m := range target.members {
		value, failure := c.expand(alias, m.value, depth+1)
		if failure != nil {
			return nil, failure
		}
		clone.members = append(clone.members, member{m.position, m.name, value})
	}
	return clone, nil
}
