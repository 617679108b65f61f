// Package rawgrpc lets the benchmark's own ends of a gRPC stream send bytes that
// are already encoded, and read messages without building them.
package rawgrpc

import (
	"iter"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Window is the fixed flow-control window of kds, which spares both ends a ping for each message.
const Window = 4 << 20

// Reader is given to RecvMsg. It must not keep the bytes.
type Reader func(message []byte) error

// Codec sends a mem.BufferSlice as it is, feeds a Reader, and treats all else as protobuf.
type Codec struct {
	encoding.CodecV2
}

// NewCodec returns the codec.
func NewCodec() Codec { return Codec{encoding.GetCodecV2(protocodec.Name)} }

// Marshal implements encoding.CodecV2.
func (c Codec) Marshal(message any) (mem.BufferSlice, error) {
	if encoded, ok := message.(mem.BufferSlice); ok {
		return encoded, nil
	}
	return c.CodecV2.Marshal(message)
}

// Unmarshal implements encoding.CodecV2.
func (c Codec) Unmarshal(data mem.BufferSlice, message any) error {
	read, ok := message.(Reader)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return read(whole.ReadOnlyData())
}

// The fields of a DeltaDiscoveryResponse.
const (
	ResponseMark     protowire.Number = 1
	ResponseResource protowire.Number = 2
	ResponseType     protowire.Number = 4
	ResponseNonce    protowire.Number = 5
	ResponseRemoved  protowire.Number = 6
)

// Append adds a string, bytes or a message as a field.
func Append[T string | []byte](message []byte, number protowire.Number, value T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(message, number, protowire.BytesType), uint64(len(value))), value...)
}

// Fields yields the fields of a message that has only strings, bytes and messages. It ends with the number 0 at anything else.
func Fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 {
			number, kind, tagLength := protowire.ConsumeTag(message)
			value, length := protowire.ConsumeBytes(message[max(tagLength, 0):])
			if tagLength < 0 || kind != protowire.BytesType || length < 0 {
				yield(0, nil)
				return
			}
			if message = message[tagLength+length:]; !yield(number, value) {
				return
			}
		}
	}
}
