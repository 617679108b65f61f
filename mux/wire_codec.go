package mux

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
)

type response = discoveryv3.DeltaDiscoveryResponse

type request = discoveryv3.DeltaDiscoveryRequest

// part is one response before it is encoded.
type part struct {
	typ     api.Type
	items   []*reconcile.Item
	removed []string
	// sender is named only beside a nonce.
	mark, nonce, sender string
}

// envelope is the response without its items.
func (p *part) envelope() *response {
	r := &response{TypeUrl: string(p.typ), RemovedResources: p.removed, SystemVersionInfo: p.mark, Nonce: p.nonce}
	if p.nonce != "" {
		r.ControlPlane = &corev3.ControlPlane{Identifier: p.sender}
	}
	return r
}

func (p *part) response() *response {
	r := p.envelope()
	for _, item := range p.items {
		r.Resources = append(r.Resources, &discoveryv3.Resource{Name: item.ID.Name, Version: item.Version, Resource: item.Payload})
	}
	return r
}

func (p *part) names() []reconcile.ItemID {
	var ids []reconcile.ItemID
	for _, item := range p.items {
		ids = append(ids, item.ID)
	}
	for _, name := range p.removed {
		ids = append(ids, reconcile.ItemID{Type: p.typ, Name: name})
	}
	return ids
}

// sharingCodec is the global's. It hands gRPC the bytes that each item already has,
// so a thousand zones that sync at once cost neither a thousand encodings nor a thousand copies.
type sharingCodec struct {
	encoding.CodecV2
}

func (c sharingCodec) Marshal(message any) (mem.BufferSlice, error) {
	p, ok := message.(*part)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	envelope, err := proto.Marshal(p.envelope())
	buffers := append(make(mem.BufferSlice, 0, len(p.items)+1), mem.SliceBuffer(envelope))
	for _, item := range p.items {
		buffers = append(buffers, (*mem.SliceBuffer)(&item.Encoded)) // a pointer goes into the interface without an allocation
	}
	return buffers, err
}

func (c sharingCodec) Unmarshal(data mem.BufferSlice, message any) error {
	in, ok := message.(*incoming)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	if in.watermark = ""; len(data) == 1 {
		in.watermark = string(bareWatermark(data[0].ReadOnlyData()))
	}
	if in.watermark == "" {
		return c.CodecV2.Unmarshal(data, &in.request)
	}
	in.Reset()
	return nil
}
