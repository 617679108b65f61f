package envoyproto

import (
	"math"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// wellKnown reads the messages that JSON spells in a way of their own, and reports whether m is one.
func (p *parser) wellKnown(n *yaml.Node, m protoreflect.Message, path string) bool {
	if m.Descriptor().ParentFile().Package() != "google.protobuf" {
		return false
	}
	switch message := m.Interface().(type) {
	case *anypb.Any:
		p.extension(n, message, path)
	case *structpb.Value:
		message.Kind = freeValue(n).GetKind()
	case *structpb.ListValue:
		message.Values = freeValue(n).GetListValue().GetValues()
		return n.Kind == yaml.SequenceNode
	case *structpb.Struct:
		message.Fields = freeValue(n).GetStructValue().GetFields()
		return n.Kind == yaml.MappingNode
	default:
		return n.Kind == yaml.ScalarNode && p.wellKnownScalar(n, m, path)
	}
	return true
}

func (p *parser) wellKnownScalar(n *yaml.Node, m protoreflect.Message, path string) bool {
	fromJSON := func() error { return protojson.Unmarshal([]byte(strconv.Quote(n.Value)), m.Interface()) }
	switch message := m.Interface().(type) {
	case *durationpb.Duration:
		if fromJSON() == nil {
			break
		}
		// Envoy knows only seconds, but the rest of a kds file may say 500ms.
		duration, err := time.ParseDuration(n.Value)
		if err != nil {
			p.problems.refuse(path, "must be a duration with its unit, like 0.25s or 30s")
		}
		message.Seconds, message.Nanos = int64(duration/time.Second), int32(duration%time.Second)
	case *timestamppb.Timestamp, *fieldmaskpb.FieldMask:
		if fromJSON() != nil {
			p.problems.refuse(path, "is not a valid %s", m.Descriptor().Name())
		}
	default:
		wrapped := m.Descriptor().Fields().ByName("value")
		if wrapped == nil {
			return false
		}
		p.field(n, m, wrapped, path)
	}
	return true
}

// freeValue is n as a value without a schema.
func freeValue(n *yaml.Node) *structpb.Value {
	switch {
	case n.Kind == yaml.MappingNode:
		object := &structpb.Struct{Fields: make(map[string]*structpb.Value, len(n.Content)/2)}
		for i := 0; i < len(n.Content); i += 2 {
			object.Fields[n.Content[i].Value] = freeValue(n.Content[i+1])
		}
		return structpb.NewStructValue(object)
	case n.Kind == yaml.SequenceNode:
		list := &structpb.ListValue{}
		for _, item := range n.Content {
			list.Values = append(list.Values, freeValue(item))
		}
		return structpb.NewListValue(list)
	case isNull(n):
		return structpb.NewNullValue()
	case n.Tag == "!!bool":
		return structpb.NewBoolValue(strings.EqualFold(n.Value, "true"))
	case n.Tag == "!!int", n.Tag == "!!float":
		// A larger integer stays text, which Envoy converts without loss.
		if number, err := parseNumber(n.Value); err == nil && math.Abs(number) < 1<<53 {
			return structpb.NewNumberValue(number)
		}
	}
	return structpb.NewStringValue(n.Value)
}
