package envoyproto

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/internal/suggest"
)

const typeURLPrefix = "type.googleapis.com/"

var retiredTypePattern = regexp.MustCompile(`^envoy\.(api|config)\.(.*\.)?v[12](alpha\d?)?\.`)

// extension reads a typed_config.
func (p *parser) extension(n *yaml.Node, into *anypb.Any, path string) {
	if n.Kind != yaml.MappingNode {
		p.problems.refuse(path, "must be an object, not %s", describe(n))
		return
	}
	if len(n.Content) == 0 {
		return
	}
	name, body, ok := p.typeOf(n, "@type", path)
	typePath := memberPath(path, "@type")
	// What kds can check it does check, however it is wrapped.
	wrapped := name == "xds.type.v3.TypedStruct" || name == "udpa.type.v1.TypedStruct"
	if wrapped {
		typePath = memberPath(path, "type_url")
		name, body, ok = p.unwrapTypedStruct(body, path)
		path = memberPath(path, "value")
	}
	if !ok {
		return
	}
	var content proto.Message
	if known, err := protoregistry.GlobalTypes.FindMessageByName(name); err == nil {
		content = known.New().Interface()
		if value, rest := take(body, "value"); value != nil && len(rest.Content) == 0 && name.Parent() == "google.protobuf" {
			body, path = value, memberPath(path, "value")
		}
		p.message(body, content.ProtoReflect(), path)
	} else {
		problem := explainUnlinked(name, typePath)
		// Wrapping it is the way to insist on a type that looks like a slip.
		problem.Warning = problem.Warning || wrapped
		p.problems = append(p.problems, problem)
		content = &xdstypev3.TypedStruct{TypeUrl: typeURLPrefix + string(name), Value: freeValue(body).GetStructValue()}
	}
	if err := anypb.MarshalFrom(into, content, proto.MarshalOptions{Deterministic: true}); err != nil {
		p.problems.refuse(path, "holds text that is not UTF-8")
	}
}

// typeOf returns the type that a member of n names, and the other members.
func (p *parser) typeOf(n *yaml.Node, member, path string) (name protoreflect.FullName, rest *yaml.Node, ok bool) {
	url, rest := take(n, member)
	if url == nil {
		p.problems.refuse(memberPath(path, member), "is required")
		return "", nil, false
	}
	name = protoreflect.FullName(url.Value[strings.LastIndex(url.Value, "/")+1:])
	if !name.IsValid() {
		p.problems.refuse(memberPath(path, member), "must be %s and the full name of a message", typeURLPrefix)
	}
	return name, rest, name.IsValid()
}

func (p *parser) unwrapTypedStruct(n *yaml.Node, path string) (name protoreflect.FullName, body *yaml.Node, ok bool) {
	member := "type_url"
	if camel, _ := take(n, "typeUrl"); camel != nil {
		member = "typeUrl"
	}
	name, rest, ok := p.typeOf(n, member, path)
	if !ok {
		return "", nil, false
	}
	body, rest = take(rest, "value")
	switch {
	case len(rest.Content) > 0:
		p.problems.refuse(memberPath(path, rest.Content[0].Value), "TypedStruct has no such field; the settings go under value")
	case body == nil || isNull(body):
		return name, &yaml.Node{Kind: yaml.MappingNode}, true
	case body.Kind != yaml.MappingNode:
		p.problems.refuse(memberPath(path, "value"), "must be an object, not %s", describe(body))
	default:
		return name, body, true
	}
	return "", nil, false
}

// explainUnlinked tells a mistyped name from an extension that only Envoy knows, as far as that can be done.
func explainUnlinked(name protoreflect.FullName, path string) Problem {
	if retiredTypePattern.MatchString(string(name)) {
		return Problem{Field: path, Reason: fmt.Sprintf("%.200s is of Envoy's v2 API, which Envoy no longer reads; use its v3 type", name)}
	}
	var linked []string
	protoregistry.GlobalTypes.RangeMessages(func(known protoreflect.MessageType) bool {
		linked = append(linked, string(known.Descriptor().FullName()))
		return true
	})
	slices.Sort(linked)
	if meant := suggest.Closest(string(name), linked); meant != "" {
		return Problem{Field: path, Reason: fmt.Sprintf("unknown type %.200s; did you mean %q?", name, meant)}
	}
	reason := fmt.Sprintf("kds does not know the type %.200s, so it checks neither this name, nor the fields, nor what they refer to. "+
		"Envoy rejects a type that it lacks, and skips a field that it does not know", name)
	// Many packages have a message called Config, or the like.
	isNamesake := func(known string) bool {
		return strings.HasSuffix(known, ".v3."+string(name.Name())) && !strings.HasSuffix(known, "Config")
	}
	if i := slices.IndexFunc(linked, isNamesake); i >= 0 {
		reason += fmt.Sprintf("; did you mean %q?", linked[i])
	}
	return Problem{Field: path, Reason: reason, Warning: true}
}
