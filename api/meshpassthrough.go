package api

import (
	"fmt"
	"net"
	"strings"

	"github.com/kds-mesh/kds/internal/naming"
)

// MeshPassthroughType is the type of [MeshPassthrough].
const MeshPassthroughType Type = "MeshPassthrough"

// MeshPassthrough says what a transparent proxy lets out to destinations beyond the mesh.
type MeshPassthrough struct {
	TargetRef *TargetRef  `json:"targetRef,omitempty"`
	Default   Passthrough `json:"default,omitzero"`
}

// Passthrough is the settings of a MeshPassthrough.
type Passthrough struct {
	Mode        string             `json:"passthroughMode,omitempty" enum:"All,Matched,None"`
	AppendMatch []PassthroughMatch `json:"appendMatch,omitzero"`
}

// PassthroughMatch is a destination that mode Matched lets through. Without a port it has them all.
type PassthroughMatch struct {
	Type     string  `json:"type" enum:"Domain,IP,CIDR"`
	Value    string  `json:"value"`
	Port     *uint32 `json:"port,omitempty" min:"1" max:"65535"`
	Protocol string  `json:"protocol" enum:"tcp,tls,grpc,http,http2,mysql" default:"tcp"`
}

// IsSpec implements [Spec].
func (*MeshPassthrough) IsSpec() {}

// Target implements [Policy].
func (p *MeshPassthrough) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (*MeshPassthrough) Destinations() []TargetRef { return nil }

func meshPassthroughDescriptor() *Descriptor {
	return policyDescriptor(MeshPassthroughType, "meshpassthroughs", "mp", func() Spec { return &MeshPassthrough{} }, checkMeshPassthrough).
		unenforced("their proxies do not intercept or block traffic that leaves the mesh")
}

func checkMeshPassthrough(root field, r *Resource) {
	checkTargetOf(root, r, false, KindMesh, KindDataplane, KindMeshSubset)
	protocolOf, destinations := map[uint32]string{}, seen{}
	for i, match := range r.Spec.(*MeshPassthrough).Default.AppendMatch {
		if match.Port == nil {
			continue
		}
		f, port := root.at("spec").at("default").at("appendMatch").index(i), *match.Port
		destinations.once(f.at("value"), fmt.Sprintf("%s://%.253s:%d", match.Protocol, match.Value, port))
		if earlier, ok := protocolOf[port]; ok && earlier != match.Protocol && match.isHTTP() {
			f.at("port").invalidf("already carries %s, so it cannot carry %s", earlier, match.Protocol)
			continue
		}
		protocolOf[port] = match.Protocol
	}
}

func (m PassthroughMatch) isHTTP() bool {
	return m.Protocol == "http" || m.Protocol == "http2" || m.Protocol == "grpc"
}

func (m PassthroughMatch) check(f field) {
	if m.Protocol == "mysql" && m.Port == nil {
		f.at("port").invalidf("is required with protocol mysql")
	}
	switch m.Type {
	case "IP":
		if !naming.IsIP(m.Value) {
			f.at("value").invalidf("must be an IP address")
		}
	case "CIDR":
		if _, _, err := net.ParseCIDR(m.Value); err != nil {
			f.at("value").invalidf("must be a range like 10.0.0.0/8")
		}
	case "Domain":
		m.checkDomain(f)
	}
}

func (m PassthroughMatch) checkDomain(f field) {
	if m.Protocol == "tcp" || m.Protocol == "mysql" {
		f.at("protocol").invalidf("%s does not name its host; a Domain needs tls, http, http2 or grpc", m.Protocol)
	}
	if strings.HasPrefix(m.Value, "*") && m.isHTTP() && m.Port == nil {
		f.at("port").invalidf("is required for a wildcard with protocol %s", m.Protocol)
	}
	value := f.at("value")
	if strings.HasPrefix(m.Value, "*.*") {
		value = value.leniently()
	}
	if m.Value != "*" && !naming.IsHostName(strings.TrimPrefix(m.Value, "*.")) {
		value.invalidf("must be a host name, in which * may stand for the whole first part")
	}
}
