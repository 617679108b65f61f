package envoyproto

import (
	"slices"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kds-mesh/kds/internal/suggest"
)

const (
	maxProblems = 100
	// Envoy's larger messages have more fields than help anyone in an error.
	maxListedNames = 12
)

// Parse reads Envoy's YAML or JSON into a message, and goes on after a mistake.
// It does not check the rules of the message, which may be a part of one: see [Validate].
//
// It accepts what Envoy does beyond protobuf's JSON: enums in any case, one value
// for a list, yes and no, and a duration or wrapper written as an object. An
// extension that is not linked becomes a TypedStruct, which Envoy converts
// itself, with a warning. Nothing in kds can see inside one.
func Parse(text []byte, into proto.Message) Problems { return new(parser).parse(text, into) }

func (p *parser) parse(text []byte, into proto.Message) Problems {
	tree, err := readTree(text)
	if err != nil {
		return Problems{{Reason: err.Error()}}
	}
	if !isNull(tree) {
		p.message(tree, into.ProtoReflect(), "")
	}
	return p.problems
}

type parser struct {
	problems    Problems
	withSecrets bool
}

func (p *parser) message(n *yaml.Node, m protoreflect.Message, path string) {
	if p.wellKnown(n, m, path) || p.secretSource(n, m, path) {
		return
	}
	if n.Kind != yaml.MappingNode {
		p.problems.refuse(path, "must be an object, not %s", describe(n))
		return
	}
	var seen []protoreflect.FieldDescriptor
	for i := 0; i < len(n.Content) && len(p.problems) < maxProblems; i += 2 {
		name, value := n.Content[i].Value, n.Content[i+1]
		at, field := memberPath(path, name), fieldNamed(m.Descriptor(), name)
		switch {
		case field == nil:
			p.problems.refuse(at, "%s has no such field%s", m.Descriptor().Name(), hint(name, namesOf(m.Descriptor().Fields())))
		case slices.Contains(seen, field):
			p.problems.refuse(at, "is set twice")
		case isNull(value):
		case field.ContainingOneof() != nil && m.WhichOneof(field.ContainingOneof()) != nil:
			p.problems.refuse(at, "must not be set together with %s", m.WhichOneof(field.ContainingOneof()).Name())
		default:
			seen = append(seen, field)
			p.field(value, m, field, at)
		}
	}
}

func fieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByTextName(name); field != nil {
		return field
	}
	return message.Fields().ByJSONName(name)
}

func namesOf(fields protoreflect.FieldDescriptors) []string {
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = fields.Get(i).TextName()
	}
	return names
}

func hint(word string, candidates []string) string {
	if len(candidates) > maxListedNames && suggest.Closest(word, candidates) == "" {
		return ""
	}
	return suggest.Hint(word, candidates)
}

func (p *parser) field(n *yaml.Node, m protoreflect.Message, field protoreflect.FieldDescriptor, path string) {
	switch {
	case field.IsMap():
		p.entries(n, m.Mutable(field).Map(), field, path)
	case field.IsList():
		p.items(n, m.Mutable(field).List(), field, path)
	default:
		if value, ok := p.value(n, m.NewField(field), field, path); ok {
			m.Set(field, value)
		}
	}
}

// items also takes one value for a list, and flattens lists within it, as Envoy does.
func (p *parser) items(n *yaml.Node, list protoreflect.List, field protoreflect.FieldDescriptor, path string) {
	switch {
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			p.items(item, list, field, itemPath(path, i))
		}
	case !isNull(n) && len(p.problems) < maxProblems:
		if value, ok := p.value(n, list.NewElement(), field, path); ok {
			list.Append(value)
		}
	}
}

func (p *parser) entries(n *yaml.Node, entries protoreflect.Map, field protoreflect.FieldDescriptor, path string) {
	if n.Kind != yaml.MappingNode {
		p.problems.refuse(path, "must be an object, not %s", describe(n))
		return
	}
	for i := 0; i < len(n.Content) && len(p.problems) < maxProblems; i += 2 {
		at := memberPath(path, n.Content[i].Value)
		key, ok := p.value(n.Content[i], protoreflect.Value{}, field.MapKey(), at)
		if !ok {
			continue
		}
		if entries.Has(key.MapKey()) {
			p.problems.refuse(at, "is set twice")
		}
		if value, ok := p.value(n.Content[i+1], entries.NewValue(), field.MapValue(), at); ok {
			entries.Set(key.MapKey(), value)
		}
	}
}

// value reads one value of a field. If that is a message, it fills in blank.
func (p *parser) value(n *yaml.Node, blank protoreflect.Value, field protoreflect.FieldDescriptor, path string) (protoreflect.Value, bool) {
	if field.Message() != nil {
		p.message(n, blank.Message(), path)
		return blank, true
	}
	value, err := scalar(n, field)
	if err != nil {
		p.problems.refuse(path, "%v", err)
	}
	return value, err == nil
}
