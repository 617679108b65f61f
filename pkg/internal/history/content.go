package history

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/store"
)

const (
	beforeSide = "before"
	afterSide  = "after"
)

// ErrForgotten means that a version went with the deletion of its resource.
var ErrForgotten = errors.New("it held a secret, and history keeps none of a deleted resource")

// Pack encodes the labels and the spec of a resource. Equal ones give equal bytes.
func Pack(r *api.Resource) ([]byte, error) {
	wire, err := r.ToWire()
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(wire)
}

// Unpack is the reverse of Pack.
func Unpack(types *api.Types, typ api.Type, packed []byte) (*api.Resource, error) {
	var wire kdspb.KumaResource
	if err := proto.Unmarshal(packed, &wire); err != nil {
		return nil, err
	}
	d := types.Get(typ)
	if d == nil {
		return nil, fmt.Errorf("the type %s is unknown to this release", typ)
	}
	return d.FromWire(&wire)
}

// Before returns the version that the entry replaced, or nil for a creation.
func (e Entry) Before(state store.Reader) (*api.Resource, error) {
	return e.version(state, beforeSide, store.Created)
}

// After returns the version that the entry wrote, or nil for a deletion.
func (e Entry) After(state store.Reader) (*api.Resource, error) {
	return e.version(state, afterSide, Deleted)
}

func (e Entry) version(state store.Reader, side string, absentIf store.Outcome) (*api.Resource, error) {
	if e.Outcome == absentIf {
		return nil, nil //nolint:nilnil // nil is the version of a resource that does not exist
	}
	packed := state.Record(e.content(side))
	if packed == nil {
		return nil, ErrForgotten
	}
	return Unpack(state.Types(), e.Key.Type, packed)
}
