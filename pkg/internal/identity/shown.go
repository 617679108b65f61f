package identity

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// A zone that knows no phases acts on a Mesh at once. It is therefore shown the
// former mtls, and the former Secrets, until the other zones switch too.

// showable returns a mesh's mtls and the Secrets that it names, as they are written.
func showable(state store.Reader, mesh *api.Resource) *api.ShownTLS {
	shown := &api.ShownTLS{Secrets: map[string][]byte{}}
	shown.MTLS, _ = proto.MarshalOptions{Deterministic: true}.Marshal(mesh.Spec.(*meshpb.Mesh).GetMtls()) // the store has encoded it before
	for _, source := range Sources(mesh) {
		if secret := state.Get(secretKey(mesh.Name, source.Secret)); secret != nil {
			shown.Secrets[source.Secret] = secret.Spec.(*systempb.Secret).GetData().GetValue()
		}
	}
	return shown
}

func digestOf(shown *api.ShownTLS) string {
	encoded, _ := json.Marshal(shown) //nolint:errchkjson // bytes always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// IsShown reports whether zones that know no phases still depend on a Secret.
func IsShown(state store.Reader, secret api.Key) bool {
	phase := phaseOf(state, secret.Mesh, api.GlobalPhaseName)
	return phase != nil && phase.Shown != nil && phase.Shown.Secrets[secret.Name] != nil
}

// FormerTLSMapper returns the mapper that shows the former mTLS to zones without phases.
// It reads the store, so whoever changes what is shown must touch those resources.
func FormerTLSMapper(s store.Store) reconcile.ResourceMapper {
	return func(zone features.Features, r *api.Resource) (*api.Resource, error) {
		if zone.HasFeature(features.Watermark) || r.Type != api.MeshType && r.Type != api.SecretType {
			return r, nil
		}
		phase := phaseOf(s.Snapshot(), meshOf(r), api.GlobalPhaseName)
		switch {
		case phase == nil || phase.Shown == nil:
			return r, nil
		case r.Type == api.MeshType:
			return withMTLS(r, phase.Shown.MTLS)
		case phase.Shown.Secrets[r.Name] != nil:
			r = r.Clone()
			r.Spec = newSecret(r.Key, phase.Shown.Secrets[r.Name]).Spec
		}
		return r, nil
	}
}

func meshOf(r *api.Resource) string {
	if r.Type == api.MeshType {
		return r.Name
	}
	return r.Mesh
}

func withMTLS(r *api.Resource, encoded []byte) (*api.Resource, error) {
	mesh := proto.CloneOf(r.Spec.(*meshpb.Mesh))
	if written, err := (proto.MarshalOptions{Deterministic: true}).Marshal(mesh.GetMtls()); err != nil || bytes.Equal(written, encoded) {
		return r, err
	}
	if mesh.Mtls = nil; len(encoded) > 0 {
		mesh.Mtls = &meshpb.MutualTLS{}
		if err := proto.Unmarshal(encoded, mesh.GetMtls()); err != nil {
			return nil, fmt.Errorf("read the former mtls: %w", err)
		}
	}
	if mesh.GetMtls().GetEnabledBackend() == "" && mesh.GetRouting().GetZoneEgress() {
		mesh.Routing.ZoneEgress = false // it is invalid without mTLS
	}
	r = r.Clone()
	r.Spec = mesh
	return r, nil
}
