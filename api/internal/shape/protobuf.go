package shape

import "google.golang.org/protobuf/reflect/protoreflect"

func ofMessage(message protoreflect.MessageDescriptor) *Shape {
	if message.ParentFile().Package() == "google.protobuf" {
		return ofWellKnown(message)
	}
	object := &Shape{Kind: Object}
	for i := range message.Fields().Len() {
		member := message.Fields().Get(i)
		object.Fields = append(object.Fields, Field{Name: member.JSONName(), Alias: string(member.Name()), Shape: ofField(member)})
	}
	return object
}

func ofWellKnown(message protoreflect.MessageDescriptor) *Shape {
	switch message.Name() {
	case "Duration":
		return &Shape{Kind: ProtoDuration}
	case "Timestamp":
		return &Shape{Kind: Timestamp}
	case "Struct":
		return &Shape{Kind: Map, Element: &Shape{Kind: Free}}
	default:
		return ofSingle(message.Fields().ByName("value")) // a wrapper
	}
}

func ofField(member protoreflect.FieldDescriptor) *Shape {
	switch {
	case member.IsMap():
		return &Shape{Kind: Map, Element: ofSingle(member.MapValue())}
	case member.IsList():
		return &Shape{Kind: List, Element: ofSingle(member)}
	default:
		return ofSingle(member)
	}
}

func ofSingle(member protoreflect.FieldDescriptor) *Shape {
	switch member.Kind() {
	case protoreflect.MessageKind:
		return ofMessage(member.Message())
	case protoreflect.EnumKind:
		enum := &Shape{Kind: String}
		for i := range member.Enum().Values().Len() {
			enum.Enum = append(enum.Enum, string(member.Enum().Values().Get(i).Name()))
		}
		return enum
	case protoreflect.StringKind:
		return &Shape{Kind: String}
	case protoreflect.BytesKind:
		return &Shape{Kind: Base64}
	case protoreflect.BoolKind:
		return &Shape{Kind: Boolean}
	case protoreflect.DoubleKind:
		return &Shape{Kind: Number}
	case protoreflect.Uint32Kind:
		return integerRange(&Shape{Kind: Integer}, 32, false)
	case protoreflect.Uint64Kind:
		// Protobuf's JSON quotes 64-bit integers.
		return integerRange(&Shape{Kind: IntegerOrString}, 64, false)
	default:
		panic("shape: a spec cannot hold a " + member.Kind().String())
	}
}
