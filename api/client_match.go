package api

import (
	"regexp"

	"github.com/kds-mesh/kds/internal/naming"
)

// ClientMatch narrows an inbound rule to some clients, by what their TLS handshake shows.
type ClientMatch struct {
	SpiffeID *SpiffeIDMatch `json:"spiffeID,omitempty"`
	SNI      *SNIMatch      `json:"sni,omitempty"`
}

// SpiffeIDMatch matches the identity in a client's certificate.
type SpiffeIDMatch struct {
	Type  string `json:"type" enum:"Exact,Prefix"`
	Value string `json:"value"`
}

// SNIMatch matches the server name that a client asked for.
type SNIMatch struct {
	Type  string `json:"type" enum:"Exact"`
	Value string `json:"value"`
}

var spiffeIDPattern = regexp.MustCompile(`^spiffe://[a-z0-9._-]+(/[A-Za-z0-9._-]+)*$`)

// checkClientsNamed finds matches that are empty, which only some policies refuse.
func checkClientsNamed(f field, matches []ClientMatch) {
	for i, m := range matches {
		checkAnySet(f.index(i), "spiffeID or sni", m.SpiffeID != nil, m.SNI != nil)
	}
}

func (m ClientMatch) check(f field) {
	if m.SpiffeID != nil && !spiffeIDPattern.MatchString(m.SpiffeID.Value) {
		f.at("spiffeID").at("value").invalidf("must be a SPIFFE ID like spiffe://domain/path, with no trailing slash")
	}
	if m.SNI != nil && !naming.IsSubdomain(m.SNI.Value) {
		f.at("sni").at("value").invalidf("must be a host name in lower case")
	}
}
