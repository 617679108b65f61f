package plain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Via is the first hop of what leaves the zone.
type Via string

// The first hops. Without one, a destination lies within the zone or is dialed directly.
const (
	ViaIngress Via = "ingress"
	ViaEgress  Via = "egress"
)

// Placement says which endpoints of a destination a caller prefers. The zero value is those of its own zone, alike.
type Placement struct {
	Via Via
	// Even gives all zones the first priority. Otherwise the own zone has it, and each of Failover the next.
	Even     bool
	Failover []Zones
	// Overprovisioning is Envoy's factor in percent, or 0 for its default.
	Overprovisioning uint32
	// Affinities share out the own zone. An endpoint belongs to the first that it has.
	Affinities []Affinity
}

// Zones is the named ones, or all but those.
type Zones struct {
	Names  []string
	Except bool
}

// Affinity weighs the endpoints that have a tag or label against the rest, which weigh 1.
type Affinity struct {
	Key, Value string
	Weight     uint32
}

// Priority returns that of another zone, if the caller may be sent there.
func (p Placement) Priority(zone string) (priority uint32, allowed bool) {
	if p.Even {
		return 0, true
	}
	i := slices.IndexFunc(p.Failover, func(z Zones) bool { return slices.Contains(z.Names, zone) != z.Except })
	return uint32(i + 1), i >= 0
}

// text is the end of a cluster's name, such as "|via=ingress|then=west|then=*".
func (p Placement) text() string {
	var text strings.Builder
	if p.Via != "" {
		text.WriteString("|via=" + string(p.Via))
	}
	if p.Even {
		text.WriteString("|even")
	}
	for _, zones := range p.Failover {
		names := zones.Names
		if zones.Except {
			names = append([]string{"*"}, names...)
		}
		text.WriteString("|then=" + strings.Join(names, ","))
	}
	if p.Overprovisioning > 0 {
		fmt.Fprintf(&text, "|factor=%d", p.Overprovisioning)
	}
	for _, affinity := range p.Affinities {
		fmt.Fprintf(&text, "|near=%d,%s=%s", affinity.Weight, affinity.Key, affinity.Value)
	}
	return text.String()
}

func parsePlacement(text string) Placement {
	number := func(digits string) uint32 {
		n, _ := strconv.ParseUint(digits, 10, 32) // a name that is not ours may get anything
		return uint32(n)
	}
	var p Placement
	for part := range strings.SplitSeq(text, "|") {
		switch key, value, _ := strings.Cut(part, "="); key {
		case "via":
			p.Via = Via(value)
		case "even":
			p.Even = true
		case "then":
			zones := Zones{Names: strings.Split(value, ",")}
			if zones.Names[0] == "*" {
				zones = Zones{Names: zones.Names[1:], Except: true}
			}
			p.Failover = append(p.Failover, zones)
		case "factor":
			p.Overprovisioning = number(value)
		case "near":
			weight, pair, _ := strings.Cut(value, ",")
			tag, wanted, _ := strings.Cut(pair, "=")
			p.Affinities = append(p.Affinities, Affinity{tag, wanted, max(number(weight), 1)})
		}
	}
	return p
}
