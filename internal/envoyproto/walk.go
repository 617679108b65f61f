package envoyproto

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// Walk calls visit with a message and each message within it, parents first, in
// a fixed order and with the path of each. An Any is followed by its content,
// under the same path. That content is a copy: to change a message, use Visit.
func Walk(m proto.Message, visit func(path string, m proto.Message)) { walk(m, "", visit) }

func walk(m proto.Message, path string, visit func(string, proto.Message)) {
	visit(path, m)
	if packed, ok := m.(*anypb.Any); ok {
		if content, err := packed.UnmarshalNew(); err == nil {
			walk(content, path, visit)
		}
		return
	}
	reflected := m.ProtoReflect()
	fields := reflected.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() != nil && reflected.Has(field) {
			walkField(reflected.Get(field), field, memberPath(path, field.TextName()), visit)
		}
	}
}

func walkField(value protoreflect.Value, field protoreflect.FieldDescriptor, path string, visit func(string, proto.Message)) {
	switch {
	case field.IsList():
		for i := range value.List().Len() {
			walk(value.List().Get(i).Message().Interface(), itemPath(path, i), visit)
		}
	case !field.IsMap():
		walk(value.Message().Interface(), path, visit)
	case field.MapValue().Message() != nil:
		var keys []protoreflect.MapKey
		for key := range value.Map().Range {
			keys = append(keys, key)
		}
		slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			walk(value.Map().Get(key).Message().Interface(), memberPath(path, key.String()), visit)
		}
	}
}
