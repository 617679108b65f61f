package api

// MeshLoadBalancingStrategyType is the type of [MeshLoadBalancingStrategy].
const MeshLoadBalancingStrategyType Type = "MeshLoadBalancingStrategy"

// MeshLoadBalancingStrategy says how a proxy picks among the endpoints of a service.
type MeshLoadBalancingStrategy struct {
	TargetRef *TargetRef             `json:"targetRef,omitempty"`
	To        []Entry[LoadBalancing] `json:"to,omitzero"`
}

// LoadBalancing is the settings of a MeshLoadBalancingStrategy.
type LoadBalancing struct {
	LocalityAwareness *Locality   `json:"localityAwareness,omitempty"`
	LoadBalancer      *Balancer   `json:"loadBalancer,omitempty"`
	HashPolicies      []HashInput `json:"hashPolicies,omitzero"`
}

// Locality prefers endpoints that are near.
type Locality struct {
	Disabled  *bool         `json:"disabled,omitempty"`
	LocalZone *ZoneAffinity `json:"localZone,omitempty"`
	CrossZone *ZoneFailover `json:"crossZone,omitempty"`
}

// ZoneAffinity ranks the endpoints within the caller's zone.
type ZoneAffinity struct {
	AffinityTags []Affinity `json:"affinityTags,omitzero"`
}

// Affinity prefers endpoints that share the caller's value of a tag.
type Affinity struct {
	Key    string  `json:"key" nonempty:"true"`
	Weight *uint32 `json:"weight,omitempty" min:"1"`
}

// ZoneFailover says when traffic leaves its zone, and in which order it tries the others.
type ZoneFailover struct {
	Failover          []FailoverStep     `json:"failover,omitzero"`
	FailoverThreshold *FailoverThreshold `json:"failoverThreshold,omitempty"`
}

// FailoverStep names the next zones to try.
type FailoverStep struct {
	From *CallerZones  `json:"from,omitempty"`
	To   FallbackZones `json:"to"`
}

// CallerZones limits a step to callers in these zones.
type CallerZones struct {
	Zones []string `json:"zones" nonempty:"true"`
}

// FallbackZones are the zones that a step sends to.
type FallbackZones struct {
	Type  string   `json:"type" enum:"None,Only,Any,AnyExcept"`
	Zones []string `json:"zones,omitzero"`
}

// FailoverThreshold is the share of healthy endpoints below which traffic spills over.
type FailoverThreshold struct {
	Percentage IntOrString `json:"percentage" above:"0" max:"100"`
}

// Balancer is an algorithm. The field that Type names may tune it.
type Balancer struct {
	Type         string                `json:"type" enum:"RoundRobin,LeastRequest,RingHash,Random,Maglev"`
	RoundRobin   *struct{}             `json:"roundRobin,omitempty"`
	LeastRequest *LeastRequestBalancer `json:"leastRequest,omitempty"`
	RingHash     *RingHashBalancer     `json:"ringHash,omitempty"`
	Random       *struct{}             `json:"random,omitempty"`
	Maglev       *MaglevBalancer       `json:"maglev,omitempty"`
}

// LeastRequestBalancer takes the least busy of a few random endpoints.
type LeastRequestBalancer struct {
	ChoiceCount       *uint32      `json:"choiceCount,omitempty" min:"2"`
	ActiveRequestBias *IntOrString `json:"activeRequestBias,omitempty" min:"0"`
}

// RingHashBalancer hashes requests onto a ring of endpoints.
type RingHashBalancer struct {
	HashFunction string  `json:"hashFunction,omitempty" enum:"XXHash,MurmurHash2"`
	MinRingSize  *uint32 `json:"minRingSize,omitempty" min:"1" max:"8000000"`
	MaxRingSize  *uint32 `json:"maxRingSize,omitempty" min:"1" max:"8000000"`
	// HashPolicies is the older place of [LoadBalancing.HashPolicies].
	HashPolicies []HashInput `json:"hashPolicies,omitzero"`
}

// MaglevBalancer hashes requests into a table of endpoints.
type MaglevBalancer struct {
	TableSize *uint32 `json:"tableSize,omitempty" min:"1" max:"5000011"`
	// HashPolicies is the older place of [LoadBalancing.HashPolicies].
	HashPolicies []HashInput `json:"hashPolicies,omitzero"`
}

// HashInput is a part of a request that goes into its hash.
type HashInput struct {
	Type string `json:"type" enum:"Header,Cookie,Connection,SourceIP,QueryParameter,FilterState"`
	// Terminal skips the later inputs if this one is present.
	Terminal       *bool             `json:"terminal,omitempty"`
	Header         *HashedName       `json:"header,omitempty"`
	Cookie         *HashedCookie     `json:"cookie,omitempty"`
	Connection     *HashedConnection `json:"connection,omitempty"`
	QueryParameter *HashedName       `json:"queryParameter,omitempty"`
	FilterState    *HashedState      `json:"filterState,omitempty"`
}

// HashedName names a header or a query parameter.
type HashedName struct {
	Name string `json:"name" nonempty:"true"`
}

// HashedCookie names a cookie. With a TTL, the proxy sets it where it is missing.
type HashedCookie struct {
	Name string   `json:"name" nonempty:"true"`
	TTL  Duration `json:"ttl,omitempty" lenient:"true"`
	Path *string  `json:"path,omitempty"`
}

// HashedConnection hashes the client's address.
type HashedConnection struct {
	SourceIP *bool `json:"sourceIP,omitempty"`
}

// HashedState names an object in Envoy's filter state.
type HashedState struct {
	Key string `json:"key" nonempty:"true"`
}

// IsSpec implements [Spec].
func (*MeshLoadBalancingStrategy) IsSpec() {}

// Target implements [Policy].
func (p *MeshLoadBalancingStrategy) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshLoadBalancingStrategy) Destinations() []TargetRef { return targetsOf(p.To) }

func meshLoadBalancingStrategyDescriptor() *Descriptor {
	return policyDescriptor(MeshLoadBalancingStrategyType, "meshloadbalancingstrategies", "mlbs",
		func() Spec { return &MeshLoadBalancingStrategy{} }, checkMeshLoadBalancingStrategy).
		applied("they apply it to sidecars")
}
