package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

func serviceURI(mesh, service string) string { return "spiffe://" + mesh + "/" + service }

func tagURI(key, value string) string { return "kuma://" + key + "/" + value }

func anyoneIn(mesh string) []plain.NameMatch {
	return []plain.NameMatch{{Value: serviceURI(mesh, ""), Prefix: true}}
}

// tlsTerms is how far mTLS is in a mesh.
func (b *builder) tlsTerms(mesh string) identity.Terms {
	b.dependOn(named(termsOf, mesh, ""))
	return b.terms[mesh]
}

// updateTerms reports whether those of a mesh have changed.
func (x *Index) updateTerms(mesh string) bool {
	before, now := x.terms[mesh], identity.InEffect(x.state, mesh)
	if x.terms[mesh] = now; now.Equal(identity.Terms{}) {
		delete(x.terms, mesh)
	}
	return !now.Equal(before)
}

// meshTLS gives the proxy an identity in a mesh, and returns an end that presents
// it and takes any peer of that mesh.
func (b *builder) meshTLS(mesh string, uris []string, rsa bool) plain.TLS {
	terms := b.tlsTerms(mesh)
	own := plain.Identity{Name: "identity:" + mesh, URIs: uris, Lifetime: terms.Lifetime, Issuer: terms.Issuer}
	if rsa {
		own = own.WithOtherKey()
	}
	if !b.hasIdentity(own.Name) {
		b.result.Identities = append(b.result.Identities, own)
	}
	end := plain.TLS{Certificate: own.Name, Trust: "trust:" + mesh, Peers: anyoneIn(mesh)}
	if terms.Problem != "" {
		b.problemf("mesh %s has mTLS and no CA, so its traffic is refused: %s", mesh, terms.Problem)
	}
	if len(terms.Roots) == 0 {
		terms.Roots = b.rootOfNobody()
	}
	b.addSecret(plain.Secret{Name: end.Trust, Roots: terms.Roots})
	return end
}

func (b *builder) hasIdentity(name string) bool {
	return slices.ContainsFunc(b.result.Identities, func(i plain.Identity) bool { return i.Name == name })
}

// rootOfNobody has signed nothing. Without any root, Envoy would verify nothing.
func (x *Index) rootOfNobody() []byte {
	if x.nobody == nil {
		// Were this to fail, Envoy would reject the empty secret.
		placeholder, _ := identity.Issue(identity.Authority{}, identity.LeafRequest{Now: time.Now(), Lifetime: time.Hour})
		x.nobody = placeholder.Cert
	}
	return x.nobody
}

// dataplaneURIs are the names in the proxy's certificate.
func (b *builder) dataplaneURIs() []string {
	services, tags := map[string]bool{}, map[string]bool{}
	for _, set := range b.proxy.Spec.(*meshpb.Dataplane).TagSets() {
		for key, value := range set {
			if tags[tagURI(key, value)] = true; key == meshpb.ServiceTag {
				services[serviceURI(b.proxy.Mesh, value)] = true
			}
		}
	}
	if len(services) == 0 {
		// No service tag holds a slash, so this names no service.
		services[serviceURI(b.proxy.Mesh, "dataplane/"+b.proxy.Name)] = true
	}
	return slices.Concat(slices.Sorted(maps.Keys(services)), slices.Sorted(maps.Keys(tags)))
}

// clientTLS returns how a Dataplane calls a service of its mesh, or nil for plaintext.
func (b *builder) clientTLS(s service) *plain.TLS {
	if b.tlsTerms(b.proxy.Mesh).Stage < identity.Originating {
		return nil
	}
	end := b.meshTLS(b.proxy.Mesh, b.dataplaneURIs(), false)
	if peers := s.identities(b.proxy.Mesh); len(peers) > 0 {
		end.Peers = peers
	}
	// A client offers all that a MeshTLS can ask for, and the server enforces that. So the two never need to change together.
	end.ALPN, end.MaxVersion, end.Ciphers = []string{plain.MeshALPN}, "TLS13", meshCiphers()
	if versions := b.meshTLSSettings(nil).Versions; versions != nil && (versions.Max == "TLS10" || versions.Max == "TLS11") {
		end.MinVersion = "TLS10"
	}
	return &end
}

// identities are the names of which a service's proxies present one.
func (s service) identities(mesh string) []plain.NameMatch {
	if s.resource == nil {
		return []plain.NameMatch{{Value: serviceURI(mesh, s.name())}}
	}
	var matches []plain.NameMatch
	if spec, ok := s.resource.Spec.(*api.MeshService); ok {
		for _, uri := range identitiesOf(mesh, spec) {
			matches = append(matches, plain.NameMatch{Value: uri})
		}
	}
	return matches
}

// identitiesOf takes a selector's service tag too, so that a service which loses its last proxy keeps its callers' clusters as they are.
func identitiesOf(mesh string, spec *api.MeshService) []string {
	var uris []string
	if tag := spec.Selector.DataplaneTags[meshpb.ServiceTag]; tag != "" && tag != "*" {
		uris = append(uris, serviceURI(mesh, tag))
	}
	for _, id := range spec.Identities {
		if id.Type == "ServiceTag" {
			uris = append(uris, serviceURI(mesh, id.Value))
		} else {
			uris = append(uris, id.Value)
		}
	}
	slices.Sort(uris)
	return slices.Compact(uris)
}

// secureInbound gives a listener its TLS chain, and says who may call it.
func (b *builder) secureInbound(listener *plain.Listener, inbound *meshpb.Inbound) {
	terms := b.tlsTerms(b.proxy.Mesh)
	if terms.Stage == identity.Off && !terms.WasOn {
		return
	}
	settings := b.meshTLSSettings(inbound)
	needsRSA := len(settings.Ciphers) > 0 && !slices.ContainsFunc(settings.Ciphers, func(cipher string) bool { return strings.Contains(cipher, "ECDSA") })
	end := b.meshTLS(b.proxy.Mesh, b.dataplaneURIs(), needsRSA)
	if end.Ciphers = settings.Ciphers; settings.Versions != nil {
		end.MinVersion, end.MaxVersion = settings.Versions.Min, settings.Versions.Max
	}
	listener.Mesh = &plain.MeshInbound{TLS: end, Dormant: terms.Stage == identity.Off}
	permissive := settings.Mode == "Permissive" || settings.Mode == "" && terms.Permissive
	listener.Access = &plain.Access{Plaintext: permissive || terms.Stage < identity.Enforced, Rules: b.permissions(inbound)}
}
