package api

import (
	"slices"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// MeshRateLimitType is the type of [MeshRateLimit].
const MeshRateLimitType Type = "MeshRateLimit"

// MeshRateLimit bounds how fast a proxy takes requests and connections.
type MeshRateLimit struct {
	TargetRef *TargetRef               `json:"targetRef,omitempty"`
	From      []Entry[RateLimits]      `json:"from,omitzero"`
	To        []Entry[RateLimits]      `json:"to,omitzero"`
	Rules     []ClientRule[RateLimits] `json:"rules,omitzero"`
}

// RateLimits are the settings of a MeshRateLimit.
type RateLimits struct {
	Local LocalRateLimits `json:"local,omitzero"`
}

// LocalRateLimits are counted by each proxy for itself.
type LocalRateLimits struct {
	HTTP *RequestLimit        `json:"http,omitempty"`
	TCP  *ConnectionRateLimit `json:"tcp,omitempty"`
}

// RequestLimit bounds the rate of HTTP requests.
type RequestLimit struct {
	Disabled    *bool          `json:"disabled,omitempty"`
	RequestRate *Rate          `json:"requestRate,omitempty"`
	OnRateLimit *LimitResponse `json:"onRateLimit,omitempty"`
}

// LimitResponse is the answer to a request over the limit.
type LimitResponse struct {
	Status  *uint32       `json:"status,omitempty" min:"1"`
	Headers *AddedHeaders `json:"headers,omitempty"`
}

// ConnectionRateLimit bounds the rate of new connections.
type ConnectionRateLimit struct {
	Disabled       *bool `json:"disabled,omitempty"`
	ConnectionRate *Rate `json:"connectionRate,omitempty"`
}

// Rate is a number of events in an interval.
type Rate struct {
	Num      uint32   `json:"num" min:"1"`
	Interval Duration `json:"interval" above:"50ms"`
}

// IsSpec implements [Spec].
func (*MeshRateLimit) IsSpec() {}

// Target implements [Policy].
func (p *MeshRateLimit) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshRateLimit) Destinations() []TargetRef { return targetsOf(p.To) }

func meshRateLimitDescriptor() *Descriptor {
	return policyDescriptor(MeshRateLimitType, "meshratelimits", "mrl", func() Spec { return &MeshRateLimit{} }, checkMeshRateLimit).
		applied("they apply it to sidecars")
}

func checkMeshRateLimit(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshRateLimit), root.at("spec")
	checkTarget(root, r, len(policy.From)+len(policy.Rules) > 0, ifSystem(r, KindMeshGateway, KindMeshHTTPRoute)...)
	checkRulesAlone(spec, len(policy.Rules), len(policy.To)+len(policy.From), "to or from")
	checkListsByProxyType(spec, policy.TargetRef, len(policy.To), len(policy.From))
	if len(policy.Rules) > 0 && policy.TargetRef.maySelectGateways() {
		spec.at("rules").invalidf(sidecarsOnly)
	}
	checkEntries(spec.at("to"), policy.To, KindMesh)
	checkEntries(spec.at("from"), policy.From, KindMesh)
	checkDefaults(spec.at("to"), policy.To, checkRateLimits)
	checkDefaults(spec.at("from"), policy.From, checkRateLimits)
	for i, rule := range policy.Rules {
		f := spec.at("rules").index(i)
		checkClientsNamed(f.at("matches"), rule.Matches)
		checkRateLimits(f.at("default"), rule.Default)
		switch tcp := f.at("default").at("local").at("tcp"); {
		case rule.Default.Local.TCP == nil || len(rule.Matches) == 0:
		case slices.ContainsFunc(rule.Matches, func(m ClientMatch) bool { return m.SpiffeID != nil }):
			tcp.invalidf("must not be set in a rule that matches a spiffeID: connections are not counted by client")
		default:
			tcp.ignored("in a rule with matches, it limits nothing: connections are not counted by client")
		}
	}
}

func checkRateLimits(f field, limits RateLimits) {
	checkAnySet(f.at("local"), "http or tcp", limits != RateLimits{})
}

func (l RequestLimit) check(f field) {
	checkAnySet(f, "disabled, requestRate or onRateLimit", l != RequestLimit{})
}

func (l ConnectionRateLimit) check(f field) {
	checkAnySet(f, "disabled or connectionRate", l != ConnectionRateLimit{})
}

func (r LimitResponse) check(f field) {
	if r.Status != nil && !envoyproto.IsLimitStatus(*r.Status) {
		f.at("status").warnf("Envoy cannot answer a request over the limit with %d, so it answers 429", *r.Status)
	}
	if r.Headers != nil {
		r.Headers.each(f.at("headers"), func(f field, header Header) {
			if header.Name == "host" {
				f.at("name").invalidf("Envoy does not add this header to a response")
			}
		})
	}
}
