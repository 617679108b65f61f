package api

import (
	"encoding/json"
	"strings"

	"github.com/kds-mesh/kds/api/systempb"
)

// systemNamespace is where a Kuma control plane on Kubernetes keeps what has no namespace of its own.
const systemNamespace = "kuma-system"

type kubernetesForm struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Mesh       string `json:"mesh,omitempty"`
	Metadata   struct {
		Name      string            `json:"name"`
		Namespace string            `json:"namespace,omitempty"`
		Labels    map[string]string `json:"labels,omitempty"`
	} `json:"metadata"`
	Spec json.RawMessage `json:"spec,omitempty"`
	// A secret has these instead of a spec.
	Type string            `json:"type,omitempty"`
	Data map[string][]byte `json:"data,omitempty"`
}

// MarshalKubernetes returns a resource of this type in the Kubernetes form, as JSON.
func (d *Descriptor) MarshalKubernetes(r *Resource) ([]byte, error) {
	form := kubernetesForm{APIVersion: "kuma.io/v1alpha1", Kind: string(r.Type)}
	form.Metadata.Name, form.Metadata.Labels = r.Name, r.Clone().Labels
	if d.MeshScoped {
		form.Metadata.Labels[MeshLabel] = r.Mesh
	}
	if d.Namespaced || d.Sensitive {
		form.Metadata.Namespace = systemNamespace
	}
	if name, ok := strings.CutSuffix(r.Name, "."+r.Namespace()); ok && d.Namespaced {
		form.Metadata.Name, form.Metadata.Namespace = name, r.Namespace()
	}
	if secret, ok := r.Spec.(*systempb.Secret); ok {
		form.APIVersion, form.Kind, form.Data = "v1", "Secret", map[string][]byte{"value": secret.GetData().GetValue()}
		if form.Type = "system.kuma.io/secret"; !d.MeshScoped {
			form.Type = "system.kuma.io/global-secret"
		}
		return json.Marshal(form)
	}
	if d.IsProtobuf() {
		form.Mesh = r.Mesh
	}
	var err error
	if form.Spec, err = MarshalSpec(r.Spec); err != nil {
		return nil, err
	}
	return json.Marshal(form)
}
