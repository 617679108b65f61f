package floor

import (
	"encoding/gob"
	"errors"
	"os"

	"google.golang.org/grpc/mem"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/bench/internal/rawgrpc"
)

// content is a response for each type, encoded before any zone connects.
type content struct {
	responses []*encodedType
}

type encodedType struct {
	typ   api.Type
	bytes []byte
	// own is the spans of bytes that a zone sent itself.
	own map[string][][2]int
}

func load(path string) (*content, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var items []Item
	if err := errors.Join(gob.NewDecoder(file).Decode(&items), file.Close()); err != nil {
		return nil, err
	}
	c := &content{}
	var last *encodedType
	for _, item := range items {
		if last == nil || last.typ != item.Type {
			last = &encodedType{typ: item.Type, bytes: rawgrpc.Append(nil, rawgrpc.ResponseType, string(item.Type)), own: map[string][][2]int{}}
			c.responses = append(c.responses, last)
		}
		start := len(last.bytes)
		last.bytes = rawgrpc.Append(last.bytes, rawgrpc.ResponseResource, item.Encoded)
		last.own[item.Zone] = append(last.own[item.Zone], [2]int{start, len(last.bytes)})
	}
	return c, nil
}

// without returns the response less a zone's own items, and copies nothing.
func (e *encodedType) without(zone string) (message mem.BufferSlice) {
	from := 0
	for _, span := range e.own[zone] {
		message, from = append(message, mem.SliceBuffer(e.bytes[from:span[0]])), span[1]
	}
	return append(message, mem.SliceBuffer(e.bytes[from:]))
}

// ending is a response that ends a batch.
func ending(typ, mark string) []byte {
	return rawgrpc.Append(rawgrpc.Append(rawgrpc.Append(nil, rawgrpc.ResponseType, typ), rawgrpc.ResponseMark, mark), rawgrpc.ResponseNonce, "1")
}
