package mux

import (
	"encoding/json"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// The two marks that features.Batches adds to delta xDS. Both are JSON.

const resumeField = "kds-resume"

// resumeMark, in node metadata, ends the run of subscriptions that opens a lane.
type resumeMark struct {
	Cursor store.Cursor `json:"cursor,omitzero"`
	// Digest sums up the versions held. It is empty if the subscriptions list them.
	Digest string `json:"digest,omitempty"`
}

// batchMark, in system_version_info, is on the last response of a batch. Only that one is answered.
type batchMark struct {
	Cursor store.Cursor `json:"cursor,omitzero"`
	// After is set with features.Watermark. Earlier batches held all that concerns the receiver up to this revision.
	After api.Revision `json:"after,omitempty"`
	// List asks the receiver to subscribe again and list its versions. The batch is empty.
	List      bool            `json:"list,omitempty"`
	First     bool            `json:"first,omitempty"`
	InLineage bool            `json:"inLineage,omitempty"`
	Adopted   bool            `json:"adopted,omitempty"`
	Digest    string          `json:"digest,omitempty"`
	Ties      []reconcile.Tie `json:"ties,omitempty"`
	// More means that the batch goes on, and this response only adds ties.
	More bool `json:"more,omitempty"`
}

func encodeMark[M resumeMark | batchMark | Watermark](mark M) string {
	encoded, _ := json.Marshal(mark) //nolint:errchkjson // strings, numbers and lists always encode
	return string(encoded)
}

func decodeMark[M resumeMark | batchMark | Watermark](text string) (M, error) {
	var mark M
	if err := json.Unmarshal([]byte(text), &mark); err != nil {
		return mark, fmt.Errorf("the peer sent a malformed mark: %w", err)
	}
	return mark, nil
}

func (m resumeMark) addTo(node *corev3.Node) *corev3.Node {
	node.Metadata.Fields[resumeField] = structpb.NewStringValue(encodeMark(m))
	return node
}

func resumeMarkText(node *corev3.Node) string {
	return node.GetMetadata().GetFields()[resumeField].GetStringValue()
}
