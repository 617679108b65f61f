// Package recordpb is the form in which durable stores write a resource.
package recordpb

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
)

// Key returns what a resource is stored under.
func Key(key api.Key) string { return string(key.Type) + "/" + key.Mesh + "/" + key.Name }

// Encode returns the bytes to store for a change, and nil for none.
func Encode(change *store.Change) ([]byte, error) {
	if change == nil {
		return nil, nil
	}
	r := change.Resource
	wire, err := r.ToWire()
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&Entry{
		Type: string(r.Type), Resource: wire, Revision: uint64(r.Version), Deleted: change.Deleted,
		Created: timestamppb.New(r.Created), Modified: timestamppb.New(r.Modified),
		SourcePeer: r.Source.Peer, SourceName: r.Source.Name, SourceVersion: r.Source.Version,
	})
}

// Decode is the reverse of Encode.
func Decode(types *api.Types, data []byte) (store.Change, error) {
	var entry Entry
	if err := proto.Unmarshal(data, &entry); err != nil {
		return store.Change{}, err
	}
	descriptor := types.Get(api.Type(entry.GetType()))
	if descriptor == nil {
		return store.Change{}, fmt.Errorf("the type %q is unknown to this release", entry.GetType())
	}
	r, err := descriptor.FromWire(entry.GetResource())
	if err != nil {
		return store.Change{}, err
	}
	r.Version, r.Created, r.Modified = api.Revision(entry.GetRevision()), entry.GetCreated().AsTime(), entry.GetModified().AsTime()
	r.Source = api.Source{Peer: entry.GetSourcePeer(), Name: entry.GetSourceName(), Version: entry.GetSourceVersion()}
	return store.Change{Resource: r, Deleted: entry.GetDeleted()}, nil
}
