package manifest

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/internal/shape"
)

const (
	kumaAPIVersion   = "kuma.io/v1alpha1"
	secretTypePrefix = "system.kuma.io/"
)

// form is one of the ways to write a resource.
type form int

const (
	universalForm form = iota
	kubernetesForm
	// kubernetesSecretForm is a v1 Secret, with the bytes in data.value.
	kubernetesSecretForm
)

type formKey struct {
	typ  api.Type
	form form
}

func text() *shape.Shape    { return &shape.Shape{Kind: shape.String} }
func textMap() *shape.Shape { return &shape.Shape{Kind: shape.Map, Element: text()} }
func free() *shape.Shape    { return &shape.Shape{Kind: shape.Free} }

func object(fields ...shape.Field) *shape.Shape {
	return &shape.Shape{Kind: shape.Object, Fields: fields}
}

func (r *Reader) shapeOf(d *api.Descriptor, f form) *shape.Shape {
	key := formKey{d.Type, f}
	if r.shapes[key] == nil {
		r.shapes[key] = documentShape(d, f)
	}
	return r.shapes[key]
}

func documentShape(d *api.Descriptor, f form) *shape.Shape {
	spec := shape.Of(reflect.ValueOf(d.NewSpec()))
	var document *shape.Shape
	if f == universalForm {
		document = object(
			shape.Field{Name: "type", Shape: text(), Required: true},
			shape.Field{Name: "name", Shape: text(), Required: true},
			shape.Field{Name: "mesh", Shape: text()},
			shape.Field{Name: "labels", Shape: textMap()},
			shape.Field{Name: "creationTime", Shape: &shape.Shape{Kind: shape.Timestamp}},
			shape.Field{Name: "modificationTime", Shape: &shape.Shape{Kind: shape.Timestamp}},
			shape.Field{Name: "kri", Shape: text()},
			shape.Field{Name: "unresolved", Shape: &shape.Shape{Kind: shape.List, Element: shape.Of(reflect.ValueOf(&api.Unresolved{}))}},
		)
		if d.Type == api.MeshServiceType || d.Type == api.MeshExternalServiceType || d.Type == api.MeshMultiZoneServiceType {
			// Kuma computes it for each answer, so it is in whatever kumactl prints.
			document.Fields = append(document.Fields, shape.Field{Name: "snis", Shape: free()})
		}
	} else {
		document = kubernetesEnvelope()
	}
	switch {
	case f == kubernetesSecretForm:
		document.Fields = append(document.Fields,
			shape.Field{Name: "type", Shape: text()},
			shape.Field{Name: "data", Shape: object(shape.Field{Name: "value", Shape: &shape.Shape{Kind: shape.Base64}})},
			shape.Field{Name: "stringData", Shape: object(shape.Field{Name: "value", Shape: text()})},
		)
	case f == universalForm && d.IsProtobuf():
		document.Fields = append(document.Fields, spec.Fields...)
	default:
		document.Fields = append(document.Fields, shape.Field{Name: "spec", Shape: spec, Required: !d.IsProtobuf()})
	}
	if status := statusShape(d, f); status != nil {
		document.Fields = append(document.Fields, shape.Field{Name: "status", Shape: status})
	}
	return document
}

// statusShape is nil for a document that has no status.
func statusShape(d *api.Descriptor, f form) *shape.Shape {
	var fields []shape.Field
	if d.NewStatus != nil {
		fields = slices.Clone(shape.Of(reflect.ValueOf(d.NewStatus())).Fields)
	}
	// kds writes these into a cluster, so the output of kubectl get has them.
	for _, name := range []string{"observedGeneration", "revision", "conditions"} {
		if f == kubernetesForm && !slices.ContainsFunc(fields, func(own shape.Field) bool { return own.Name == name }) {
			fields = append(fields, shape.Field{Name: name, Shape: free()})
		}
	}
	if fields == nil {
		return nil
	}
	return object(fields...)
}

func kubernetesEnvelope() *shape.Shape {
	metadata := object(
		shape.Field{Name: "name", Shape: text(), Required: true},
		shape.Field{Name: "namespace", Shape: text()},
		shape.Field{Name: "labels", Shape: textMap()},
		shape.Field{Name: "annotations", Shape: textMap()},
	)
	// An API server adds these, so the output of kubectl get has them.
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences", "finalizers"} {
		metadata.Fields = append(metadata.Fields, shape.Field{Name: name, Shape: free()})
	}
	return object(
		shape.Field{Name: "apiVersion", Shape: text()},
		shape.Field{Name: "kind", Shape: text()},
		shape.Field{Name: "metadata", Shape: metadata, Required: true},
		shape.Field{Name: "mesh", Shape: text()},
	)
}

// kubernetesObject is a document of either Kubernetes form, once it conforms.
type kubernetesObject struct {
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Mesh   string          `json:"mesh"`
	Spec   json.RawMessage `json:"spec"`
	Status json.RawMessage `json:"status"`
	Data   struct {
		Value []byte `json:"value"`
	} `json:"data"`
	StringData struct {
		Value string `json:"value"`
	} `json:"stringData"`
}

// decode turns a conforming document into a resource.
func (r *Reader) decode(d *api.Descriptor, f form, conforming []byte) (*api.Resource, api.Problems, error) {
	if f == universalForm {
		resource, err := r.types.Unmarshal(conforming)
		if err == nil {
			resource.Created, resource.Modified, resource.Unresolved = time.Time{}, time.Time{}, nil
		}
		return resource, nil, err
	}
	var k kubernetesObject
	if err := json.Unmarshal(conforming, &k); err != nil {
		return nil, nil, err
	}
	universal, err := k.universalBody(d, f)
	if err != nil {
		return nil, nil, err
	}
	resource, err := r.types.Unmarshal(universal)
	if err != nil {
		return nil, nil, err
	}
	return resource, k.applyMetadata(d, resource), nil
}

// universalBody is the object in the Universal form, less its metadata.
func (k *kubernetesObject) universalBody(d *api.Descriptor, f form) ([]byte, error) {
	body := map[string]json.RawMessage{}
	var err error
	switch {
	case f == kubernetesSecretForm && k.StringData.Value != "":
		body["data"], err = json.Marshal([]byte(k.StringData.Value))
	case f == kubernetesSecretForm:
		body["data"], err = json.Marshal(k.Data.Value)
	case k.Spec == nil:
	case d.IsProtobuf():
		err = json.Unmarshal(k.Spec, &body)
	default:
		body["spec"] = k.Spec
	}
	if err != nil {
		return nil, err
	}
	if k.Status != nil {
		body["status"] = k.Status
	}
	body["type"] = json.RawMessage(`"` + d.Type + `"`)
	return json.Marshal(body)
}

func (k *kubernetesObject) applyMetadata(d *api.Descriptor, resource *api.Resource) api.Problems {
	resource.Name, resource.Mesh, resource.Labels = k.Metadata.Name, k.Mesh, k.Metadata.Labels
	if d.Namespaced && k.Metadata.Namespace != "" {
		if resource.Labels == nil {
			resource.Labels = map[string]string{}
		}
		resource.Name += "." + k.Metadata.Namespace
		resource.Labels[api.NamespaceLabel] = k.Metadata.Namespace
		resource.Labels[api.DisplayNameLabel] = k.Metadata.Name
	}
	for key := range k.Metadata.Annotations {
		if key != api.DisplayNameLabel && !strings.HasPrefix(key, "kubectl.kubernetes.io/") {
			return api.Problems{{Field: "metadata.annotations", Reason: "are not stored; use labels", Severity: api.Warning}}
		}
	}
	return nil
}

// fieldInFile translates a path in the Universal form to the form of the file.
func fieldInFile(d *api.Descriptor, f form, path string) string {
	switch {
	case f == universalForm, path == "", path == "mesh", isWithin(path, "metadata"):
		return path
	case path == "labels."+api.NamespaceLabel:
		return "metadata.namespace"
	case path == "name", isWithin(path, "labels"):
		return "metadata." + path
	case path == "type":
		return "kind"
	case d.IsProtobuf() && f == kubernetesForm:
		return "spec." + path
	default:
		return path
	}
}
