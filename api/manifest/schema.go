package manifest

import (
	"encoding/json"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/internal/shape"
)

// jsonSchema is the part of JSON Schema that shapes need.
type jsonSchema struct {
	Type                 string                 `json:"type,omitempty"`
	Format               string                 `json:"format,omitempty"`
	Enum                 []json.RawMessage      `json:"enum,omitempty"`
	Default              json.RawMessage        `json:"default,omitempty"`
	OneOf                []*jsonSchema          `json:"oneOf,omitempty"`
	Items                *jsonSchema            `json:"items,omitempty"`
	Properties           map[string]*jsonSchema `json:"properties,omitempty"`
	Required             []string               `json:"required,omitempty"`
	AdditionalProperties json.RawMessage        `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of a type's Universal form, as the REST API writes it.
func Schema(d *api.Descriptor) (json.RawMessage, error) {
	schema, err := schemaOf(documentShape(d, universalForm))
	if err != nil {
		return nil, err
	}
	return json.Marshal(schema)
}

func schemaOf(s *shape.Shape) (*jsonSchema, error) {
	switch s.Kind {
	case shape.Object:
		return objectSchema(s)
	case shape.List, shape.Map:
		element, err := schemaOf(s.Element)
		if err != nil || s.Kind == shape.List {
			return &jsonSchema{Type: "array", Items: element}, err
		}
		values, err := json.Marshal(element)
		return &jsonSchema{Type: "object", AdditionalProperties: values}, err
	case shape.IntegerOrString:
		return &jsonSchema{OneOf: []*jsonSchema{{Type: "integer"}, {Type: "string"}}}, nil
	default:
		return scalarSchema(s)
	}
}

func scalarSchema(s *shape.Shape) (*jsonSchema, error) {
	schema := map[shape.Kind]*jsonSchema{
		shape.String: {Type: "string"}, shape.Integer: {Type: "integer"}, shape.Number: {Type: "number"},
		shape.Boolean: {Type: "boolean"}, shape.Base64: {Type: "string", Format: "byte"}, shape.ProtoDuration: {Type: "string"},
		shape.Timestamp: {Type: "string", Format: "date-time"}, shape.Free: {},
	}[s.Kind]
	for _, value := range s.Enum {
		literal, err := scalarJSON(&node{kind: stringNode, text: value}, s)
		if err != nil {
			return nil, err
		}
		schema.Enum = append(schema.Enum, literal)
	}
	return schema, nil
}

func objectSchema(s *shape.Shape) (*jsonSchema, error) {
	schema := &jsonSchema{Type: "object", Properties: map[string]*jsonSchema{}, AdditionalProperties: strconv.AppendBool(nil, s.Element != nil)}
	for _, f := range s.Fields {
		property, err := schemaOf(f.Shape)
		if err == nil && f.Default != "" {
			property.Default, err = scalarJSON(&node{kind: stringNode, text: f.Default}, f.Shape)
		}
		if err != nil {
			return nil, err
		}
		if schema.Properties[f.Name] = property; f.Required {
			schema.Required = append(schema.Required, f.Name)
		}
	}
	return schema, nil
}
