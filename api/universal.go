package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// universal is the Universal form, less the fields of a protobuf spec.
type universal struct {
	Type             Type              `json:"type"`
	Mesh             string            `json:"mesh,omitempty"`
	Name             string            `json:"name"`
	KRI              string            `json:"kri,omitempty"`
	CreationTime     time.Time         `json:"creationTime,omitzero"`
	ModificationTime time.Time         `json:"modificationTime,omitzero"`
	Labels           map[string]string `json:"labels,omitempty"`
	Spec             json.RawMessage   `json:"spec,omitempty"`
	Status           json.RawMessage   `json:"status,omitempty"`
	Unresolved       []Unresolved      `json:"unresolved,omitempty"`
}

// MarshalSpec returns a spec or status as compact JSON.
func MarshalSpec(spec Spec) ([]byte, error) {
	message, ok := spec.(proto.Message)
	if !ok {
		return json.Marshal(spec)
	}
	loose, err := protojson.Marshal(message) // varies its spacing on purpose
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, loose)
	return compact.Bytes(), err
}

// Marshal returns a resource of this type in the Universal form, as JSON. A
// stored resource also gets its times and its identifier.
func (d *Descriptor) Marshal(r *Resource) ([]byte, error) {
	form := universal{Type: r.Type, Mesh: r.Mesh, Name: r.Name, CreationTime: r.Created, ModificationTime: r.Modified, Labels: r.Labels}
	form.Unresolved = r.Unresolved
	if r.Version != 0 && d.ShortName != "" {
		form.KRI = strings.Join([]string{"kri", d.ShortName, r.Mesh, r.Zone(), r.Namespace(), r.DisplayName(), ""}, "_")
	}
	spec, err := MarshalSpec(r.Spec)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", r.Key, err)
	}
	if r.UnknownFields() != nil {
		spec = r.foreign.json
	}
	if r.Status != nil {
		if form.Status, err = MarshalSpec(r.Status); err != nil {
			return nil, fmt.Errorf("encode %s: %w", r.Key, err)
		}
	}
	if !isProtobuf(r.Spec) {
		form.Spec = spec
		return json.Marshal(form)
	}
	head, err := json.Marshal(form)
	if err != nil || string(spec) == "{}" {
		return head, err
	}
	return append(append(head[:len(head)-1], ','), spec[1:]...), nil
}

// Unmarshal reads what Marshal wrote, in this release or a later one: it skips
// unknown fields and does not validate. Package manifest reads users' files.
func (t *Types) Unmarshal(data []byte) (*Resource, error) {
	var form universal
	if err := json.Unmarshal(data, &form); err != nil {
		return nil, err
	}
	d := t.Get(form.Type)
	if d == nil {
		return nil, fmt.Errorf("unknown type %q", form.Type)
	}
	r := &Resource{
		Key:    Key{Type: form.Type, Mesh: form.Mesh, Name: form.Name},
		Labels: form.Labels, Spec: d.NewSpec(),
		Created: form.CreationTime, Modified: form.ModificationTime, Unresolved: form.Unresolved,
	}
	if message, ok := r.Spec.(proto.Message); ok {
		return r, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message)
	}
	if len(form.Spec) > 0 {
		if err := json.Unmarshal(form.Spec, r.Spec); err != nil {
			return nil, err
		}
	}
	if len(form.Status) == 0 || d.NewStatus == nil {
		return r, nil
	}
	r.Status = d.NewStatus()
	return r, json.Unmarshal(form.Status, r.Status)
}
