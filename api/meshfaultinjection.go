package api

import "regexp"

// MeshFaultInjectionType is the type of [MeshFaultInjection].
const MeshFaultInjectionType Type = "MeshFaultInjection"

// MeshFaultInjection makes some requests fail or crawl, to test their callers.
type MeshFaultInjection struct {
	TargetRef *TargetRef           `json:"targetRef,omitempty"`
	From      []Entry[Faults]      `json:"from,omitzero"`
	To        []Entry[Faults]      `json:"to,omitzero"`
	Rules     []ClientRule[Faults] `json:"rules,omitzero"`
}

// Faults are the settings of a MeshFaultInjection.
type Faults struct {
	HTTP []HTTPFault `json:"http,omitzero"`
}

// HTTPFault holds faults that each strike their own share of requests.
type HTTPFault struct {
	Abort             *AbortFault     `json:"abort,omitempty"`
	Delay             *DelayFault     `json:"delay,omitempty"`
	ResponseBandwidth *BandwidthFault `json:"responseBandwidth,omitempty"`
}

// AbortFault answers in the application's place.
type AbortFault struct {
	HTTPStatus int32       `json:"httpStatus" min:"100" max:"599"`
	Percentage IntOrString `json:"percentage" min:"0" max:"100"`
}

// DelayFault holds a request back.
type DelayFault struct {
	Value      Duration    `json:"value"`
	Percentage IntOrString `json:"percentage" min:"0" max:"100"`
}

// BandwidthFault slows a response down.
type BandwidthFault struct {
	Limit      string      `json:"limit"`
	Percentage IntOrString `json:"percentage" min:"0" max:"100"`
}

var bandwidthPattern = regexp.MustCompile(`^[0-9]*\s?[kMG]+bps$`)

// IsSpec implements [Spec].
func (*MeshFaultInjection) IsSpec() {}

// Target implements [Policy].
func (p *MeshFaultInjection) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshFaultInjection) Destinations() []TargetRef { return targetsOf(p.To) }

func meshFaultInjectionDescriptor() *Descriptor {
	return policyDescriptor(MeshFaultInjectionType, "meshfaultinjections", "mfi", func() Spec { return &MeshFaultInjection{} }, checkMeshFaultInjection).
		ignored("their proxies inject no faults")
}

func checkMeshFaultInjection(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshFaultInjection), root.at("spec")
	checkTarget(root, r, len(policy.From)+len(policy.Rules) > 0, ifSystem(r, KindMeshGateway)...)
	checkRulesAlone(spec, len(policy.Rules), len(policy.From), "from")
	checkListsByProxyType(spec, policy.TargetRef, len(policy.To), len(policy.From))
	checkEntries(spec.at("to"), policy.To, KindMesh)
	checkEntries(spec.at("from"), policy.From, clientKinds()...)
	for i, rule := range policy.Rules {
		checkClientsNamed(spec.at("rules").index(i).at("matches").leniently(), rule.Matches)
	}
}

func (b BandwidthFault) check(f field) {
	if !bandwidthPattern.MatchString(b.Limit) {
		f.at("limit").invalidf("must be a whole number of kbps, Mbps or Gbps, like 50Mbps")
	}
}
