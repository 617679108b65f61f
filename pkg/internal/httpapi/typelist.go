package httpapi

import (
	"reflect"

	"github.com/kds-mesh/kds/api"
)

// typeList is the answer of /_resources, from which kumactl export learns what to list.
type typeList struct {
	Resources []typeEntry `json:"resources"`
}

type typeEntry struct {
	Name                api.Type     `json:"name"`
	Path                string       `json:"path"`
	Scope               string       `json:"scope" enum:"Global,Mesh"`
	ShortName           string       `json:"shortName"`
	ReadOnly            bool         `json:"readOnly"`
	SingularDisplayName string       `json:"singularDisplayName"`
	PluralDisplayName   string       `json:"pluralDisplayName"`
	IncludeInFederation bool         `json:"includeInFederation"`
	Policy              *policyEntry `json:"policy,omitempty"`
}

type policyEntry struct {
	IsTargetRef       bool `json:"isTargetRef"`
	HasToTargetRef    bool `json:"hasToTargetRef"`
	HasFromTargetRef  bool `json:"hasFromTargetRef"`
	HasRulesTargetRef bool `json:"hasRulesTargetRef"`
	IsFromAsRules     bool `json:"isFromAsRules"`
}

// isServed is false for the summaries that Kuma computes and kds does not.
func isServed(d *api.Descriptor) bool {
	return d.Plural != "" && d.Type != api.MeshInsightType && d.Type != api.ServiceInsightType
}

func (s *server) typeList() typeList {
	var list typeList
	for _, d := range s.types.All() {
		if !isServed(d) {
			continue
		}
		entry := typeEntry{
			Name: d.Type, Path: d.Plural, Scope: "Global", ShortName: d.ShortName, SingularDisplayName: string(d.Type), PluralDisplayName: d.Plural,
			ReadOnly:            s.Writer.CheckOwnership(s.Store.Snapshot(), api.Key{Type: d.Type}) != nil,
			IncludeInFederation: d.Flow.Has(api.FlowDown),
		}
		if d.MeshScoped {
			entry.Scope = "Mesh"
		}
		if d.IsPolicy() {
			has := func(field string) bool { return reflect.ValueOf(d.NewSpec()).Elem().FieldByName(field).IsValid() }
			entry.Policy = &policyEntry{
				IsTargetRef: true, HasToTargetRef: has("To"), HasFromTargetRef: has("From"), HasRulesTargetRef: has("Rules"),
				IsFromAsRules: has("From") && has("Rules") && d.Type != api.MeshTrafficPermissionType && d.Type != api.MeshFaultInjectionType,
			}
		}
		list.Resources = append(list.Resources, entry)
	}
	return list
}
