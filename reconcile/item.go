package reconcile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
)

// GlobalPeer is what a zone calls its peer.
const GlobalPeer = "global"

// Peer is the other end of a link.
type Peer struct {
	// Name is the zone's name as its connection gave it, or GlobalPeer.
	Name string
	// Features are those that both ends announced.
	Features features.Features
}

// ItemID identifies a resource on the wire, where its name is <name>.<mesh>.
type ItemID struct {
	Type api.Type `json:"type"`
	Name string   `json:"name"`
}

func (id ItemID) String() string {
	return strings.ToLower(string(id.Type)) + "/" + strings.TrimSuffix(id.Name, ".")
}

func (id ItemID) compare(other ItemID) int {
	return cmp.Or(cmp.Compare(id.Type, other.Type), cmp.Compare(id.Name, other.Name))
}

// Item is an encoded resource. Items are shared and must not be changed.
type Item struct {
	ID ItemID
	// Version is the SHA-256 of the payload's bytes, in hex.
	Version string
	// Payload holds a kdspb.KumaResource.
	Payload *anypb.Any
	// Encoded is all of the above as the field "resources" of a DeltaDiscoveryResponse. A received item has none.
	Encoded []byte

	// fingerprint is the item's term in a digest.
	fingerprint digest
}

func encode(r *api.Resource) (*Item, error) {
	wire, err := r.ToWire()
	if err != nil {
		return nil, err
	}
	item := &Item{ID: ItemID{r.Type, r.Name + "." + r.Mesh}, Payload: &anypb.Any{}}
	if err := anypb.MarshalFrom(item.Payload, wire, proto.MarshalOptions{Deterministic: true}); err != nil {
		return nil, err
	}
	hash := sha256.Sum256(item.Payload.GetValue())
	item.Version = hex.EncodeToString(hash[:])
	item.fingerprint = fingerprint(item.ID, item.Version)
	item.frame()
	return item, nil
}

// frame sets Encoded, and makes the payload a part of it, so that the bytes are kept once.
func (i *Item) frame() {
	const resourcesField, versionField, resourceField, nameField, typeURLField, valueField = 2, 1, 2, 3, 1, 2
	field := func(message []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
	}
	payload := field(field(nil, typeURLField, []byte(i.Payload.GetTypeUrl())), valueField, i.Payload.GetValue())
	i.Encoded = field(nil, resourcesField, field(field(field(nil, nameField, []byte(i.ID.Name)), versionField, []byte(i.Version)), resourceField, payload))
	i.Payload.Value = slices.Clip(i.Encoded[len(i.Encoded)-len(i.Payload.GetValue()):])
}
