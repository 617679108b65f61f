package api

// MeshHTTPRouteType is the type of [MeshHTTPRoute].
const MeshHTTPRouteType Type = "MeshHTTPRoute"

// MeshHTTPRoute matches requests to a service, changes them and picks their backend.
type MeshHTTPRoute struct {
	TargetRef *TargetRef       `json:"targetRef,omitempty"`
	To        []HTTPRouteEntry `json:"to,omitzero"`
}

// HTTPRouteEntry holds the rules for one destination.
type HTTPRouteEntry struct {
	Hostnames []string   `json:"hostnames,omitzero"`
	TargetRef TargetRef  `json:"targetRef"`
	Rules     []HTTPRule `json:"rules"`
}

// HTTPRule applies to a request that meets any of its matches.
type HTTPRule struct {
	Matches []HTTPMatch `json:"matches"`
	Default HTTPAction  `json:"default"`
}

// HTTPAction is what a rule does. When policies merge, a list that is set, even
// to empty, replaces the weaker policy's.
type HTTPAction struct {
	Filters     []HTTPFilter `json:"filters,omitzero"`
	BackendRefs []BackendRef `json:"backendRefs,omitzero"`
}

// HTTPMatch is met by a request that meets all of its parts.
type HTTPMatch struct {
	Path        *PathMatch    `json:"path,omitempty"`
	Method      string        `json:"method,omitempty" enum:"CONNECT,DELETE,GET,HEAD,OPTIONS,PATCH,POST,PUT,TRACE"`
	QueryParams []QueryMatch  `json:"queryParams,omitzero"`
	Headers     []HeaderMatch `json:"headers,omitzero"`
}

// MatchType says how a path, header or query parameter is compared.
type MatchType string

// The match types. PathPrefix matches whole segments; Prefix matches text.
const (
	MatchExact      MatchType = "Exact"
	MatchPathPrefix MatchType = "PathPrefix"
	MatchPrefix     MatchType = "Prefix"
	MatchRegex      MatchType = "RegularExpression"
	MatchPresent    MatchType = "Present"
	MatchAbsent     MatchType = "Absent"
)

// PathMatch compares the path, without its query.
type PathMatch struct {
	Value string    `json:"value"`
	Type  MatchType `json:"type" enum:"Exact,PathPrefix,RegularExpression"`
}

// QueryMatch compares one query parameter.
type QueryMatch struct {
	Type  MatchType `json:"type" enum:"Exact,RegularExpression"`
	Name  string    `json:"name"`
	Value string    `json:"value"`
}

// HeaderMatch compares one header.
type HeaderMatch struct {
	Type  MatchType  `json:"type,omitempty" enum:"Exact,Present,RegularExpression,Absent,Prefix" default:"Exact"`
	Name  HeaderName `json:"name"`
	Value string     `json:"value,omitempty"`
}

// HeaderName is the name of an HTTP header, in lower case.
type HeaderName string

// HTTPFilter changes a request or its response. Type names the one field that is set.
type HTTPFilter struct {
	Type                   string           `json:"type" enum:"RequestHeaderModifier,ResponseHeaderModifier,RequestRedirect,URLRewrite,RequestMirror"`
	RequestHeaderModifier  *HeaderModifier  `json:"requestHeaderModifier,omitempty"`
	ResponseHeaderModifier *HeaderModifier  `json:"responseHeaderModifier,omitempty"`
	RequestRedirect        *RequestRedirect `json:"requestRedirect,omitempty"`
	URLRewrite             *URLRewrite      `json:"urlRewrite,omitempty"`
	RequestMirror          *RequestMirror   `json:"requestMirror,omitempty"`
}

// The values of HTTPFilter.Type.
const (
	FilterRequestHeaders  = "RequestHeaderModifier"
	FilterResponseHeaders = "ResponseHeaderModifier"
	FilterRedirect        = "RequestRedirect"
	FilterRewrite         = "URLRewrite"
	FilterMirror          = "RequestMirror"
)

// HeaderModifier overwrites, appends and removes headers.
type HeaderModifier struct {
	Set    []Header `json:"set,omitzero"`
	Add    []Header `json:"add,omitzero"`
	Remove []string `json:"remove,omitzero"`
}

// Header is a name with a value.
type Header struct {
	Name  HeaderName `json:"name"`
	Value string     `json:"value"`
}

// RequestRedirect answers with a redirect. What it leaves unset stays as in the request.
type RequestRedirect struct {
	Scheme     string       `json:"scheme,omitempty" enum:"http,https"`
	Hostname   string       `json:"hostname,omitempty"`
	Path       *PathRewrite `json:"path,omitempty"`
	Port       *uint32      `json:"port,omitempty" min:"1" max:"65535"`
	StatusCode uint32       `json:"statusCode,omitempty" enum:"301,302,303,307,308" default:"302"`
}

// PathRewrite replaces the whole path or its matched prefix, as Type says.
type PathRewrite struct {
	Type               string  `json:"type" enum:"ReplaceFullPath,ReplacePrefixMatch"`
	ReplaceFullPath    *string `json:"replaceFullPath,omitempty"`
	ReplacePrefixMatch *string `json:"replacePrefixMatch,omitempty"`
}

// URLRewrite changes the host or path that the backend sees.
type URLRewrite struct {
	Hostname              string       `json:"hostname,omitempty"`
	Path                  *PathRewrite `json:"path,omitempty"`
	HostToBackendHostname *bool        `json:"hostToBackendHostname,omitempty"`
}

// RequestMirror sends a copy of requests to another backend and drops its answers.
type RequestMirror struct {
	Percentage *IntOrString `json:"percentage,omitempty"`
	BackendRef BackendRef   `json:"backendRef"`
}

// IsSpec implements [Spec].
func (*MeshHTTPRoute) IsSpec() {}

// Target implements [Policy].
func (p *MeshHTTPRoute) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshHTTPRoute) Destinations() []TargetRef {
	refs := make([]TargetRef, len(p.To))
	for i, to := range p.To {
		refs[i] = to.TargetRef
	}
	return refs
}

func meshHTTPRouteDescriptor() *Descriptor {
	return policyDescriptor(MeshHTTPRouteType, "meshhttproutes", "mhttpr", func() Spec { return &MeshHTTPRoute{} }, checkMeshHTTPRoute).
		applied("they apply it to sidecars")
}
