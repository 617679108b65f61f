package simzone

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// Item is one version of a resource, as a global sent it.
type Item struct {
	Resource *api.Resource
	// Encoded is an element of a response's resources.
	Encoded []byte

	id      reconcile.ItemID
	version string
	origin  string
	// fingerprint is its term in a digest.
	fingerprint [16]byte
	// slot is where a zone keeps any version of the resource.
	slot int
	// meets is the goal that was set when the item was first seen, if that wants it.
	meets *goal
}

// batchMark is the part of the protocol's mark that a simulated zone uses.
type batchMark struct {
	Cursor    store.Cursor `json:"cursor"`
	After     api.Revision `json:"after,omitempty"`
	First     bool         `json:"first,omitempty"`
	InLineage bool         `json:"inLineage,omitempty"`
	List      bool         `json:"list,omitempty"`

	// watermark is the request which says that the batch is live.
	watermark mem.BufferSlice
}

// catalog decodes each distinct item and mark once for all zones. The others compare every byte with it.
type catalog struct {
	types *api.Types

	mu    sync.RWMutex
	items map[string]*Item
	slots map[reconcile.ItemID]int
	marks map[string]*batchMark
}

func newCatalog() *catalog {
	return &catalog{types: api.NewTypes(), items: map[string]*Item{}, slots: map[reconcile.ItemID]int{}, marks: map[string]*batchMark{}}
}

// resolve appends the items of one response to found.
func (c *catalog) resolve(found []*Item, typ api.Type, encoded [][]byte, current *goal) ([]*Item, error) {
	c.mu.RLock()
	for ; len(encoded) > 0; encoded = encoded[1:] {
		item := c.items[string(encoded[0])]
		if item == nil {
			break
		}
		found = append(found, item)
	}
	c.mu.RUnlock()
	if len(encoded) == 0 {
		return found, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, one := range encoded {
		item := c.items[string(one)]
		if item == nil {
			var err error
			if item, err = c.decode(typ, one); err != nil {
				return nil, fmt.Errorf("an item of the type %s: %w", typ, err)
			}
			if current.Wants != nil && current.Wants(item.Resource) {
				item.meets = current
			}
			c.items[string(one)] = item
		}
		found = append(found, item)
	}
	return found, nil
}

func (c *catalog) decode(typ api.Type, encoded []byte) (*Item, error) {
	var outer discoveryv3.Resource
	var inner kdspb.KumaResource
	if err := proto.Unmarshal(encoded, &outer); err != nil {
		return nil, err
	}
	if hash := sha256.Sum256(outer.GetResource().GetValue()); hex.EncodeToString(hash[:]) != outer.GetVersion() {
		return nil, fmt.Errorf("the version of %s is not the hash of its bytes", outer.GetName())
	}
	if err := outer.GetResource().UnmarshalTo(&inner); err != nil {
		return nil, err
	}
	resource, err := c.types.Get(typ).FromWire(&inner)
	if err != nil {
		return nil, err
	}
	id := reconcile.ItemID{Type: typ, Name: outer.GetName()}
	if _, known := c.slots[id]; !known {
		c.slots[id] = len(c.slots)
	}
	item := &Item{Resource: resource, Encoded: bytes.Clone(encoded), id: id, version: outer.GetVersion(), origin: resource.Zone(), slot: c.slots[id]}
	_, err = hex.Decode(item.fingerprint[:], []byte(reconcile.Versions{id: item.version}.Digest()))
	return item, err
}

func (c *catalog) mark(text []byte) (*batchMark, error) {
	c.mu.RLock()
	mark := c.marks[string(text)]
	c.mu.RUnlock()
	if mark != nil {
		return mark, nil
	}
	mark = &batchMark{}
	if err := json.Unmarshal(text, mark); err != nil {
		return nil, err
	}
	watermark := mux.Watermark{Through: mark.Cursor.Revision, Own: 1}
	if !mark.First {
		watermark.Tallies = []mux.Tally{{After: mark.After, Through: mark.Cursor.Revision, Acked: 1, Proxies: 1, IsLive: true}}
	}
	encoded, err := proto.Marshal(&request{TypeUrl: watermarkField, Node: &corev3.Node{Metadata: &structpb.Struct{
		Fields: map[string]*structpb.Value{watermarkField: structpb.NewStringValue(asJSON(watermark))},
	}}})
	mark.watermark = mem.BufferSlice{mem.SliceBuffer(encoded)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.marks[string(text)] = mark
	return mark, err
}

func asJSON[M mux.Watermark | batchMark | resumeMark](mark M) string {
	encoded, _ := json.Marshal(mark) //nolint:errchkjson // strings, numbers and lists always encode
	return string(encoded)
}
