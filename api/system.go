package api

import (
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/naming"
)

// The types whose specs are in systempb, and the insights.
const (
	ZoneType               Type = "Zone"
	SecretType             Type = "Secret"
	GlobalSecretType       Type = "GlobalSecret"
	ConfigType             Type = "Config"
	ZoneInsightType        Type = "ZoneInsight"
	DataplaneInsightType   Type = "DataplaneInsight"
	ZoneIngressInsightType Type = "ZoneIngressInsight"
	ZoneEgressInsightType  Type = "ZoneEgressInsight"
	MeshInsightType        Type = "MeshInsight"
	ServiceInsightType     Type = "ServiceInsight"
)

func zoneDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneType, Plural: "zones", ShortName: "z", KeepsName: true,
		NewSpec: func() Spec { return &systempb.Zone{} },
		Effect:  "nothing: it is the global's record of a zone",
		check: func(root field, r *Resource) {
			if err := naming.CheckZone(r.Name); err != nil && naming.IsSubdomain(r.Name) {
				root.at("name").invalidf("%v", err)
			}
		},
	}
}

func secretDescriptor() *Descriptor {
	return &Descriptor{
		Type: SecretType, Plural: "secrets", MeshScoped: true, Flow: FlowDown, KeepsName: true, Sensitive: true,
		NewSpec: func() Spec { return &systempb.Secret{} },
		Effect:  "they hold it as data",
	}
}

func globalSecretDescriptor() *Descriptor {
	return &Descriptor{
		Type: GlobalSecretType, Plural: "globalsecrets", PluralAlias: "global-secrets", Flow: FlowDown, KeepsName: true, Sensitive: true,
		NewSpec: func() Spec { return &systempb.Secret{} },
		Effect:  "they hold it as data",
	}
}

func configDescriptor() *Descriptor {
	return &Descriptor{
		Type: ConfigType, Flow: FlowDown, KeepsName: true,
		NewSpec: func() Spec { return &systempb.Config{} },
		Effect:  "they hold it as data",
	}
}

func zoneInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneInsightType, Plural: "zone-insights", KeepsName: true, Insight: true,
		NewSpec: func() Spec { return &systempb.ZoneInsight{} },
		Effect:  "nothing: it is the global's record of a zone's connections",
	}
}

func dataplaneInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: DataplaneInsightType, Plural: "dataplane-insights", MeshScoped: true, Namespaced: true, Flow: FlowUp, Insight: true,
		NewSpec: func() Spec { return &meshpb.DataplaneInsight{} },
		Effect:  "they record a proxy's connections in it",
	}
}

func zoneIngressInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneIngressInsightType, Plural: "zone-ingress-insights", Namespaced: true, Flow: FlowUp, Insight: true,
		NewSpec: func() Spec { return &meshpb.ZoneIngressInsight{} },
		Effect:  "nothing: Kuma zones write it",
	}
}

func zoneEgressInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneEgressInsightType, Plural: "zoneegressinsights", Namespaced: true, Flow: FlowUp, Insight: true,
		NewSpec: func() Spec { return &meshpb.ZoneEgressInsight{} },
		Effect:  "nothing: Kuma zones write it",
	}
}

func meshInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshInsightType, Plural: "mesh-insights", Insight: true,
		NewSpec: func() Spec { return &meshpb.MeshInsight{} },
		Effect:  "nothing: it sums up a mesh",
	}
}

func serviceInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: ServiceInsightType, Plural: "service-insights", MeshScoped: true, Insight: true,
		NewSpec: func() Spec { return &meshpb.ServiceInsight{} },
		Effect:  "nothing: it sums up a mesh's services",
	}
}
