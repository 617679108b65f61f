package envoyproto

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"

	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The generated validators share no package, only these shapes.
type (
	validator  interface{ ValidateAll() error }
	violations interface{ AllErrors() []error }
	violation  interface {
		Field() string
		Reason() string
		Cause() error
	}
)

// Validate holds a message against the rules in Envoy's protos, inside each Any
// too. It also finds bad regular expressions and negative durations.
func Validate(m proto.Message) Problems {
	var problems Problems
	// A generated validator descends into everything but an Any.
	unchecked := true
	Walk(m, func(path string, m proto.Message) {
		if rules, ok := m.(validator); ok && unchecked {
			problems.addViolations(rules.ValidateAll(), m.ProtoReflect().Descriptor(), path)
		}
		unchecked = false
		switch m := m.(type) {
		case *anypb.Any:
			unchecked = m.GetTypeUrl() != ""
		case *durationpb.Duration:
			if m.AsDuration() < 0 {
				problems.refuse(path, "must not be negative")
			}
		case *matcherv3.RegexMatcher:
			// Go and Envoy both use RE2's syntax, but for \C.
			if _, err := regexp.Compile(strings.ReplaceAll(m.GetRegex(), `\C`, ".")); err != nil {
				problems.refuse(memberPath(path, "regex"), "is not a regular expression%s", regexReason(err))
			}
		}
	})
	return problems[:min(len(problems), maxProblems)]
}

func regexReason(err error) string {
	if reason, ok := errors.AsType[*syntax.Error](err); ok {
		return ": " + reason.Code.String()
	}
	return ""
}

func (ps *Problems) addViolations(err error, message protoreflect.MessageDescriptor, path string) {
	switch err := err.(type) { //nolint:errorlint // they wrap nothing
	case violations:
		for _, each := range err.AllErrors() {
			ps.addViolations(each, message, path)
		}
	case violation:
		ps.addViolation(err, message, path)
	case error:
		ps.refuse(path, "%v", err)
	}
}

func (ps *Problems) addViolation(v violation, message protoreflect.MessageDescriptor, path string) {
	goName, key, indexed := strings.Cut(strings.TrimSuffix(v.Field(), "]"), "[")
	reason := strings.TrimPrefix(v.Reason(), "value ")
	field := withGoName(message.Fields(), goName)
	if field == nil {
		if oneof := withGoName(message.Oneofs(), goName); oneof != nil {
			reason = "needs one of " + strings.Join(namesOf(oneof.Fields()), ", ")
		}
		ps.refuse(path, "%s", reason)
		return
	}
	path = memberPath(path, field.TextName())
	inner := field.Message()
	if i, err := strconv.Atoi(key); err == nil && field.IsList() {
		path = itemPath(path, i)
	} else if indexed && field.IsMap() {
		path, inner = memberPath(path, key), field.MapValue().Message()
	}
	if _, nested := v.Cause().(violations); nested && inner != nil {
		ps.addViolations(v.Cause(), inner, path)
		return
	}
	if reason == "length must be at least 1 runes" || reason == "length must be at least 1 bytes" {
		reason = "is required"
	}
	ps.refuse(path, "%s", strings.NewReplacer(" runes", " characters", "item(s)", "items").Replace(reason))
}

type descriptors[D protoreflect.Descriptor] interface {
	Len() int
	Get(i int) D
}

func withGoName[D protoreflect.Descriptor](all descriptors[D], goName string) (none D) {
	for i := range all.Len() {
		if strings.EqualFold(strings.ReplaceAll(string(all.Get(i).Name()), "_", ""), strings.ReplaceAll(goName, "_", "")) {
			return all.Get(i)
		}
	}
	return none
}
