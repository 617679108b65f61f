package api

// MeshTimeoutType is the type of [MeshTimeout].
const MeshTimeoutType Type = "MeshTimeout"

// MeshTimeout bounds how long connections and requests may take.
type MeshTimeout struct {
	TargetRef *TargetRef     `json:"targetRef,omitempty"`
	To        []TimeoutEntry `json:"to,omitzero"`
	From      []TimeoutEntry `json:"from,omitzero"`
	Rules     []TimeoutRule  `json:"rules,omitzero"`
}

// TimeoutEntry sets the timeouts towards a destination, or from clients.
type TimeoutEntry = Entry[Timeouts]

// TimeoutRule sets the timeouts of inbounds.
type TimeoutRule = ClientRule[Timeouts]

// Timeouts are the settings of a MeshTimeout. "0s" turns one off.
type Timeouts struct {
	ConnectionTimeout Duration     `json:"connectionTimeout,omitempty"`
	IdleTimeout       Duration     `json:"idleTimeout,omitempty"`
	HTTP              HTTPTimeouts `json:"http,omitzero"`
}

// HTTPTimeouts apply to HTTP, HTTP/2 and gRPC.
type HTTPTimeouts struct {
	RequestTimeout        Duration `json:"requestTimeout,omitempty"`
	StreamIdleTimeout     Duration `json:"streamIdleTimeout,omitempty"`
	MaxStreamDuration     Duration `json:"maxStreamDuration,omitempty"`
	MaxConnectionDuration Duration `json:"maxConnectionDuration,omitempty"`
	RequestHeadersTimeout Duration `json:"requestHeadersTimeout,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshTimeout) IsSpec() {}

// Target implements [Policy].
func (p *MeshTimeout) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshTimeout) Destinations() []TargetRef { return targetsOf(p.To) }

func meshTimeoutDescriptor() *Descriptor {
	return policyDescriptor(MeshTimeoutType, "meshtimeouts", "mt", func() Spec { return &MeshTimeout{} }, checkMeshTimeout).
		applied("they apply it to sidecars")
}

func checkMeshTimeout(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshTimeout), root.at("spec")
	checkTarget(root, r, len(policy.From)+len(policy.Rules) > 0, KindMeshGateway, KindMeshHTTPRoute)
	checkRulesAlone(spec, len(policy.Rules), len(policy.To)+len(policy.From), "to or from")
	checkAnySet(spec, "to, from or rules", len(policy.To)+len(policy.From)+len(policy.Rules) > 0)
	top := policy.TargetRef.OrMesh().Kind
	destinations := meshAndServices(KindMeshHTTPRoute)
	if top == KindMeshHTTPRoute || top == KindMeshGateway {
		destinations = []Kind{KindMesh, KindMeshExternalService}
		if len(policy.From) > 0 {
			spec.at("from").invalidf("must not be set when the policy targets a %s", top)
		}
	}
	if top == KindMeshHTTPRoute && len(policy.Rules) > 0 {
		spec.at("rules").warnf("has no effect: rules configure inbounds, and a MeshHTTPRoute has none")
	}
	for i, to := range policy.To {
		f := spec.at("to").index(i)
		checkRef(f.at("targetRef"), to.TargetRef, destinations...)
		checkTimeouts(f.at("default"), to.Default)
		if top == KindMeshHTTPRoute || to.TargetRef.Kind == KindMeshHTTPRoute {
			warnOfConnectionTimeouts(f.at("default"), to.Default)
		}
	}
	for i, from := range policy.From {
		checkRef(spec.at("from").index(i).at("targetRef"), from.TargetRef, KindMesh)
		checkTimeouts(spec.at("from").index(i).at("default"), from.Default)
	}
	for i, rule := range policy.Rules {
		checkTimeouts(spec.at("rules").index(i).at("default"), rule.Default)
		checkClientsNamed(spec.at("rules").index(i).at("matches"), rule.Matches)
		if len(rule.Matches) > 0 {
			checkTimeoutsByClient(spec.at("rules").index(i).at("default"), rule.Default)
		}
	}
}

func checkTimeouts(f field, timeouts Timeouts) {
	if timeouts == (Timeouts{}) {
		f.invalidf("needs at least one timeout")
	}
	if timeouts.ConnectionTimeout.Or(1) == 0 {
		f.at("connectionTimeout").invalidf("must be greater than zero")
	}
}

func checkTimeoutsByClient(f field, timeouts Timeouts) {
	const consequence = "in a rule with matches, only http.requestTimeout and http.streamIdleTimeout apply"
	if timeouts.ConnectionTimeout != "" {
		f.at("connectionTimeout").ignored(consequence)
	}
	if timeouts.IdleTimeout != "" {
		f.at("idleTimeout").ignored(consequence)
	}
	if timeouts.HTTP.MaxStreamDuration != "" {
		f.at("http").at("maxStreamDuration").ignored(consequence)
	}
	if timeouts.HTTP.MaxConnectionDuration != "" {
		f.at("http").at("maxConnectionDuration").ignored(consequence)
	}
	if timeouts.HTTP.RequestHeadersTimeout != "" {
		f.at("http").at("requestHeadersTimeout").ignored(consequence)
	}
}

func warnOfConnectionTimeouts(f field, timeouts Timeouts) {
	timeouts.HTTP.RequestTimeout, timeouts.HTTP.StreamIdleTimeout = "", ""
	if timeouts != (Timeouts{}) {
		f.warnf("only http.requestTimeout and http.streamIdleTimeout apply to a MeshHTTPRoute; set the others on its service")
	}
}
