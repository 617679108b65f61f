// Package shape derives the structure of a spec from its Go or protobuf type,
// so that file decoding, validation and OpenAPI share one definition.
//
// In a Go struct, a field is required unless its json tag has omitempty or
// omitzero. These tags add to that:
//
//	enum:"a,b"   the values allowed (for a list: in each element)
//	default:"a"  the value of an absent field
//	min:"1" max:"9"  the range of an integer
package shape

import (
	"encoding/json"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"
)

// Kind is the form of a value in a file.
type Kind int

// The kinds.
const (
	String Kind = iota
	Integer
	Number
	Boolean
	// IntegerOrString is a port by number or name, or a percentage.
	IntegerOrString
	// Base64 is bytes, never to be quoted in a message.
	Base64
	// ProtoDuration is a duration that protobuf's JSON spells in seconds.
	ProtoDuration
	Timestamp
	List
	Map
	Object
	// Free is any JSON value.
	Free
)

// Shape describes the values that one place accepts.
type Shape struct {
	Kind Kind
	Enum []string
	// Min and Max bound an Integer to what its type can hold.
	Min, Max int64
	// Element is the shape of the values of a List or Map, and of the other members of an Open object.
	Element *Shape
	Fields  []Field
	// GoName is the name of its Go type, without type arguments. It is empty for protobuf.
	GoName string
}

// Field is one member of an Object.
type Field struct {
	Name string
	// Alias is a second spelling that files may use.
	Alias    string
	Shape    *Shape
	Required bool
	// Default is the text of a scalar, or "".
	Default string
	// GoName is Type.Field, or empty for protobuf.
	GoName string
}

// Custom is implemented by types that choose their own JSON form.
type Custom interface {
	ShapeKind() Kind
}

// Open is implemented by objects that take any member, besides the fields of a struct.
type Open interface {
	KnownFields() reflect.Type
}

// Field returns the member with that name or alias, or nil.
func (s *Shape) Field(name string) *Field {
	for i := range s.Fields {
		if f := &s.Fields[i]; f.Name == name || (f.Alias != "" && f.Alias == name) {
			return f
		}
	}
	return nil
}

// FieldNames lists the members of an Object.
func (s *Shape) FieldNames() []string {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	return names
}

// Of returns the shape of a protobuf message or of a struct.
func Of(value reflect.Value) *Shape {
	if message, ok := reflect.TypeAssert[proto.Message](value); ok {
		return ofMessage(message.ProtoReflect().Descriptor())
	}
	return ofType(value.Type(), nil)
}

func ofType(t reflect.Type, enum []string) *Shape {
	if t.Kind() == reflect.Pointer {
		return ofType(t.Elem(), enum)
	}
	s := ofValueType(t, enum)
	s.GoName = goName(t)
	return s
}

func goName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}

func ofValueType(t reflect.Type, enum []string) *Shape {
	if t == reflect.TypeFor[json.RawMessage]() {
		return &Shape{Kind: Free}
	}
	if custom, ok := reflect.TypeAssert[Custom](reflect.New(t)); ok {
		return integerRange(&Shape{Kind: custom.ShapeKind()}, 32, true)
	}
	if open, ok := reflect.TypeAssert[Open](reflect.New(t)); ok {
		return &Shape{Kind: Object, Fields: fieldsOf(open.KnownFields()), Element: &Shape{Kind: Free}}
	}
	switch t.Kind() {
	case reflect.String:
		return &Shape{Kind: String, Enum: enum}
	case reflect.Bool:
		return &Shape{Kind: Boolean}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return integerRange(&Shape{Kind: Integer, Enum: enum}, t.Bits(), true)
	case reflect.Uint, reflect.Uint32, reflect.Uint64:
		return integerRange(&Shape{Kind: Integer, Enum: enum}, t.Bits(), false)
	case reflect.Float32, reflect.Float64:
		return &Shape{Kind: Number}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return &Shape{Kind: Base64}
		}
		return &Shape{Kind: List, Element: ofType(t.Elem(), enum)}
	case reflect.Map:
		return &Shape{Kind: Map, Element: ofType(t.Elem(), nil)}
	case reflect.Struct:
		return &Shape{Kind: Object, Fields: fieldsOf(t)}
	default:
		panic("shape: a spec cannot hold a " + t.String())
	}
}

func fieldsOf(t reflect.Type) []Field {
	var fields []Field
	for member := range t.Fields() {
		if member.Anonymous {
			fields = append(fields, fieldsOf(member.Type)...)
			continue
		}
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		fallback := member.Tag.Get("default")
		fields = append(fields, Field{
			Name:     name,
			Shape:    ofType(member.Type, EnumOf(member)),
			Required: options == "" && fallback == "",
			Default:  fallback,
			GoName:   goName(t) + "." + member.Name,
		})
	}
	return fields
}

// EnumOf returns the values that a field's tag allows, or nil for any.
func EnumOf(member reflect.StructField) []string {
	if values := member.Tag.Get("enum"); values != "" {
		return strings.Split(values, ",")
	}
	return nil
}

func integerRange(s *Shape, bits int, signed bool) *Shape {
	magnitude := min(bits, 63)
	if signed {
		magnitude = bits - 1
		s.Min = -1 << magnitude
	}
	s.Max = 1<<magnitude - 1
	return s
}
