package manifest

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/internal/shape"
	"github.com/kds-mesh/kds/internal/suggest"
)

// commentsJSON is generated from the source of package api.
//
//go:embed comments.json
var commentsJSON []byte

// Field describes one place in a file, and all below it.
type Field struct {
	Name string `json:"name"`
	// Type is such as "string", "[]object" or "map[string]string".
	Type     string   `json:"type"`
	Required bool     `json:"required,omitempty"`
	Default  string   `json:"default,omitempty"`
	Enum     []string `json:"enum,omitempty"`
	// Description is the doc comment of the field, or else of its type. It may be empty.
	Description string `json:"description,omitempty"`
	// Open is set for an object that takes more members than its Fields.
	Open   bool    `json:"open,omitempty"`
	Fields []Field `json:"fields,omitempty"`
}

// Explain describes the field at a path in a type's Universal form. A path passes through lists and maps without an index.
func Explain(d *api.Descriptor, path ...string) (Field, error) {
	at := shape.Field{Name: string(d.Type), Shape: documentShape(d, universalForm)}
	at.Shape.Fields = slices.DeleteFunc(at.Shape.Fields, func(f shape.Field) bool {
		return slices.Contains([]string{"creationTime", "modificationTime", "kri", "unresolved", "snis"}, f.Name) || f.Name == "mesh" && !d.MeshScoped
	})
	for i, name := range path {
		parent := elementOf(at.Shape)
		next := parent.Field(name)
		if next == nil {
			return Field{}, fmt.Errorf("%s has no field %q%s", strings.Join(append([]string{string(d.Type)}, path[:i]...), "."), name, suggest.Hint(name, parent.FieldNames()))
		}
		at = *next
	}
	var comments map[string]string
	if err := json.Unmarshal(commentsJSON, &comments); err != nil {
		return Field{}, err
	}
	return describe(at, comments), nil
}

func elementOf(s *shape.Shape) *shape.Shape {
	for s.Kind == shape.List || s.Kind == shape.Map {
		s = s.Element
	}
	return s
}

func describe(f shape.Field, comments map[string]string) Field {
	element := elementOf(f.Shape)
	field := Field{Name: f.Name, Type: typeName(f.Shape), Required: f.Required, Default: f.Default, Enum: element.Enum, Open: element.Element != nil}
	field.Description = cmp.Or(comments[f.GoName], comments[f.Shape.GoName], comments[element.GoName])
	for _, member := range element.Fields {
		field.Fields = append(field.Fields, describe(member, comments))
	}
	return field
}

func typeName(s *shape.Shape) string {
	switch s.Kind {
	case shape.List:
		return "[]" + typeName(s.Element)
	case shape.Map:
		return "map[string]" + typeName(s.Element)
	default:
		return map[shape.Kind]string{
			shape.String: "string", shape.Integer: "integer", shape.Number: "number", shape.Boolean: "boolean", shape.IntegerOrString: "integer or string",
			shape.Base64: "base64", shape.ProtoDuration: "duration", shape.Timestamp: "timestamp", shape.Object: "object", shape.Free: "any",
		}[s.Kind]
	}
}
