package envoyproto

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
)

// The credentials that Envoy does not always mark as sensitive, and so prints. Each is a pattern, to be matched in any case.
const (
	// CredentialTexts are the fields whose text is one.
	CredentialTexts = `(?:(?:access|authorization|backend|session|google_?refresh)_?)?token|(?:secret_?access|json|api)_?key|client_?secret|password`
	// CredentialSources are the fields whose data source is one.
	CredentialSources = `local_?jwks|access_?token`
	// CredentialHeaders are the headers whose value is one.
	CredentialHeaders = `(?:proxy-)?authorization|x-api-key|cookie`
)

var (
	textField, sourceField, credentialHeader = whole(CredentialTexts), whole(CredentialSources), whole(CredentialHeaders)
	// Below an inlineField all that is inline is a credential, and below an opaqueField everything.
	inlineField = regexp.MustCompile(`(?i)private_?key|pkcs12|password|secret|credential|token|auth_?username|^keys$|^users$|local_?jwks`)
	opaqueField = whole(`context_?extensions|private_?key_?provider`)
)

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?i:` + pattern + `)$`) }

// HoldsCredential reports whether Envoy's YAML or JSON has a key, a password or a token in place, or cannot be read.
// The pointer, as in a JSON patch, says where in a resource the text belongs.
func HoldsCredential(pointer string, text []byte) (holds bool) {
	tree, err := readTree(text)
	if err != nil {
		return true
	}
	value := freeValue(tree)
	for _, name := range slices.Backward(strings.Split(pointer, "/")) {
		if _, err := strconv.Atoi(name); err != nil && name != "-" { // a place in a list says nothing
			value = structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{name: value}})
		}
	}
	VisitCredentials(value.GetStructValue(), func(*structpb.Value) { holds = true })
	return holds
}

// VisitCredentials calls visit for each credential in an object. It goes by names, so that it also sees into extensions that are not linked.
func VisitCredentials(object *structpb.Struct, visit func(*structpb.Value)) {
	surroundings{}.search(structpb.NewStructValue(object), visit)
}

// surroundings is what the fields that lead to a value say of it.
type surroundings struct {
	name                                   string
	isCredential, belowInline, belowOpaque bool
}

func (s surroundings) search(value *structpb.Value, visit func(*structpb.Value)) {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_StructValue:
		members := kind.StructValue.GetFields()
		isHeader := credentialHeader.MatchString(members["key"].GetStringValue())
		for name, member := range members {
			s.enter(name, isHeader).search(member, visit)
		}
	case *structpb.Value_ListValue:
		for _, item := range kind.ListValue.GetValues() {
			s.search(item, visit)
		}
	case *structpb.Value_StringValue, *structpb.Value_NumberValue:
		if s.isCredential || s.belowOpaque || s.isPrivateKey(value.GetStringValue()) {
			visit(value)
		}
	}
}

func (s surroundings) enter(name string, inHeader bool) surroundings {
	isAPIKey := s.name == "credentials" && (name == "key" || name == "client")
	return surroundings{
		name:         name,
		isCredential: isAPIKey || inHeader && name != "key" || s.belowInline && strings.HasPrefix(name, "inline") || textField.MatchString(name),
		belowInline:  s.belowInline || inlineField.MatchString(name),
		belowOpaque:  s.belowOpaque || opaqueField.MatchString(name),
	}
}

func (s surroundings) isPrivateKey(text string) bool {
	content := []byte(text)
	if s.name == "inline_bytes" || s.name == "inlineBytes" {
		content, _ = base64.StdEncoding.AppendDecode(nil, content) // as far as it decodes
	}
	return bytes.Contains(content, []byte("PRIVATE KEY-----"))
}

// IsUnmarkedCredential reports whether a field of a message is one of those that Envoy may print.
func IsUnmarkedCredential(m protoreflect.Message, field protoreflect.FieldDescriptor) bool {
	name := string(field.Name())
	if header, ok := m.Interface().(*corev3.HeaderValue); ok {
		return name != "key" && credentialHeader.MatchString(header.GetKey())
	}
	return field.Kind() == protoreflect.StringKind && textField.MatchString(name) || field.Message() != nil && sourceField.MatchString(name)
}
