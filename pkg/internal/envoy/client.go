package envoy

import (
	"regexp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statevaluev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/set_filter_state/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

const serverNameState = "kds.server_name"

// noteServerName keeps the name that a client asked for where a route can match it.
func (m *Messages) noteServerName() *listenerv3.Filter {
	format := &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_TextFormatSource{
		TextFormatSource: &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: "%REQUESTED_SERVER_NAME%"}},
	}}
	return m.filter("envoy.filters.network.set_filter_state", &setstatev3.Config{OnNewConnection: []*statevaluev3.FilterStateValue{{
		Key: &statevaluev3.FilterStateValue_ObjectKey{ObjectKey: serverNameState}, FactoryKey: "envoy.string",
		Value: &statevaluev3.FilterStateValue_FormatString{FormatString: format},
	}}})
}

// narrowToClient trusts the header, because the chain with mesh TLS writes it and the other strips it.
func narrowToClient(match *routev3.RouteMatch, client plain.Client) {
	for _, uri := range client.URIs {
		rest := "(;.*)?"
		if uri.Prefix {
			rest = ".*"
		}
		match.Headers = append(match.Headers, headerMatcher(api.HeaderMatch{
			Type: api.MatchRegex, Name: "x-forwarded-client-cert", Value: ".*;URI=" + regexp.QuoteMeta(uri.Value) + rest,
		}))
	}
	if client.SNI != "" {
		match.FilterState = []*matcherv3.FilterStateMatcher{{
			Key: serverNameState, Matcher: &matcherv3.FilterStateMatcher_StringMatch{StringMatch: stringMatcher(api.MatchExact, client.SNI)},
		}}
	}
}
