package plain

// Endpoints are where a destination is to be found.
type Endpoints struct {
	// Localities are in a stable order, and none is empty.
	Localities []Locality `json:"localities,omitempty"`
	// Overprovisioning is Envoy's factor in percent, or 0 for its default.
	Overprovisioning uint32 `json:"overprovisioning,omitempty"`
	// Problems says why some are left out.
	Problems []string `json:"problems,omitempty"`
}

// Locality is the endpoints of one zone and priority. Priority 0 is tried first.
type Locality struct {
	// Zone is "" for the proxy's own.
	Zone      string     `json:"zone,omitempty"`
	Priority  uint32     `json:"priority,omitempty"`
	Endpoints []Endpoint `json:"endpoints"`
}

// Endpoint is one socket. Only a cluster's fixed endpoints may have a host name.
type Endpoint struct {
	Host string `json:"host"`
	Port uint16 `json:"port"`
	// Weight counts within the priority. 0 is the same as 1.
	Weight uint32 `json:"weight,omitempty"`
	// Tags are those that a retry may avoid.
	Tags map[string]string `json:"tags,omitempty"`
}

// IsEmpty reports whether there is nowhere to send traffic.
func (e Endpoints) IsEmpty() bool { return len(e.Localities) == 0 }
