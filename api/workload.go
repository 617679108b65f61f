package api

// WorkloadType is the type of [Workload].
const WorkloadType Type = "Workload"

// Workload stands for the proxies of one application. All that it says is in its status.
type Workload struct{}

// WorkloadStatus is what a Kuma zone reports of a workload.
type WorkloadStatus struct {
	DataplaneProxies WorkloadProxies `json:"dataplaneProxies,omitzero"`
}

// WorkloadProxies counts the proxies of a workload. Unlike [ProxyCounts], it spells out zeros.
type WorkloadProxies struct {
	Connected int32 `json:"connected"`
	Healthy   int32 `json:"healthy"`
	Total     int32 `json:"total"`
}

// IsSpec implements [Spec].
func (*Workload) IsSpec() {}

// IsSpec implements [Spec].
func (*WorkloadStatus) IsSpec() {}

func workloadDescriptor() *Descriptor {
	return &Descriptor{
		Type: WorkloadType, Plural: "workloads", ShortName: "wl", MeshScoped: true, Namespaced: true, Flow: FlowUp,
		NewSpec:   func() Spec { return &Workload{} },
		NewStatus: func() Spec { return &WorkloadStatus{} },
		Inert:     Warning, Effect: "they do not count its proxies",
	}
}
