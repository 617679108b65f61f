package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api/kdspb"
)

// foreignSpec keeps the JSON of a spec that has fields of a newer release, so
// that they reach the next peer. It counts only while spec is still in place.
type foreignSpec struct {
	spec    Spec
	json    []byte
	unknown error
}

func isProtobuf(spec Spec) bool {
	_, ok := spec.(proto.Message)
	return ok
}

// ToWire returns the resource as KDS carries it. Equal resources give equal
// bytes when the result is marshalled deterministically.
func (r *Resource) ToWire() (*kdspb.KumaResource, error) {
	wire := &kdspb.KumaResource{Meta: &kdspb.KumaResource_Meta{Name: r.Name, Mesh: r.Mesh, Labels: r.Labels}}
	var err error
	if wire.Spec, err = r.packSpec(); err != nil {
		return nil, fmt.Errorf("encode the spec of %s: %w", r.Key, err)
	}
	if r.Status != nil {
		if wire.Status, err = pack(r.Status); err != nil {
			return nil, fmt.Errorf("encode the status of %s: %w", r.Key, err)
		}
	}
	return wire, nil
}

func (r *Resource) packSpec() (*anypb.Any, error) {
	if r.hasForeignSpec() {
		return &anypb.Any{Value: r.foreign.json}, nil
	}
	return pack(r.Spec)
}

func pack(spec Spec) (*anypb.Any, error) {
	packed := &anypb.Any{}
	if message, ok := spec.(proto.Message); ok {
		return packed, anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true})
	}
	var err error
	packed.Value, err = json.Marshal(spec)
	return packed, err
}

// UnknownFields names a JSON field that a peer sent and this release does not
// know, or returns nil. Such fields are kept and passed on, but do nothing here.
func (r *Resource) UnknownFields() error {
	if !r.hasForeignSpec() {
		return nil
	}
	return r.foreign.unknown
}

func (r *Resource) hasForeignSpec() bool { return r.foreign != nil && r.foreign.spec == r.Spec }

// FromWire decodes a resource of this type. Fields that it does not know
// survive a round trip. It does not validate.
func (d *Descriptor) FromWire(wire *kdspb.KumaResource) (*Resource, error) {
	meta := wire.GetMeta()
	r := &Resource{Key: Key{Type: d.Type, Mesh: meta.GetMesh(), Name: meta.GetName()}, Labels: meta.GetLabels(), Spec: d.NewSpec()}
	if err := r.unpackSpec(wire.GetSpec()); err != nil {
		return nil, fmt.Errorf("spec: %w", err)
	}
	if status := wire.GetStatus().GetValue(); len(status) > 0 && d.NewStatus != nil {
		r.Status = d.NewStatus()
		if err := json.Unmarshal(status, r.Status); err != nil {
			return nil, fmt.Errorf("status: %w", err)
		}
	}
	return r, nil
}

func (r *Resource) unpackSpec(packed *anypb.Any) error {
	if message, ok := r.Spec.(proto.Message); ok {
		return packed.UnmarshalTo(message)
	}
	strict := json.NewDecoder(bytes.NewReader(packed.GetValue()))
	strict.DisallowUnknownFields()
	strictErr := strict.Decode(r.Spec)
	if strictErr == nil {
		return nil
	}
	if err := json.Unmarshal(packed.GetValue(), r.Spec); err != nil {
		return err
	}
	r.foreign = &foreignSpec{spec: r.Spec, json: packed.GetValue(), unknown: strictErr}
	return nil
}

// SameContent reports whether two resources have equal keys, labels, specs and
// statuses. What the store and sync add does not count.
func (r *Resource) SameContent(other *Resource) bool {
	if r.Key != other.Key || !maps.Equal(r.Labels, other.Labels) {
		return false
	}
	mine, err := r.ToWire()
	if err != nil {
		return false
	}
	theirs, err := other.ToWire()
	return err == nil && bytes.Equal(mine.GetSpec().GetValue(), theirs.GetSpec().GetValue()) &&
		bytes.Equal(mine.GetStatus().GetValue(), theirs.GetStatus().GetValue())
}
