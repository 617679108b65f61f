package writes

import (
	"strings"

	"github.com/kds-mesh/kds/api"
)

// fillLabels sets the labels that say where a resource is from, and refuses ones that say otherwise.
func (a *admission) fillLabels() {
	r := a.resource
	d := a.tx.Types().Get(r.Type)
	if d.MeshScoped {
		r.Labels[api.MeshLabel] = r.Mesh
	}
	a.checkDisplayName()
	a.checkRecipients(d)
	switch {
	case a.here() == api.OriginGlobal:
		a.requireLabel(api.OriginLabel, string(api.OriginGlobal), "it is written to the global")
		if _, set := r.Labels[api.ZoneLabel]; set && r.Type != api.ZoneType {
			a.refuse(Invalid, "labels."+api.ZoneLabel, "says which zone a resource came from, so it must not be set on the global; "+
				"to choose who gets it, use the label %s<zone>: \"true\"", api.ToZoneLabelPrefix)
		}
	case d.Flow.Has(api.FlowUp):
		a.requireLabel(api.OriginLabel, string(api.OriginZone), "it is written to a zone")
		a.requireLabel(api.ZoneLabel, a.Zone, "that is this zone")
		r.Labels[api.OriginLabel], r.Labels[api.ZoneLabel] = string(api.OriginZone), a.Zone
		if r.Labels[api.EnvLabel] == "" {
			r.Labels[api.EnvLabel] = "universal"
		}
	}
	if proxyType := proxyTypeOf(r); proxyType != "" {
		r.Labels[api.ProxyTypeLabel] = proxyType
	}
}

func (a *admission) requireLabel(key, value, because string) {
	if given, set := a.resource.Labels[key]; set && given != value {
		a.refuse(Invalid, "labels."+key, "is %q, but must be %q or absent: %s", given, value, because)
	}
}

// checkDisplayName keeps two resources from syncing under one name.
func (a *admission) checkDisplayName() {
	r := a.resource
	qualified := r.DisplayName() + "." + r.Namespace()
	if r.DisplayName() != r.Name && (r.Namespace() == "" || r.Name != qualified) {
		a.refuse(Invalid, "labels."+api.DisplayNameLabel, "must be the name, or the name without its .<namespace>")
		return
	}
	for _, name := range []string{r.DisplayName(), qualified} {
		twin := a.tx.Get(api.Key{Type: r.Type, Mesh: r.Mesh, Name: name})
		if name != r.Name && twin != nil && twin.Source.Peer == "" && twin.DisplayName() == r.DisplayName() && twin.Namespace() == r.Namespace() {
			a.refuse(Invalid, "name", "%s has the same display name and namespace", twin.Key)
		}
	}
}

// checkRecipients warns of labels that address zones to no effect.
func (a *admission) checkRecipients(d *api.Descriptor) {
	reachesZones := d.Flow.Has(api.FlowDown)
	if a.here() == api.OriginZone {
		reachesZones = d.Flow.Has(api.FlowAcross) && (!d.IsPolicy() || a.resource.Labels[api.PolicyRoleLabel] == api.RoleProducer)
	}
	for key := range a.resource.Labels {
		zone, byName := strings.CutPrefix(key, api.ToZoneLabelPrefix)
		switch {
		case !byName && !strings.HasPrefix(key, api.ToZonesWithLabelPrefix):
		case !reachesZones:
			a.warn("labels."+key, "has no effect: this resource is not sent to other zones")
		case byName && a.here() == api.OriginGlobal && a.tx.Get(api.Key{Type: api.ZoneType, Name: zone}) == nil:
			a.warn("labels."+key, "no zone %s has connected yet", zone)
		}
	}
}
