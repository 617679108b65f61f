package meshpb

import "slices"

// ZoneProxy is a ZoneIngress or a ZoneEgress.
type ZoneProxy interface {
	GetServerNames() *ServerNames
}

// Serves reports whether callers may ask for a name.
func (n *ServerNames) Serves(name string) bool {
	_, found := slices.BinarySearch(n.GetServed(), name)
	return found
}

// All returns, in order, the names that the proxy is to take connections for.
func (n *ServerNames) All() []string {
	all := slices.Concat(n.GetServed(), n.GetComing(), n.GetLeaving())
	slices.Sort(all)
	return slices.Compact(all)
}
