package envoy

import (
	"cmp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func (m *Messages) route(r plain.Route, match *routev3.RouteMatch) *routev3.Route {
	message := &routev3.Route{
		Name: r.Name, Match: match,
		RequestHeadersToAdd: headersToAdd(r.RequestHeaders), RequestHeadersToRemove: r.RequestHeaders.Remove,
		ResponseHeadersToAdd: headersToAdd(r.ResponseHeaders), ResponseHeadersToRemove: r.ResponseHeaders.Remove,
	}
	if r.Redirect != nil {
		message.Action = &routev3.Route_Redirect{Redirect: redirect(r, match)}
	} else {
		message.Action = &routev3.Route_Route{Route: m.forward(r, match)}
	}
	return message
}

func headersToAdd(edits plain.HeaderEdits) []*corev3.HeaderValueOption {
	var options []*corev3.HeaderValueOption
	add := func(headers []api.Header, action corev3.HeaderValueOption_HeaderAppendAction) {
		for _, header := range headers {
			options = append(options, &corev3.HeaderValueOption{
				// Envoy would read % as the start of a variable.
				Header:       &corev3.HeaderValue{Key: string(header.Name), Value: strings.ReplaceAll(header.Value, "%", "%%")},
				AppendAction: action, KeepEmptyValue: header.Value == "",
			})
		}
	}
	add(edits.Set, corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD)
	add(edits.Add, corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD)
	return options
}

// prefixReplacement is what to put for the matched part of the path, so that
// the result has exactly one slash at the seam.
func prefixReplacement(change *plain.PathChange, match *routev3.RouteMatch) string {
	if match.GetPrefix() != "" {
		return strings.TrimSuffix(change.Value, "/") + "/"
	}
	return cmp.Or(change.Value, "/")
}

func redirect(r plain.Route, match *routev3.RouteMatch) *routev3.RedirectAction {
	action := &routev3.RedirectAction{
		HostRedirect: r.Host, PortRedirect: r.Redirect.Port,
		ResponseCode: map[uint32]routev3.RedirectAction_RedirectResponseCode{
			301: routev3.RedirectAction_MOVED_PERMANENTLY, 302: routev3.RedirectAction_FOUND, 303: routev3.RedirectAction_SEE_OTHER,
			307: routev3.RedirectAction_TEMPORARY_REDIRECT, 308: routev3.RedirectAction_PERMANENT_REDIRECT,
		}[r.Redirect.Status],
	}
	if r.Redirect.Scheme != "" {
		action.SchemeRewriteSpecifier = &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: r.Redirect.Scheme}
	}
	switch {
	case r.Path == nil:
	case r.Path.PrefixOnly:
		action.PathRewriteSpecifier = &routev3.RedirectAction_PrefixRewrite{PrefixRewrite: prefixReplacement(r.Path, match)}
	default:
		action.PathRewriteSpecifier = &routev3.RedirectAction_PathRedirect{PathRedirect: cmp.Or(r.Path.Value, "/")}
	}
	return action
}

func (m *Messages) forward(r plain.Route, match *routev3.RouteMatch) *routev3.RouteAction {
	action := &routev3.RouteAction{
		Timeout: durationpb.New(r.Timeout), IdleTimeout: durationpb.New(r.IdleTimeout),
		RetryPolicy: m.retryPolicy(r.Retry), HashPolicy: requestHash(r.Hash),
	}
	if len(r.Backends) == 1 {
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: r.Backends[0].To.String()}
	} else {
		split := &routev3.WeightedCluster{}
		for _, backend := range r.Backends {
			split.Clusters = append(split.Clusters, &routev3.WeightedCluster_ClusterWeight{Name: backend.To.String(), Weight: wrapperspb.UInt32(backend.Weight)})
		}
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: split}
	}
	if r.Host != "" {
		action.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: r.Host}
	} else if slices.ContainsFunc(r.Backends, func(b plain.Backend) bool { return b.To.Kind == plain.External }) {
		// The caller dialed loopback. Envoy rewrites only for an endpoint that it looked up by name.
		action.HostRewriteSpecifier = &routev3.RouteAction_AutoHostRewrite{AutoHostRewrite: wrapperspb.Bool(true)}
	}
	switch {
	case r.Path == nil:
	case r.Path.PrefixOnly:
		action.PrefixRewrite = prefixReplacement(r.Path, match)
	default:
		action.RegexRewrite = &matcherv3.RegexMatchAndSubstitute{
			Pattern: &matcherv3.RegexMatcher{Regex: "^.*$"}, Substitution: strings.ReplaceAll(cmp.Or(r.Path.Value, "/"), `\`, `\\`),
		}
	}
	for _, mirror := range r.Mirrors {
		action.RequestMirrorPolicies = append(action.RequestMirrorPolicies, &routev3.RouteAction_RequestMirrorPolicy{
			Cluster:         mirror.To.String(),
			RuntimeFraction: &corev3.RuntimeFractionalPercent{DefaultValue: fraction(mirror.Percent)},
		})
	}
	return action
}
