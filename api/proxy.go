package api

// ProxyKind is one of the three types that an Envoy can run as.
type ProxyKind struct {
	Type, Insight Type
	// Word names the kind in node metadata, as in Kuma, and on the command line.
	Word string
}

// ProxyKinds returns the kinds of proxy, the Dataplane first.
func ProxyKinds() []ProxyKind {
	return []ProxyKind{
		{DataplaneType, DataplaneInsightType, "dataplane"},
		{ZoneIngressType, ZoneIngressInsightType, "ingress"},
		{ZoneEgressType, ZoneEgressInsightType, "egress"},
	}
}

// ProxyKindOf returns the kind of a type, if it is that of a proxy.
func ProxyKindOf(typ Type) (ProxyKind, bool) {
	for _, kind := range ProxyKinds() {
		if kind.Type == typ {
			return kind, true
		}
	}
	return ProxyKind{}, false
}

// ProxyKey returns the key of the proxy of a kind's word. Only a Dataplane has a mesh.
func ProxyKey(word, mesh, name string) (Key, bool) {
	for _, kind := range ProxyKinds() {
		if kind.Word != word {
			continue
		}
		if kind.Type != DataplaneType {
			mesh = ""
		}
		return Key{Type: kind.Type, Mesh: mesh, Name: name}, true
	}
	return Key{}, false
}
