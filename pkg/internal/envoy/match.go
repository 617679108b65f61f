package envoy

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/kds-mesh/kds/api"
)

// routeMatches gives two for a path prefix, which matches whole segments: the
// path itself, and what lies below it.
func routeMatches(m api.HTTPMatch) []*routev3.RouteMatch {
	var matches []*routev3.RouteMatch
	switch {
	case m.Path == nil, m.Path.Type == api.MatchPathPrefix && m.Path.Value == "/":
		matches = []*routev3.RouteMatch{{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}}}
	case m.Path.Type == api.MatchPathPrefix:
		matches = []*routev3.RouteMatch{
			{PathSpecifier: &routev3.RouteMatch_Path{Path: m.Path.Value}},
			{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: m.Path.Value + "/"}},
		}
	case m.Path.Type == api.MatchRegex:
		matches = []*routev3.RouteMatch{{PathSpecifier: &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: m.Path.Value}}}}
	default:
		matches = []*routev3.RouteMatch{{PathSpecifier: &routev3.RouteMatch_Path{Path: m.Path.Value}}}
	}
	headers, parameters := headerMatchers(m), queryMatchers(m.QueryParams)
	for _, match := range matches {
		match.Headers, match.QueryParameters = headers, parameters
	}
	return matches
}

func headerMatchers(m api.HTTPMatch) []*routev3.HeaderMatcher {
	var matchers []*routev3.HeaderMatcher
	if m.Method != "" {
		matchers = append(matchers, headerMatcher(api.HeaderMatch{Name: ":method", Value: m.Method}))
	}
	matched := map[api.HeaderName]bool{}
	for _, header := range m.Headers {
		if !matched[header.Name] {
			matched[header.Name], matchers = true, append(matchers, headerMatcher(header))
		}
	}
	return matchers
}

func headerMatcher(header api.HeaderMatch) *routev3.HeaderMatcher {
	matcher := &routev3.HeaderMatcher{Name: string(header.Name)}
	if header.Name == "host" {
		matcher.Name = ":authority" // what Envoy calls it in every version of HTTP
	}
	if header.Type == api.MatchPresent || header.Type == api.MatchAbsent || header.Type == api.MatchPrefix && header.Value == "" {
		matcher.HeaderMatchSpecifier = &routev3.HeaderMatcher_PresentMatch{PresentMatch: header.Type != api.MatchAbsent}
	} else {
		matcher.HeaderMatchSpecifier = &routev3.HeaderMatcher_StringMatch{StringMatch: stringMatcher(header.Type, header.Value)}
	}
	return matcher
}

func queryMatchers(parameters []api.QueryMatch) []*routev3.QueryParameterMatcher {
	var matchers []*routev3.QueryParameterMatcher
	for _, parameter := range parameters {
		matchers = append(matchers, &routev3.QueryParameterMatcher{
			Name:                         parameter.Name,
			QueryParameterMatchSpecifier: &routev3.QueryParameterMatcher_StringMatch{StringMatch: stringMatcher(parameter.Type, parameter.Value)},
		})
	}
	return matchers
}

func stringMatcher(typ api.MatchType, value string) *matcherv3.StringMatcher {
	switch {
	case typ == api.MatchRegex && value != "": // Envoy takes no empty expression, and it matches only ""
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: value}}}
	case typ == api.MatchPrefix:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: value}}
	default:
		return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: value}}
	}
}
