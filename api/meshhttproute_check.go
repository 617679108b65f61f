package api

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/kds-mesh/kds/internal/naming"
)

const (
	maxHeaderEdits       = 16
	maxHeaderValueLength = 16384 // Envoy's limit
)

var (
	headerNamePattern    = regexp.MustCompile("^[a-z0-9!#$%&'*+.^_`|~-]{1,256}$")
	envoyVariablePattern = regexp.MustCompile(`%[A-Z_]+(\(.*\))?%`)
)

func checkMeshHTTPRoute(root field, r *Resource) {
	policy := r.Spec.(*MeshHTTPRoute)
	checkTarget(root, r, false, KindMeshGateway)
	forGateway := policy.TargetRef.OrMesh().Kind == KindMeshGateway
	for i, to := range policy.To {
		f := root.at("spec").at("to").index(i)
		if forGateway {
			checkRef(f.at("targetRef"), to.TargetRef, KindMesh)
		} else {
			checkRef(f.at("targetRef"), to.TargetRef, KindMeshService, KindMeshExternalService, KindMeshMultiZoneService)
		}
		if !forGateway && len(to.Hostnames) > 0 {
			f.at("hostnames").invalidf("may be set only when the policy targets a MeshGateway")
		}
		for j, rule := range to.Rules {
			checkHTTPRule(f.at("rules").index(j), rule, forGateway)
		}
	}
}

func checkHTTPRule(f field, rule HTTPRule, forGateway bool) {
	if len(rule.Matches) == 0 {
		f.at("matches").invalidf("needs at least one match; the PathPrefix \"/\" matches every request")
	}
	action := f.at("default")
	for i, filter := range rule.Default.Filters {
		checkHTTPFilter(action.at("filters").index(i), filter, rule.Matches, forGateway)
	}
	var totalWeight uint64
	for i, backend := range rule.Default.BackendRefs {
		checkBackendRef(action.at("backendRefs").index(i), backend)
		if totalWeight++; backend.Weight != nil {
			totalWeight += uint64(*backend.Weight) - 1
		}
	}
	redirects := slices.ContainsFunc(rule.Default.Filters, func(filter HTTPFilter) bool { return filter.Type == FilterRedirect })
	forwards := slices.ContainsFunc(rule.Default.Filters, func(filter HTTPFilter) bool {
		return filter.Type == FilterRewrite || filter.Type == FilterMirror
	})
	switch backends := len(rule.Default.BackendRefs); {
	case redirects && (backends > 0 || forwards):
		action.warnf("the redirect answers every request, so backendRefs, URLRewrite and RequestMirror have no effect")
	case backends == 0 && forGateway && !redirects:
		action.at("backendRefs").invalidf("must not be empty when the policy targets a MeshGateway")
	case backends > 0 && totalWeight == 0:
		action.at("backendRefs").warnf("every weight is 0, so requests go to the service that was called")
	case totalWeight >= 1<<32:
		action.at("backendRefs").invalidf("the weights must add up to less than 2^32")
	}
}

func (m HTTPMatch) check(f field) {
	parameters := seen{}
	for i, query := range m.QueryParams {
		parameters.once(f.at("queryParams").index(i).at("name"), query.Name)
	}
	headers := seen{}
	for i, header := range m.Headers {
		if headers[string(header.Name)] {
			f.at("headers").index(i).warnf("has no effect: only the first match on header %q counts", header.Name)
		}
		headers[string(header.Name)] = true
	}
}

func (m PathMatch) check(f field) {
	switch value := f.at("value"); {
	case m.Value == "":
		value.invalidf("must not be empty")
	case m.Type == MatchRegex:
		checkRegex(value, m.Value)
	case !strings.HasPrefix(m.Value, "/"):
		value.invalidf("must start with /")
	case m.Type == MatchPathPrefix && m.Value != "/" && strings.HasSuffix(m.Value, "/"):
		value.invalidf("must not end with /: a prefix matches whole path segments")
	default:
		checkPrintable(value, m.Value)
	}
}

func (m QueryMatch) check(f field) {
	if m.Name == "" || len(m.Name) > 1024 {
		f.at("name").invalidf("must be 1 to 1024 bytes long")
	}
	if m.Type == MatchRegex {
		checkRegex(f.at("value"), m.Value)
	}
}

func (m HeaderMatch) check(f field) {
	if m.Type == MatchRegex {
		checkRegex(f.at("value"), m.Value)
	}
	if (m.Type == MatchPresent || m.Type == MatchAbsent) && m.Value != "" {
		f.at("value").invalidf("must not be set with type %s", m.Type)
	}
}

func (n HeaderName) check(f field) {
	switch lower := strings.ToLower(string(n)); {
	case headerNamePattern.MatchString(string(n)):
	case headerNamePattern.MatchString(lower):
		f.invalidf("must be in lower case; did you mean %q?", lower)
	default:
		f.invalidf("must be an HTTP header name of at most 256 characters")
	}
}

func checkHTTPFilter(f field, filter HTTPFilter, matches []HTTPMatch, forGateway bool) {
	checkVariant(f, filter.Type,
		variant{FilterRequestHeaders, "requestHeaderModifier", filter.RequestHeaderModifier != nil},
		variant{FilterResponseHeaders, "responseHeaderModifier", filter.ResponseHeaderModifier != nil},
		variant{FilterRedirect, "requestRedirect", filter.RequestRedirect != nil},
		variant{FilterRewrite, "urlRewrite", filter.URLRewrite != nil},
		variant{FilterMirror, "requestMirror", filter.RequestMirror != nil},
	)
	checkHeaderModifier(f.at("requestHeaderModifier"), filter.RequestHeaderModifier)
	checkHeaderModifier(f.at("responseHeaderModifier"), filter.ResponseHeaderModifier)
	if redirect := filter.RequestRedirect; redirect != nil {
		checkURLChange(f.at("requestRedirect"), redirect.Hostname, redirect.Path, matches)
	}
	if rewrite := filter.URLRewrite; rewrite != nil {
		checkURLChange(f.at("urlRewrite"), rewrite.Hostname, rewrite.Path, matches)
		if toBackend := rewrite.HostToBackendHostname; toBackend != nil && *toBackend && (!forGateway || rewrite.Hostname != "") {
			f.at("urlRewrite").at("hostToBackendHostname").invalidf("may be set only for a MeshGateway, and not together with hostname")
		}
	}
	if mirror := filter.RequestMirror; mirror != nil {
		checkPercentage(f.at("requestMirror").at("percentage"), mirror.Percentage)
		checkRef(f.at("requestMirror").at("backendRef"), mirror.BackendRef.TargetRef, KindMeshService, KindMeshServiceSubset)
	}
}

// variant is one member of a union: the type that selects it, and its field.
type variant struct {
	typ, field string
	isSet      bool
}

func checkVariant(f field, typ string, variants ...variant) {
	if !slices.ContainsFunc(variants, func(v variant) bool { return v.typ == typ }) {
		return // the enum tag reports it
	}
	for _, v := range variants {
		switch {
		case v.typ == typ && !v.isSet:
			f.at(v.field).invalidf("is required with type %s", typ)
		case v.typ != typ && v.isSet:
			f.at(v.field).warnf("has no effect with type %s", typ)
		}
	}
}

func checkHeaderModifier(f field, modifier *HeaderModifier) {
	if modifier == nil {
		return
	}
	if modifier.Set == nil && modifier.Add == nil && modifier.Remove == nil {
		f.invalidf("needs set, add or remove")
	}
	if max(len(modifier.Set), len(modifier.Add), len(modifier.Remove)) > maxHeaderEdits {
		f.invalidf("set, add and remove may each name at most %d headers", maxHeaderEdits)
	}
	names := seen{}
	checkEditable := func(f field, name string) {
		names.once(f, name)
		if name == "host" {
			f.invalidf("Envoy does not let a route edit this header; use a URLRewrite filter with hostname")
		}
	}
	checkHeaders := func(f field, headers []Header) {
		for i, header := range headers {
			checkEditable(f.index(i).at("name"), string(header.Name))
			checkHeaderValue(f.index(i).at("value"), header.Value)
		}
	}
	checkHeaders(f.at("set"), modifier.Set)
	checkHeaders(f.at("add"), modifier.Add)
	for i, name := range modifier.Remove {
		HeaderName(strings.ToLower(name)).check(f.at("remove").index(i))
		checkEditable(f.at("remove").index(i), strings.ToLower(name))
	}
}

func checkHeaderValue(f field, value string) {
	checkPrintable(f, value)
	if len(value)+strings.Count(value, "%") > maxHeaderValueLength {
		f.invalidf("must be at most %d bytes long, counting each %% twice", maxHeaderValueLength)
	}
	if envoyVariablePattern.MatchString(value) {
		f.warnf("is sent as written: kds zones do not expand Envoy's %%VARIABLES%%")
	}
}

func checkPrintable(f field, text string) {
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		f.invalidf("must not hold a line break or other control character")
	}
}

func checkURLChange(f field, hostname string, path *PathRewrite, matches []HTTPMatch) {
	if _, err := netip.ParseAddr(hostname); err == nil || (hostname != "" && !naming.IsSubdomain(hostname)) {
		f.at("hostname").invalidf("must be a host name in lower case, without a port, and not an IP address")
	}
	if path == nil {
		return
	}
	f = f.at("path")
	checkVariant(f, path.Type,
		variant{"ReplaceFullPath", "replaceFullPath", path.ReplaceFullPath != nil},
		variant{"ReplacePrefixMatch", "replacePrefixMatch", path.ReplacePrefixMatch != nil},
	)
	if path.ReplaceFullPath != nil {
		checkPrintable(f.at("replaceFullPath"), *path.ReplaceFullPath)
	}
	if path.ReplacePrefixMatch != nil {
		checkPrintable(f.at("replacePrefixMatch"), *path.ReplacePrefixMatch)
		if slices.ContainsFunc(matches, func(m HTTPMatch) bool { return m.Path == nil || m.Path.Type != MatchPathPrefix }) {
			f.at("replacePrefixMatch").invalidf("needs every match of the rule to have a path of type PathPrefix")
		}
	}
}
