// Package crd makes Kubernetes' definitions of the types of kds, in Kuma's group and shape.
package crd

import (
	"encoding/json"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

//go:generate go run ./generate ../../../../deploy/helm/kds/crds

// The API group and version of all custom resources.
const (
	Group   = "kuma.io"
	Version = "v1alpha1"
)

// Covers reports whether a type has a definition. Secrets are Kubernetes' own.
func Covers(d *api.Descriptor) bool {
	return d.Plural != "" && !d.Insight && !d.Sensitive && d.Type != api.MeshPhaseType
}

// Schema is the part of a structural schema that definitions use.
type Schema struct {
	Type         string             `json:"type,omitempty"`
	Items        *Schema            `json:"items,omitempty"`
	Properties   map[string]*Schema `json:"properties,omitempty"`
	IntOrString  bool               `json:"x-kubernetes-int-or-string,omitempty"`
	KeepsUnknown bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
}

type jsonSchema struct {
	Type       string                 `json:"type"`
	OneOf      []*jsonSchema          `json:"oneOf"`
	Items      *jsonSchema            `json:"items"`
	Properties map[string]*jsonSchema `json:"properties"`
}

// SpecSchema gives the fields of a spec, for kubectl explain. It has no rules and drops no
// field, so that a mistake reaches the webhook, which has better words for it.
func SpecSchema(d *api.Descriptor) (*Schema, error) {
	if d.IsProtobuf() {
		return &Schema{Type: "object", KeepsUnknown: true}, nil // its JSON has several spellings of most values
	}
	text, err := manifest.Schema(d)
	if err != nil {
		return nil, err
	}
	var document jsonSchema
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	return structural(document.Properties["spec"]), nil
}

func structural(from *jsonSchema) *Schema {
	if len(from.OneOf) > 0 {
		return &Schema{IntOrString: true}
	}
	s := &Schema{Type: from.Type, KeepsUnknown: from.Type == "object" || from.Type == "", Properties: map[string]*Schema{}}
	if from.Items != nil {
		s.Items = structural(from.Items)
	}
	for name, property := range from.Properties {
		s.Properties[name] = structural(property)
	}
	return s
}
