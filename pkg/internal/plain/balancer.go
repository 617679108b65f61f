package plain

// Balancer picks among the endpoints of a cluster. The zero one goes round in turn.
type Balancer struct {
	// Algorithm is spelled as in api.Balancer. Only its own settings are set.
	Algorithm string `json:"algorithm,omitempty"`

	Choices uint32   `json:"choices,omitempty"`
	Bias    *float64 `json:"bias,omitempty"`

	Murmur      bool   `json:"murmur,omitempty"`
	MinRingSize uint32 `json:"minRingSize,omitempty"`
	MaxRingSize uint32 `json:"maxRingSize,omitempty"`

	// TableSize is a prime.
	TableSize uint32 `json:"tableSize,omitempty"`
}

// Hashes reports whether the choice follows from a hash of the request.
func (b Balancer) Hashes() bool { return b.Algorithm == "RingHash" || b.Algorithm == "Maglev" }
