package api

import (
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
)

// The types whose specs are in systempb, and the insights.
const (
	ZoneType             Type = "Zone"
	SecretType           Type = "Secret"
	ZoneInsightType      Type = "ZoneInsight"
	DataplaneInsightType Type = "DataplaneInsight"
)

func zoneDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneType, Plural: "zones", ShortName: "z", KeepsName: true,
		NewSpec: func() Spec { return &systempb.Zone{} },
		check: func(root field, r *Resource) {
			if err := CheckZoneName(r.Name); err != nil && subdomainPattern.MatchString(r.Name) {
				root.at("name").invalidf("%v", err)
			}
		},
	}
}

func secretDescriptor() *Descriptor {
	return &Descriptor{
		Type: SecretType, Plural: "secrets", MeshScoped: true, Flow: FlowDown, KeepsName: true, Sensitive: true,
		NewSpec: func() Spec { return &systempb.Secret{} },
	}
}

func zoneInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: ZoneInsightType, Plural: "zone-insights", KeepsName: true, Insight: true,
		NewSpec: func() Spec { return &systempb.ZoneInsight{} },
	}
}

func dataplaneInsightDescriptor() *Descriptor {
	return &Descriptor{
		Type: DataplaneInsightType, Plural: "dataplane-insights", MeshScoped: true, Namespaced: true, Flow: FlowUp, Insight: true,
		NewSpec: func() Spec { return &meshpb.DataplaneInsight{} },
	}
}
