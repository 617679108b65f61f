package inspect

import (
	"bytes"
	"regexp"
	"strings"

	udpa "github.com/cncf/xds/go/udpa/annotations"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

const (
	hidden    = "[redacted]"
	keyMarker = "PRIVATE KEY"
)

var secretMember = regexp.MustCompile(`(?i)(private|client)_?key|password|auth_?username|_secret$`)

// redacted returns a copy without what Envoy's protos mark as sensitive, and without any key or credential in another place.
func redacted(payload *anypb.Any) *anypb.Any {
	payload = proto.CloneOf(payload)
	envoyproto.Visit(payload, func(message proto.Message) bool {
		if free, ok := message.(*structpb.Struct); ok {
			for name := range free.GetFields() {
				if secretMember.MatchString(name) {
					free.Fields[name] = structpb.NewStringValue(hidden)
				}
			}
			envoyproto.VisitCredentials(free, func(value *structpb.Value) { value.Kind = &structpb.Value_StringValue{StringValue: hidden} })
		}
		m := message.ProtoReflect()
		m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if sensitive, _ := proto.GetExtension(field.Options(), udpa.E_Sensitive).(bool); sensitive || holdsKey(field, value) || envoyproto.IsUnmarkedCredential(m, field) {
				hide(m, field)
			}
			return true
		})
		return true
	})
	return payload
}

func holdsKey(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	switch {
	case field.IsList():
		for i := range value.List().Len() {
			if isKey(value.List().Get(i)) {
				return true
			}
		}
		return false
	case field.IsMap():
		found := false
		value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool { found = isKey(item); return !found })
		return found
	default:
		return isKey(value)
	}
}

func isKey(value protoreflect.Value) bool {
	switch content := value.Interface().(type) {
	case string:
		return strings.Contains(content, keyMarker)
	case []byte:
		return bytes.Contains(content, []byte(keyMarker))
	default:
		return false
	}
}

func hide(m protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.IsList() || field.IsMap():
		m.Clear(field)
	case field.Kind() == protoreflect.StringKind:
		m.Set(field, protoreflect.ValueOfString(hidden))
	case field.Message() != nil && field.Message().FullName() == "envoy.config.core.v3.DataSource":
		m.Set(field, protoreflect.ValueOfMessage((&corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: hidden}}).ProtoReflect()))
	default:
		m.Clear(field)
	}
}
