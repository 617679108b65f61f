package api

import (
	"math/big"
	"strings"
)

func checkMeshLoadBalancingStrategy(root field, r *Resource) {
	policy := r.Spec.(*MeshLoadBalancingStrategy)
	checkTarget(root, r, false, KindMeshGateway)
	for i, to := range policy.To {
		f := root.at("spec").at("to").index(i)
		destinations := []Kind{KindMesh, KindMeshService, KindMeshMultiZoneService}
		switch {
		case policy.TargetRef.OrMesh().Kind != KindMeshGateway:
			destinations = append(destinations, KindMeshHTTPRoute)
		case to.Default.LoadBalancer != nil:
			destinations = []Kind{KindMesh}
		}
		checkRef(f.at("targetRef"), to.TargetRef, destinations...)
		checkLoadBalancing(f.at("default"), to.Default, to.TargetRef)
	}
}

func checkLoadBalancing(f field, settings LoadBalancing, destination TargetRef) {
	checkHashInputs(f.at("hashPolicies"), settings.HashPolicies)
	if destination.Kind == KindMeshHTTPRoute && (settings.LoadBalancer != nil || settings.LocalityAwareness != nil) {
		f.invalidf("may set only hashPolicies for a MeshHTTPRoute")
	}
	// A bare name may also be a service tag, which spans zones.
	inOneZone := destination.Kind == KindMeshService && (destination.SectionName != "" || len(destination.Labels) > 0)
	if locality := settings.LocalityAwareness; inOneZone && locality != nil && locality.CrossZone != nil {
		f.at("localityAwareness").at("crossZone").invalidf("must not be set for a MeshService, which lies in one zone; use a MeshMultiZoneService")
	}
	if settings.LoadBalancer != nil {
		checkBalancer(f.at("loadBalancer"), *settings.LoadBalancer, settings.HashPolicies != nil)
	}
}

func checkBalancer(f field, balancer Balancer, hashedAbove bool) {
	for _, v := range []variant{
		{"LeastRequest", "leastRequest", balancer.LeastRequest != nil}, {"RingHash", "ringHash", balancer.RingHash != nil}, {"Maglev", "maglev", balancer.Maglev != nil},
	} {
		if v.isSet && v.typ != balancer.Type {
			f.at(v.field).warnf("has no effect with type %s", balancer.Type)
		}
	}
	checkOwnInputs := func(f field, typ string, inputs []HashInput) {
		if inputs != nil && hashedAbove {
			f.invalidf("must not be set together with the hashPolicies beside loadBalancer")
		}
		if balancer.Type == typ {
			checkHashInputs(f, inputs)
		}
	}
	if balancer.RingHash != nil {
		checkOwnInputs(f.at("ringHash").at("hashPolicies"), "RingHash", balancer.RingHash.HashPolicies)
	}
	if balancer.Maglev != nil {
		checkOwnInputs(f.at("maglev").at("hashPolicies"), "Maglev", balancer.Maglev.HashPolicies)
	}
}

func checkHashInputs(f field, inputs []HashInput) {
	for i, input := range inputs {
		connection := "Connection"
		if input.Type == "SourceIP" { // a second name for it
			connection = input.Type
		}
		checkVariant(f.index(i), input.Type,
			variant{"Header", "header", input.Header != nil},
			variant{"Cookie", "cookie", input.Cookie != nil},
			variant{connection, "connection", input.Connection != nil},
			variant{"QueryParameter", "queryParameter", input.QueryParameter != nil},
			variant{"FilterState", "filterState", input.FilterState != nil},
		)
		if cookie := input.Cookie; input.Type == "Cookie" && cookie != nil && cookie.Path != nil && !strings.HasPrefix(*cookie.Path, "/") {
			f.index(i).at("cookie").at("path").invalidf("must start with /")
		}
	}
}

func (r RingHashBalancer) check(f field) {
	if r.MinRingSize != nil && r.MaxRingSize != nil && *r.MinRingSize > *r.MaxRingSize {
		f.at("minRingSize").warnf("is more than maxRingSize, which applies instead")
	}
}

func (m MaglevBalancer) check(f field) {
	if m.TableSize != nil && *m.TableSize > 0 && !big.NewInt(int64(*m.TableSize)).ProbablyPrime(0) {
		f.at("tableSize").warnf("Envoy needs a prime, so the next one above applies")
	}
}

func (n HashedName) check(f field) { checkPrintable(f.at("name"), n.Name) }

func (z ZoneAffinity) check(f field) {
	weighted := 0
	for _, affinity := range z.AffinityTags {
		weighted += count(affinity.Weight != nil)
	}
	if weighted > 0 && weighted < len(z.AffinityTags) {
		f.at("affinityTags").invalidf("must give a weight to every tag or to none")
	}
}

func (z FallbackZones) check(f field) {
	switch {
	case len(z.Zones) == 0 && (z.Type == "Only" || z.Type == "AnyExcept"):
		f.at("zones").invalidf("is required with type %s", z.Type)
	case len(z.Zones) > 0 && (z.Type == "Any" || z.Type == "None"):
		f.at("zones").invalidf("must not be set with type %s", z.Type)
	}
}
