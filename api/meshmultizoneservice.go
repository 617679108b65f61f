package api

// MeshMultiZoneServiceType is the type of [MeshMultiZoneService].
const MeshMultiZoneServiceType Type = "MeshMultiZoneService"

// MeshMultiZoneService joins MeshServices of several zones under one name.
type MeshMultiZoneService struct {
	Selector MemberSelector  `json:"selector"`
	Ports    []MultiZonePort `json:"ports" nonempty:"true"`
}

// MemberSelector picks the MeshServices of a MeshMultiZoneService.
type MemberSelector struct {
	MeshService LabelSelector `json:"meshService"`
}

// MultiZonePort is a port that the members have in common.
type MultiZonePort struct {
	Name        *string `json:"name,omitempty" nonempty:"true"`
	Port        int32   `json:"port"`
	AppProtocol string  `json:"appProtocol" enum:"http,http2,grpc,tcp,kafka" default:"tcp"`
}

// MeshMultiZoneServiceStatus is what a Kuma zone works out for a MeshMultiZoneService.
type MeshMultiZoneServiceStatus struct {
	Addresses          []ServiceAddress  `json:"addresses,omitempty"`
	VIPs               []ServiceVIP      `json:"vips,omitempty"`
	MeshServices       []MemberService   `json:"meshServices,omitempty"`
	HostnameGenerators []GeneratorStatus `json:"hostnameGenerators,omitempty"`
	Conditions         []Condition       `json:"conditions,omitempty"`
}

// MemberService is a MeshService that the selector found.
type MemberService struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Zone      string `json:"zone"`
	Mesh      string `json:"mesh"`
}

// IsSpec implements [Spec].
func (*MeshMultiZoneService) IsSpec() {}

// IsSpec implements [Spec].
func (*MeshMultiZoneServiceStatus) IsSpec() {}

func meshMultiZoneServiceDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshMultiZoneServiceType, Plural: "meshmultizoneservices", ShortName: "mzsvc", MeshScoped: true, Namespaced: true,
		Flow:      FlowDown,
		NewSpec:   func() Spec { return &MeshMultiZoneService{} },
		NewStatus: func() Spec { return &MeshMultiZoneServiceStatus{} },
		check:     checkMeshMultiZoneService,
		Effect:    "they send its callers to the members in their own zone, and to other zones when those fail",
	}
}

func checkMeshMultiZoneService(root field, r *Resource) {
	service, spec := r.Spec.(*MeshMultiZoneService), root.at("spec")
	checkShortName(root.leniently(), r)
	checkAnySet(spec.at("selector").at("meshService"), "matchLabels", len(service.Selector.MeshService.MatchLabels) > 0)
	for i, port := range service.Ports {
		checkPort(spec.at("ports").index(i).at("port").leniently(), uint32(max(port.Port, 0)))
	}
}
