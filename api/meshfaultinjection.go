package api

import (
	"regexp"
	"strconv"
)

// MeshFaultInjectionType is the type of [MeshFaultInjection].
const MeshFaultInjectionType Type = "MeshFaultInjection"

// MaxFaults is how many items of [Faults.HTTP] can apply to one request. An inbound
// always has that many fault filters, because adding one would drain it.
const MaxFaults = 4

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

var bandwidthPattern = regexp.MustCompile(`^([0-9]*)\s?([kMG]+)bps$`)

// IsSpec implements [Spec].
func (*MeshFaultInjection) IsSpec() {}

// Target implements [Policy].
func (p *MeshFaultInjection) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshFaultInjection) Destinations() []TargetRef { return targetsOf(p.To) }

func meshFaultInjectionDescriptor() *Descriptor {
	return policyDescriptor(MeshFaultInjectionType, "meshfaultinjections", "mfi", func() Spec { return &MeshFaultInjection{} }, checkMeshFaultInjection).
		applied("they apply it to sidecars")
}

func checkMeshFaultInjection(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshFaultInjection), root.at("spec")
	checkTarget(root, r, len(policy.From)+len(policy.Rules) > 0, ifSystem(r, KindMeshGateway)...)
	checkRulesAlone(spec, len(policy.Rules), len(policy.From), "from")
	checkListsByProxyType(spec, policy.TargetRef, len(policy.To), len(policy.From))
	checkEntries(spec.at("to"), policy.To, KindMesh)
	checkClientEntries(spec.at("from"), policy.From)
	for i, rule := range policy.Rules {
		checkClientsNamed(spec.at("rules").index(i).at("matches").leniently(), rule.Matches)
	}
}

func (s Faults) check(f field) {
	if len(s.HTTP) > MaxFaults {
		f.at("http").index(MaxFaults).ignored("at most " + strconv.Itoa(MaxFaults) + " faults apply to one request")
	}
}

func (a AbortFault) check(f field) {
	if a.HTTPStatus >= 100 && a.HTTPStatus < 200 {
		f.at("httpStatus").ignored("a status below 200 is no answer, so nothing is aborted")
	}
}

func (b BandwidthFault) check(f field) {
	switch {
	case !bandwidthPattern.MatchString(b.Limit):
		f.at("limit").invalidf("must be a whole number of kbps, Mbps or Gbps, like 50Mbps")
	case b.Kilos() == 0:
		f.at("limit").ignored("it is not a number of kbps, Mbps or Gbps from 1 to 4294967295, so nothing is slowed down")
	}
}

// Kilos is the limit in its smallest unit, or 0 if it has no meaning.
func (b BandwidthFault) Kilos() uint64 {
	parts := bandwidthPattern.FindStringSubmatch(b.Limit)
	if parts == nil {
		return 0
	}
	number, err := strconv.ParseUint(parts[1], 10, 32)
	if err != nil {
		return 0
	}
	return number * map[string]uint64{"k": 1, "M": 1e3, "G": 1e6}[parts[2]]
}
