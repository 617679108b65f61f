package api

import (
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

func checkMeshProxyPatch(root field, r *Resource) {
	checkWholeProxyTarget(root, r)
	checkAnySet(root.at("spec").at("default"), "appendModifications", len(r.Spec.(*MeshProxyPatch).Default.AppendModifications) > 0)
	var removesFilters bool
	for i, patch := range r.Spec.(*MeshProxyPatch).Default.AppendModifications {
		f := root.at("spec").at("default").at("appendModifications").index(i)
		if r.Source.Peer != "" {
			f = f.leniently() // Kuma skips fields that it does not know
		}
		kind, operation, content, message := patch.parts()
		if content.Value != nil && isYAMLObject(*content.Value) {
			checkPatchValue(f.at(kind).at("value"), *content.Value, message, strings.HasPrefix(operation, "Add"))
		}
		removesFilters = removesFilters || operation == "Remove" && strings.HasSuffix(kind, "Filter")
		if operation == "AddLast" && !removesFilters {
			f.at(kind).at("operation").warnf("puts the filter after the one that ends the chain, which Envoy rejects; use AddBefore")
		}
	}
}

// parts returns the name of the field that is set, what is in it, and an empty message of its kind.
func (p ProxyPatch) parts() (kind, operation string, content PatchContent, message proto.Message) {
	switch {
	case p.Cluster != nil:
		return "cluster", p.Cluster.Operation, p.Cluster.PatchContent, &clusterv3.Cluster{}
	case p.Listener != nil:
		return "listener", p.Listener.Operation, p.Listener.PatchContent, &listenerv3.Listener{}
	case p.NetworkFilter != nil:
		return "networkFilter", p.NetworkFilter.Operation, p.NetworkFilter.PatchContent, &listenerv3.Filter{}
	case p.HTTPFilter != nil:
		return "httpFilter", p.HTTPFilter.Operation, p.HTTPFilter.PatchContent, &hcmv3.HttpFilter{}
	case p.VirtualHost != nil:
		return "virtualHost", p.VirtualHost.Operation, p.VirtualHost.PatchContent, &routev3.VirtualHost{}
	default:
		return "", "", PatchContent{}, nil
	}
}

// checkPatchValue holds a value against Envoy's schema and, if it is whole, against Envoy's rules, which Kuma does not check.
func checkPatchValue(f field, value string, message proto.Message, isWhole bool) {
	problems := envoyproto.Parse([]byte(value), message)
	if isWhole && problems.Err() == nil {
		for _, p := range envoyproto.Validate(message) {
			f.warnf("%v, so a proxy that this matches keeps the configuration that it has", p)
		}
	}
	for _, p := range problems {
		if p.Warning {
			f.warnf("%v", p)
		} else {
			f.invalidf("%v", p)
		}
	}
}

func (p ProxyPatch) check(f field) {
	if count(p.Cluster != nil, p.Listener != nil, p.NetworkFilter != nil, p.HTTPFilter != nil, p.VirtualHost != nil) != 1 {
		f.invalidf("needs exactly one of cluster, listener, networkFilter, httpFilter and virtualHost")
	}
	checkResourcePatch(f.at("cluster"), p.Cluster)
	checkResourcePatch(f.at("listener"), p.Listener)
	checkFilterPatch(f.at("networkFilter"), p.NetworkFilter)
	checkFilterPatch(f.at("httpFilter"), p.HTTPFilter)
	checkVirtualHostPatch(f.at("virtualHost"), p.VirtualHost)
}

func checkResourcePatch[Match any](f field, patch *ResourcePatch[Match]) {
	if patch == nil {
		return
	}
	if patch.Operation == "Add" && patch.Match != nil {
		f.at("match").invalidf("must not be set with operation Add")
	}
	checkPatchContent(f, patch.Operation, patch.PatchContent)
}

// Even a new virtual host has a match, which picks the route configurations that get it.
func checkVirtualHostPatch(f field, patch *ResourcePatch[VirtualHostMatch]) {
	switch {
	case patch == nil:
		return
	case patch.Match == nil:
		f.at("match").invalidf("is required; {} matches everything")
	case patch.Operation == "Add" && patch.Match.Name != nil:
		f.at("match").at("name").invalidf("must not be set with operation Add")
	}
	checkPatchContent(f, patch.Operation, patch.PatchContent)
}

func checkFilterPatch(f field, patch *FilterPatch) {
	if patch == nil {
		return
	}
	needsName := patch.Operation == "Patch" || patch.Operation == "AddBefore" || patch.Operation == "AddAfter"
	if needsName && (patch.Match == nil || patch.Match.Name == nil) {
		f.at("match").at("name").invalidf("is required with operation %s", patch.Operation)
	}
	checkPatchContent(f, patch.Operation, patch.PatchContent)
}

func checkPatchContent(f field, operation string, content PatchContent) {
	switch hasValue := content.Value != nil; {
	case operation == "Patch" && hasValue == (len(content.JSONPatches) > 0):
		f.invalidf("needs either value or jsonPatches with operation Patch")
	case operation == "Remove" && hasValue:
		f.at("value").invalidf("must not be set with operation Remove")
	case hasValue && !isYAMLObject(*content.Value):
		f.at("value").invalidf("must be an Envoy resource as a YAML object")
	case !hasValue && operation != "Patch" && operation != "Remove":
		f.at("value").invalidf("is required to add something")
	}
	if operation != "Patch" && len(content.JSONPatches) > 0 {
		f.at("jsonPatches").warnf("has no effect without operation Patch")
		return
	}
	for i, patch := range content.JSONPatches {
		checkJSONPatch(f.at("jsonPatches").index(i), patch)
	}
}

// isYAMLObject uses the family of parsers that Kuma does, so as to refuse nothing
// that it sends. A node expands no aliases. The error is dropped: it could quote a key.
func isYAMLObject(text string) bool {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return false
	}
	return len(document.Content) == 0 || document.Content[0].Kind == yaml.MappingNode || document.Content[0].Tag == "!!null"
}

func checkJSONPatch(f field, patch JSONPatch) {
	checkOperand := func(name string, isSet, isNeeded bool) {
		switch {
		case isNeeded && !isSet:
			f.at(name).invalidf("is required with op %s", patch.Op)
		case isSet && !isNeeded:
			f.at(name).invalidf("must not be set with op %s", patch.Op)
		}
	}
	checkOperand("value", patch.Value != nil, patch.Op == "add" || patch.Op == "replace")
	checkOperand("from", patch.From != nil, patch.Op == "move" || patch.Op == "copy")
	if patch.Op == "remove" && (patch.Path == "" || patch.Path == "/") {
		f.at("path").invalidf("must not be the root; use operation Remove")
	}
}
