package simzone

import (
	"crypto/subtle"
	"errors"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/internal/audience"
	"github.com/kds-mesh/kds/store"
)

// holding is what a zone has of the global.
type holding struct {
	// held is by slot.
	held   []*Item
	cursor store.Cursor
	// digest sums up held. It is kept current because a real zone works it out on its own machine.
	digest [16]byte

	// These describe the response that was read last.
	typ   api.Type
	nonce string
	mark  *batchMark
	// gained counts the items of the batch so far that meet the goal.
	gained int
}

func (z *zone) subscribe(down grpc.ClientStream, list bool) error {
	var requests []*request
	for _, d := range z.fleet.catalog.types.All() {
		if !d.Flow.Has(api.FlowDown|api.FlowAcross) || audience.FeatureLackedFor(z.shared, d.Type) != "" && !z.hasBatches() {
			continue
		}
		r := &request{TypeUrl: string(d.Type), ResourceNamesSubscribe: []string{"*"}}
		if len(requests) == 0 || !z.hasBatches() {
			r.Node = z.node()
		}
		if list {
			r.InitialResourceVersions = z.versionsOf(d.Type)
			z.fleet.listed.Add(int64(len(r.GetInitialResourceVersions())))
		}
		requests = append(requests, r)
	}
	if last := requests[len(requests)-1]; z.hasBatches() {
		mark := resumeMark{Cursor: z.cursor}
		if !list && len(z.held) > 0 {
			mark.Digest = fmt.Sprintf("%x", z.digest)
		}
		last.Node = z.node()
		last.Node.Metadata.Fields[resumeField] = structpb.NewStringValue(asJSON(mark))
	}
	for _, r := range requests {
		if err := z.send(down, r); err != nil {
			return err
		}
	}
	return nil
}

func (h *holding) versionsOf(typ api.Type) map[string]string {
	versions := map[string]string{}
	for _, item := range h.held {
		if item != nil && item.id.Type == typ {
			versions[item.id.Name] = item.version
		}
	}
	return versions
}

func (z *zone) receive(down grpc.ClientStream) error {
	err, read := z.subscribe(down, false), rawgrpc.Reader(z.read)
	for err == nil {
		switch err = down.RecvMsg(read); {
		case err != nil, z.nonce == "":
		case z.mark != nil && z.mark.List:
			err = z.subscribe(down, true)
		default:
			err = z.acknowledge(down)
		}
	}
	return err
}

func (z *zone) acknowledge(down grpc.ClientStream) error {
	z.advance(z.fleet.goal.Load(), func() { z.hasReceived, z.wanted, z.gained = true, z.wanted+z.gained, 0 })
	ack := &request{TypeUrl: string(z.typ), ResponseNonce: z.nonce}
	if z.mark == nil {
		ack.Node = &corev3.Node{Id: z.name}
		return z.send(down, ack)
	}
	z.cursor = z.mark.Cursor
	if err := z.send(down, ack); err != nil || !z.shared.HasFeature(features.Watermark) {
		return err
	}
	z.fleet.bytes.Add(int64(z.mark.watermark.Len()))
	return down.SendMsg(z.mark.watermark)
}

func (z *zone) read(message []byte) (err error) {
	z.gate.Pass(z.fleet.Context())
	const typicalItem = 400
	encoded := make([][]byte, 0, len(message)/typicalItem+1)
	z.nonce, z.mark = "", nil
	for number, value := range rawgrpc.Fields(message) {
		switch number {
		case 0:
			return errors.New("a response is malformed")
		case rawgrpc.ResponseRemoved:
			return fmt.Errorf("the global removed %s, and the benchmark deletes nothing", value)
		case rawgrpc.ResponseResource:
			encoded = append(encoded, value)
		case rawgrpc.ResponseType:
			z.typ = api.Type(value)
		case rawgrpc.ResponseNonce:
			z.nonce = string(value)
		case rawgrpc.ResponseMark:
			if z.hasBatches() {
				if z.mark, err = z.fleet.catalog.mark(value); err != nil {
					return err
				}
			}
		}
	}
	z.fleet.bytes.Add(int64(len(message)))
	z.fleet.responses.Add(1)
	z.fleet.items.Add(int64(len(encoded)))
	return z.keep(encoded)
}

func (z *zone) keep(encoded [][]byte) error {
	current := z.fleet.goal.Load()
	items, err := z.fleet.catalog.resolve(make([]*Item, 0, len(encoded)), z.typ, encoded, current)
	for _, item := range items {
		if item.origin == z.name || item.id.Type != z.typ {
			return fmt.Errorf("%s came back to its own zone, or as a %s", item.id, z.typ)
		}
		if item.slot >= len(z.held) {
			z.held = append(z.held, make([]*Item, item.slot+1-len(z.held))...)
		}
		if old := z.held[item.slot]; old != nil {
			z.count(old, current, -1)
		}
		z.held[item.slot] = item
		z.count(item, current, 1)
	}
	return err
}

func (h *holding) count(item *Item, current *goal, sign int) {
	subtle.XORBytes(h.digest[:], h.digest[:], item.fingerprint[:])
	if item.meets == current {
		h.gained += sign
	}
}
