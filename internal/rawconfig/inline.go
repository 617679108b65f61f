package rawconfig

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
)

// secretFieldPattern matches the fields under which Envoy takes keys, passwords and tokens.
var secretFieldPattern = regexp.MustCompile(`(?i)private_?key|pkcs12|password|secret|credential|^keys$|^users$|local_?jwks`)

// HoldsSecret reports whether a resource's JSON has a key or a password in place.
// It goes by names, so that it also sees into extensions that are not linked.
func HoldsSecret(resource []byte) bool {
	var value structpb.Value
	return protojson.Unmarshal(resource, &value) != nil || holdsSecret(&value, false)
}

func holdsSecret(value *structpb.Value, isSecret bool) bool {
	for name, member := range value.GetStructValue().GetFields() {
		if isSecret && strings.HasPrefix(name, "inline") || holdsSecret(member, isSecret || secretFieldPattern.MatchString(name)) {
			return true
		}
	}
	return strings.Contains(value.GetStringValue(), "PRIVATE KEY-----") ||
		slices.ContainsFunc(value.GetListValue().GetValues(), func(item *structpb.Value) bool { return holdsSecret(item, isSecret) })
}
