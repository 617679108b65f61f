package api

// MeshCircuitBreakerType is the type of [MeshCircuitBreaker].
const MeshCircuitBreakerType Type = "MeshCircuitBreaker"

// MeshCircuitBreaker bounds the load on a service, and takes failing endpoints out of use.
type MeshCircuitBreaker struct {
	TargetRef *TargetRef               `json:"targetRef,omitempty"`
	To        []Entry[CircuitBreaking] `json:"to,omitzero"`
	From      []Entry[CircuitBreaking] `json:"from,omitzero"`
	Rules     []Rule[CircuitBreaking]  `json:"rules,omitzero"`
}

// CircuitBreaking is the settings of a MeshCircuitBreaker.
type CircuitBreaking struct {
	ConnectionLimits *ConnectionLimits `json:"connectionLimits,omitempty"`
	OutlierDetection *OutlierDetection `json:"outlierDetection,omitempty"`
}

// ConnectionLimits bound what one proxy has open towards one service.
type ConnectionLimits struct {
	MaxConnections     *uint32 `json:"maxConnections,omitempty" min:"1"`
	MaxConnectionPools *uint32 `json:"maxConnectionPools,omitempty" min:"1"`
	MaxPendingRequests *uint32 `json:"maxPendingRequests,omitempty" min:"1"`
	MaxRetries         *uint32 `json:"maxRetries,omitempty" min:"1"`
	MaxRequests        *uint32 `json:"maxRequests,omitempty" min:"1"`
}

// OutlierDetection ejects endpoints by how they answer real traffic.
type OutlierDetection struct {
	Disabled                    *bool            `json:"disabled,omitempty"`
	Interval                    Duration         `json:"interval,omitempty" above:"0s"`
	BaseEjectionTime            Duration         `json:"baseEjectionTime,omitempty" above:"0s"`
	MaxEjectionPercent          *uint32          `json:"maxEjectionPercent,omitempty" max:"100"`
	SplitExternalAndLocalErrors *bool            `json:"splitExternalAndLocalErrors,omitempty"`
	Detectors                   OutlierDetectors `json:"detectors,omitzero"`
	HealthyPanicThreshold       *IntOrString     `json:"healthyPanicThreshold,omitempty" min:"0" max:"100"`
}

// OutlierDetectors are the reasons to eject an endpoint. One that is set, even to empty, is on.
type OutlierDetectors struct {
	TotalFailures       *FailureStreak       `json:"totalFailures,omitempty"`
	GatewayFailures     *FailureStreak       `json:"gatewayFailures,omitempty"`
	LocalOriginFailures *FailureStreak       `json:"localOriginFailures,omitempty"`
	SuccessRate         *SuccessRateDetector `json:"successRate,omitempty"`
	FailurePercentage   *FailureRateDetector `json:"failurePercentage,omitempty"`
}

// FailureStreak ejects an endpoint after so many failures in a row.
type FailureStreak struct {
	Consecutive *uint32 `json:"consecutive,omitempty" min:"1"`
}

// OutlierSample is the least traffic from which a detector draws conclusions.
type OutlierSample struct {
	MinimumHosts  *uint32 `json:"minimumHosts,omitempty" min:"1"`
	RequestVolume *uint32 `json:"requestVolume,omitempty" min:"1"`
}

// SuccessRateDetector ejects an endpoint that does worse than its peers.
type SuccessRateDetector struct {
	OutlierSample
	StandardDeviationFactor *IntOrString `json:"standardDeviationFactor,omitempty" above:"0"`
}

// FailureRateDetector ejects an endpoint that fails a fixed percentage of requests.
type FailureRateDetector struct {
	OutlierSample
	Threshold *uint32 `json:"threshold,omitempty" max:"100"`
}

// IsSpec implements [Spec].
func (*MeshCircuitBreaker) IsSpec() {}

// Target implements [Policy].
func (p *MeshCircuitBreaker) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshCircuitBreaker) Destinations() []TargetRef { return targetsOf(p.To) }

func meshCircuitBreakerDescriptor() *Descriptor {
	return policyDescriptor(MeshCircuitBreakerType, "meshcircuitbreakers", "mcb", func() Spec { return &MeshCircuitBreaker{} }, checkMeshCircuitBreaker).
		applied("they apply it to sidecars")
}

func checkMeshCircuitBreaker(root field, r *Resource) {
	policy, spec := r.Spec.(*MeshCircuitBreaker), root.at("spec")
	checkTarget(root, r, len(policy.From)+len(policy.Rules) > 0, KindMeshGateway)
	checkAnySet(spec, "to, from or rules", len(policy.To)+len(policy.From)+len(policy.Rules) > 0)
	checkRulesAlone(spec, len(policy.Rules), len(policy.To)+len(policy.From), "to or from")
	checkEntries(spec.at("to"), policy.To, meshAndServices()...)
	checkEntries(spec.at("from"), policy.From, KindMesh)
	checkDefaults(spec.at("to"), policy.To, checkCircuitBreaking)
	checkDefaults(spec.at("from"), policy.From, checkCircuitBreaking)
	for i, rule := range policy.Rules {
		checkCircuitBreaking(spec.at("rules").index(i).at("default"), rule.Default)
	}
}

func checkCircuitBreaking(f field, settings CircuitBreaking) {
	checkAnySet(f, "connectionLimits or outlierDetection", settings != CircuitBreaking{})
}

func (o OutlierDetection) check(f field) {
	checkAnySet(f.at("detectors"), "totalFailures, gatewayFailures, localOriginFailures, successRate or failurePercentage", o.Detectors != OutlierDetectors{})
	if o.Detectors.LocalOriginFailures != nil && (o.SplitExternalAndLocalErrors == nil || !*o.SplitExternalAndLocalErrors) {
		f.at("detectors").at("localOriginFailures").warnf("has an effect only where splitExternalAndLocalErrors is true")
	}
}
