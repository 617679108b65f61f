// Package envoyproto reads and walks Envoy's own messages, whoever wrote them.
package envoyproto

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// Visit calls visit for message and for each message within it, parents first.
// It descends into an Any of a linked type, and packs that again if visit has
// changed something in it. Both report whether they changed anything.
func Visit(message proto.Message, visit func(proto.Message) (changed bool)) (changed bool) {
	if packed, ok := message.(*anypb.Any); ok {
		inner, err := packed.UnmarshalNew()
		if err != nil || !Visit(inner, visit) {
			return false
		}
		// What was just unpacked packs again.
		packed.Value, _ = proto.MarshalOptions{Deterministic: true}.Marshal(inner)
		return true
	}
	changed = visit(message)
	descend := func(value protoreflect.Value) { changed = Visit(value.Message().Interface(), visit) || changed }
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool { descend(item); return true })
		case field.IsList():
			for i := range value.List().Len() {
				descend(value.List().Get(i))
			}
		default:
			descend(value)
		}
		return true
	})
	return changed
}
