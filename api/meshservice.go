package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// MeshServiceType is the type of [MeshService].
const MeshServiceType Type = "MeshService"

// MeshService is a set of inbounds in one zone that callers reach under one name.
type MeshService struct {
	// The zone writes State and Identities.
	State      string            `json:"state,omitempty" enum:"Available,Unavailable" default:"Unavailable"`
	Selector   ServiceSelector   `json:"selector,omitzero"`
	Ports      []ServicePort     `json:"ports,omitempty"`
	Identities []ServiceIdentity `json:"identities,omitempty"`
}

// The values of MeshService.State.
const (
	ServiceAvailable   = "Available"
	ServiceUnavailable = "Unavailable"
)

// ServiceSelector picks the Dataplanes of a service in one of three ways.
type ServiceSelector struct {
	DataplaneTags   map[string]string `json:"dataplaneTags,omitzero"`
	DataplaneRef    *DataplaneRef     `json:"dataplaneRef,omitempty"`
	DataplaneLabels *LabelSelector    `json:"dataplaneLabels,omitempty"`
}

// DataplaneRef names one Dataplane.
type DataplaneRef struct {
	Name string `json:"name,omitempty"`
}

// ServicePort is one port of a service.
type ServicePort struct {
	Name string `json:"name,omitempty"`
	Port uint32 `json:"port" min:"1" max:"65535"`
	// TargetPort is the port or name of the inbounds. Absent means Port.
	TargetPort  *IntOrString `json:"targetPort,omitempty"`
	AppProtocol string       `json:"appProtocol,omitempty" default:"tcp"`
}

// SectionName is what a policy calls the port: its name, or else its number.
func (p ServicePort) SectionName() string {
	return cmp.Or(p.Name, strconv.FormatUint(uint64(p.Port), 10))
}

// ServiceIdentity is a name that the service's proxies may present.
type ServiceIdentity struct {
	Type  string `json:"type" enum:"ServiceTag,SpiffeID"`
	Value string `json:"value"`
}

// MeshServiceStatus is what a Kuma zone reports of a service.
type MeshServiceStatus struct {
	Addresses          []ServiceAddress  `json:"addresses,omitempty"`
	VIPs               []ServiceVIP      `json:"vips,omitempty"`
	TLS                ServiceTLS        `json:"tls,omitzero"`
	HostnameGenerators []GeneratorStatus `json:"hostnameGenerators,omitempty"`
	DataplaneProxies   ProxyCounts       `json:"dataplaneProxies,omitzero"`
}

// ServiceAddress is a host name of a service.
type ServiceAddress struct {
	Hostname             string       `json:"hostname,omitempty"`
	Origin               string       `json:"origin,omitempty"`
	HostnameGeneratorRef GeneratorRef `json:"hostnameGeneratorRef,omitzero"`
}

// ServiceVIP is a virtual IP address of a service.
type ServiceVIP struct {
	IP string `json:"ip,omitempty"`
}

// ServiceTLS says whether the service's proxies have certificates.
type ServiceTLS struct {
	Status string `json:"status,omitempty"`
}

// GeneratorRef names a HostnameGenerator.
type GeneratorRef struct {
	CoreName string `json:"coreName"`
}

// GeneratorStatus is the outcome of one HostnameGenerator for a service.
type GeneratorStatus struct {
	HostnameGeneratorRef GeneratorRef `json:"hostnameGeneratorRef"`
	Conditions           []Condition  `json:"conditions,omitempty"`
}

// Condition is one observation in a status.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ProxyCounts counts the proxies of a service.
type ProxyCounts struct {
	Connected int `json:"connected,omitempty"`
	Healthy   int `json:"healthy,omitempty"`
	Total     int `json:"total,omitempty"`
}

// IsSpec implements [Spec].
func (*MeshService) IsSpec() {}

// IsSpec implements [Spec].
func (*MeshServiceStatus) IsSpec() {}

func meshServiceDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshServiceType, Plural: "meshservices", ShortName: "msvc", MeshScoped: true, Namespaced: true,
		Flow:      FlowUp | FlowAcross,
		NewSpec:   func() Spec { return &MeshService{} },
		NewStatus: func() Spec { return &MeshServiceStatus{} },
		check:     checkMeshService,
		Effect:    "they send its callers to the inbounds that it selects, through an ingress from other zones",
	}
}

func checkMeshService(root field, r *Resource) {
	service, spec := r.Spec.(*MeshService), root.at("spec")
	checkShortName(root, r)
	switch selector := service.Selector; count(selector.DataplaneTags != nil, selector.DataplaneRef != nil, selector.DataplaneLabels != nil) {
	case 0:
		spec.at("selector").warnf("is empty, so the service has no endpoints")
	case 1:
	default:
		spec.at("selector").invalidf("may set only one of dataplaneTags, dataplaneRef and dataplaneLabels")
	}
	for i, port := range service.Ports {
		if port.AppProtocol != "" && !slices.Contains(protocols(), strings.ToLower(port.AppProtocol)) {
			spec.at("ports").index(i).at("appProtocol").warnf("%.80q is proxied as tcp; the known protocols are %s",
				port.AppProtocol, strings.Join(protocols(), ", "))
		}
	}
	if r.Status != nil {
		root.at("status").ignored("they assign no host names or virtual IPs")
	}
}

func count(conditions ...bool) int {
	total := 0
	for _, holds := range conditions {
		if holds {
			total++
		}
	}
	return total
}
