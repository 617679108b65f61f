package api

// MeshHealthCheckType is the type of [MeshHealthCheck].
const MeshHealthCheckType Type = "MeshHealthCheck"

// MeshHealthCheck makes a proxy probe the endpoints of a service.
type MeshHealthCheck struct {
	TargetRef *TargetRef              `json:"targetRef,omitempty"`
	To        []Entry[HealthChecking] `json:"to,omitzero"`
}

// HealthChecking is the settings of a MeshHealthCheck.
type HealthChecking struct {
	Interval                     Duration     `json:"interval,omitempty" above:"0s"`
	Timeout                      Duration     `json:"timeout,omitempty" above:"0s"`
	UnhealthyThreshold           *int32       `json:"unhealthyThreshold,omitempty" min:"1"`
	HealthyThreshold             *int32       `json:"healthyThreshold,omitempty" min:"1"`
	InitialJitter                Duration     `json:"initialJitter,omitempty" above:"0s"`
	IntervalJitter               Duration     `json:"intervalJitter,omitempty" above:"0s"`
	IntervalJitterPercent        *int32       `json:"intervalJitterPercent,omitempty" min:"0" max:"100"`
	HealthyPanicThreshold        *IntOrString `json:"healthyPanicThreshold,omitempty" min:"0" max:"100"`
	FailTrafficOnPanic           *bool        `json:"failTrafficOnPanic,omitempty"`
	EventLogPath                 *string      `json:"eventLogPath,omitempty"`
	AlwaysLogHealthCheckFailures *bool        `json:"alwaysLogHealthCheckFailures,omitempty"`
	NoTrafficInterval            Duration     `json:"noTrafficInterval,omitempty" above:"0s"`
	TCP                          *TCPProbe    `json:"tcp,omitempty"`
	HTTP                         *HTTPProbe   `json:"http,omitempty"`
	GRPC                         *GRPCProbe   `json:"grpc,omitempty"`
	ReuseConnection              *bool        `json:"reuseConnection,omitempty"`
}

// TCPProbe connects, and may send a payload and expect others back.
type TCPProbe struct {
	Disabled *bool    `json:"disabled,omitempty"`
	Send     *string  `json:"send,omitempty"`
	Receive  []string `json:"receive,omitzero"`
}

// HTTPProbe sends a request and looks at the status of the answer.
type HTTPProbe struct {
	Disabled            *bool         `json:"disabled,omitempty"`
	Path                *string       `json:"path,omitempty" nonempty:"true"`
	RequestHeadersToAdd *AddedHeaders `json:"requestHeadersToAdd,omitempty"`
	ExpectedStatuses    []int32       `json:"expectedStatuses,omitzero" min:"100" max:"599"`
}

// GRPCProbe calls gRPC's health service.
type GRPCProbe struct {
	Disabled    *bool   `json:"disabled,omitempty"`
	ServiceName *string `json:"serviceName,omitempty"`
	Authority   *string `json:"authority,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshHealthCheck) IsSpec() {}

// Target implements [Policy].
func (p *MeshHealthCheck) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshHealthCheck) Destinations() []TargetRef { return targetsOf(p.To) }

func meshHealthCheckDescriptor() *Descriptor {
	return policyDescriptor(MeshHealthCheckType, "meshhealthchecks", "mhc", func() Spec { return &MeshHealthCheck{} }, checkMeshHealthCheck).
		applied("they apply it to sidecars")
}

func checkMeshHealthCheck(root field, r *Resource) {
	policy, to := r.Spec.(*MeshHealthCheck), root.at("spec").at("to")
	checkTarget(root, r, false, KindMeshGateway)
	checkEntries(to, policy.To, meshAndServices()...)
	checkDefaults(to, policy.To, func(f field, settings HealthChecking) {
		checkAnySet(f, "tcp, http or grpc", settings.TCP != nil, settings.HTTP != nil, settings.GRPC != nil)
		if settings.EventLogPath != nil {
			checkAbsolutePath(f.at("eventLogPath"), *settings.EventLogPath)
		}
	})
}

func (p HTTPProbe) check(f field) {
	if p.Path != nil {
		checkPrintable(f.at("path"), *p.Path)
	}
}

func (p GRPCProbe) check(f field) {
	if p.Authority != nil {
		checkPrintable(f.at("authority"), *p.Authority)
	}
}
