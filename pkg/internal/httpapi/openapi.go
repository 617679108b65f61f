package httpapi

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
)

const (
	jsonType        = "application/json"
	bodyReadTimeout = time.Minute
)

func jsonContent(schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: schema}}
}

func queryParameter(name, typ, description string) *huma.Param {
	return &huma.Param{Name: name, In: "query", Description: description, Schema: &huma.Schema{Type: typ}}
}

func schemaRef(name string) *huma.Schema { return &huma.Schema{Ref: "#/components/schemas/" + name} }

func (s *server) operation(r route) huma.Operation {
	registry := s.huma.OpenAPI().Components.Schemas
	operation := huma.Operation{
		OperationID: strings.ToLower(r.method) + strings.NewReplacer("/", "-", "{", "by-", "}", "").Replace(r.path),
		Method:      r.method, Path: r.path, Summary: r.summary, DefaultStatus: http.StatusOK, BodyReadTimeout: bodyReadTimeout, Parameters: r.query,
		// A write must not go ahead as if it had honoured, say, ?dryrun=true.
		RejectUnknownQueryParameters: r.method != http.MethodGet,
		Responses: map[string]*huma.Response{
			"default": {Description: "Error", Content: jsonContent(registry.Schema(reflect.TypeFor[rest.Error](), true, ""))},
		},
	}
	for _, name := range []string{"mesh", "name"} {
		if strings.Contains(r.path, "{"+name+"}") {
			operation.Parameters = append(operation.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
		}
	}
	if r.access != public {
		operation.Security = []map[string][]string{{"token": {}}}
	}
	if r.reads != "" {
		// The manifest reader checks these bodies, so that its errors have lines and suggestions.
		operation.SkipValidateBody, operation.MaxBodyBytes = true, manifest.MaxInputSize
		operation.RequestBody = &huma.RequestBody{Required: true, Content: jsonContent(schemaRef(r.reads))}
	}
	if r.returns != "" {
		operation.Responses["200"] = &huma.Response{Description: "OK", Content: jsonContent(schemaRef(r.returns))}
	}
	return operation
}

// describe publishes the schemas of a type and of its list.
func (s *server) describe(d *api.Descriptor) error {
	text, err := manifest.Schema(d)
	if err != nil {
		return err
	}
	var keywords map[string]json.RawMessage
	if err := json.Unmarshal(text, &keywords); err != nil {
		return err
	}
	schema := &huma.Schema{Extensions: map[string]any{}}
	for keyword, value := range keywords {
		schema.Extensions[keyword] = value
	}
	schemas := s.huma.OpenAPI().Components.Schemas.Map()
	schemas[string(d.Type)] = schema
	schemas[string(d.Type)+"List"] = &huma.Schema{Type: huma.TypeObject, Required: []string{"total", "items", "next"}, Properties: map[string]*huma.Schema{
		"total":    {Type: huma.TypeInteger},
		"items":    {Type: huma.TypeArray, Items: schemaRef(string(d.Type))},
		"next":     {Type: huma.TypeString, Nullable: true},
		"withheld": {Type: huma.TypeInteger},
	}}
	if schemas[anyResources] == nil {
		schemas[anyResources] = &huma.Schema{Type: huma.TypeArray, Items: &huma.Schema{}, Description: "Or any file that kdsctl apply reads."}
	}
	schemas[anyResources].Items.OneOf = append(schemas[anyResources].Items.OneOf, schemaRef(string(d.Type)))
	return nil
}
