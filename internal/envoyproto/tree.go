package envoyproto

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth      = 100
	maxAliasNodes = 10_000
)

// readTree parses JSON or YAML into nodes without aliases.
func readTree(text []byte) (*yaml.Node, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if json.Valid(text) {
		// YAML's parser is slower, and refuses JSON's surrogate pairs and long keys.
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return readJSON(decoder, 0)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		// The rest of the parser's words could quote a key.
		return nil, errors.New("is not valid YAML" + lineOf(err))
	}
	if len(document.Content) == 0 {
		return scalarNode("!!null", ""), nil
	}
	return new(expander).expand(document.Content[0], 0, false)
}

var linePattern = regexp.MustCompile(`^yaml: (line \d+)`)

func lineOf(err error) string {
	if match := linePattern.FindStringSubmatch(err.Error()); match != nil {
		return " near its " + match[1]
	}
	return ""
}

func scalarNode(tag, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: text}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func errTooDeep() error { return fmt.Errorf("is nested deeper than the limit of %d levels", maxDepth) }

func readJSON(decoder *json.Decoder, depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep()
	}
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return scalarNode("!!str", token), nil
	case json.Number:
		return scalarNode("!!float", token.String()), nil
	case bool:
		return scalarNode("!!bool", fmt.Sprint(token)), nil
	case json.Delim:
		n := &yaml.Node{Kind: yaml.MappingNode}
		if token == '[' {
			n.Kind = yaml.SequenceNode
		}
		for decoder.More() {
			child, err := readJSON(decoder, depth+1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = decoder.Token()
		return n, err
	default:
		return scalarNode("!!null", ""), err
	}
}

// expander copies a tree, with each alias replaced by what it points at.
type expander struct{ aliasNodes int }

func (e *expander) expand(n *yaml.Node, depth int, aliased bool) (*yaml.Node, error) {
	if aliased {
		e.aliasNodes++
	}
	switch {
	case depth > maxDepth:
		return nil, errTooDeep()
	case e.aliasNodes > maxAliasNodes:
		return nil, fmt.Errorf("has aliases that expand to more than the limit of %d values", maxAliasNodes)
	case n.Kind == yaml.AliasNode:
		return e.expand(n.Alias, depth+1, true)
	}
	clone := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value}
	for i, child := range n.Content {
		// Envoy skips a key with this tag, which is there to hold anchors.
		if n.Kind == yaml.MappingNode && n.Content[i-i%2].Tag == "!ignore" {
			continue
		}
		child, err := e.expand(child, depth+1, aliased)
		if err != nil {
			return nil, err
		}
		clone.Content = append(clone.Content, child)
	}
	return clone, nil
}

// take returns the value of an object's member, or nil, and the object without it.
func take(object *yaml.Node, name string) (value, rest *yaml.Node) {
	for i := 0; object.Kind == yaml.MappingNode && i < len(object.Content); i += 2 {
		if object.Content[i].Value == name {
			return object.Content[i+1], &yaml.Node{Kind: yaml.MappingNode, Content: slices.Concat(object.Content[:i], object.Content[i+2:])}
		}
	}
	return nil, object
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "an object"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "null"
	default:
		return "a single value"
	}
}
