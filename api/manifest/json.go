package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxJSONValues bounds the nodes of one text, each of which takes about 100 bytes however short it is.
const maxJSONValues = 2_000_000

// jsonParser builds nodes from encoding/json's tokens, to learn their positions.
type jsonParser struct {
	text    string
	decoder *json.Decoder
	// at is the position of text[offset]. Both only move forward.
	offset int
	at     position
	// values counts the nodes so far.
	values int
}

// parseJSON reads one or more JSON values.
func parseJSON(from *source) ([]*node, *syntaxError) {
	p := &jsonParser{text: from.text, decoder: json.NewDecoder(strings.NewReader(from.text)), at: position{from.firstLine, 1}}
	p.decoder.UseNumber()
	var roots []*node
	for p.skipToToken(); p.offset < len(p.text); p.skipToToken() {
		root, failure := p.value(1)
		if failure != nil {
			return nil, failure
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) skipToToken() position {
	target := int(p.decoder.InputOffset())
	target = len(p.text) - len(strings.TrimLeft(p.text[target:], " \t\n"))
	if target < len(p.text)-1 && (p.text[target] == ',' || p.text[target] == ':') {
		target = len(p.text) - len(strings.TrimLeft(p.text[target+1:], " \t\n"))
	}
	for _, r := range p.text[p.offset:target] {
		if p.at.column++; r == '\n' {
			p.at = position{p.at.line + 1, 1}
		}
	}
	p.offset = target
	return p.at
}

func (p *jsonParser) token() (json.Token, position, *syntaxError) {
	at := p.skipToToken()
	token, err := p.decoder.Token()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, at, &syntaxError{at, "invalid JSON: it ends before every bracket and quote is closed"}
	case err != nil:
		return nil, at, &syntaxError{at, "invalid JSON: " + err.Error()}
	}
	return token, at, nil
}

func (p *jsonParser) value(depth int) (*node, *syntaxError) {
	token, at, failure := p.token()
	if failure != nil {
		return nil, failure
	}
	if p.values++; p.values > maxJSONValues {
		return nil, &syntaxError{at, fmt.Sprintf("a JSON text may have at most %d values; split it", maxJSONValues)}
	}
	switch token := token.(type) {
	case json.Delim:
		if depth > MaxDepth {
			return nil, tooDeep(at)
		}
		return p.collection(at, token == '{', depth)
	case string:
		return &node{position: at, kind: stringNode, text: token}, nil
	case json.Number:
		return &node{position: at, kind: numberNode, text: string(token)}, nil
	case bool:
		return &node{position: at, kind: boolNode, text: strconv.FormatBool(token)}, nil
	default:
		return &node{position: at}, nil
	}
}

func (p *jsonParser) collection(at position, isObject bool, depth int) (*node, *syntaxError) {
	collection, start := &node{position: at, kind: listNode}, p.offset
	if isObject {
		collection.kind = objectNode
	}
	for p.decoder.More() {
		// Only a list of resources, at the top or under "items", may be larger.
		if depth > 2 && p.offset-start > MaxDocumentSize {
			return nil, tooLarge(at)
		}
		first, failure := p.value(depth + 1)
		if failure != nil {
			return nil, failure
		}
		if !isObject {
			if collection.items = append(collection.items, first); len(collection.items) > MaxDocumentSize {
				return nil, tooLarge(at)
			}
			continue
		}
		p.values-- // a key is not kept as a node
		value, failure := p.value(depth + 1)
		if failure != nil {
			return nil, failure
		}
		if collection.members = append(collection.members, member{first.position, first.text, value}); len(collection.members) > MaxDocumentSize/4 {
			return nil, tooLarge(at)
		}
	}
	_, _, failure := p.token()
	return collection, failure
}
