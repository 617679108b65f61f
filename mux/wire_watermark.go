package mux

import (
	"bytes"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
)

// A watermark travels as JSON in this field of node metadata, in a request of this type_url.
const watermarkField = "kds-watermark"

func watermarkRequest(watermark Watermark) *request {
	return &request{TypeUrl: watermarkField, Node: &corev3.Node{Metadata: &structpb.Struct{
		Fields: map[string]*structpb.Value{watermarkField: structpb.NewStringValue(encodeMark(watermark))},
	}}}
}

// Every zone sends a watermark after every change. The general decoders of its three
// layers would cost the global more than sending the change, so the usual one is read
// here. Whatever is not exactly of that form goes to them.

// incoming is a request as the sender reads it.
type incoming struct {
	request
	// watermark, if set, stands for a request that holds nothing else.
	watermark string
}

func (in *incoming) watermarkText() (text string, isWatermark bool) {
	if in.watermark != "" || in.GetTypeUrl() != watermarkField {
		return in.watermark, in.watermark != ""
	}
	return in.GetNode().GetMetadata().GetFields()[watermarkField].GetStringValue(), true
}

// bareWatermark returns the text of an encoded request that is only a watermark, or nil.
func bareWatermark(message []byte) []byte {
	const nodeField, typeField, metadataField, fieldsField, keyField, valueField, stringField = 1, 2, 3, 1, 1, 2, 3
	node, rest := cutField(message, nodeField)
	key, value := cutField(onlyField(onlyField(node, metadataField), fieldsField), keyField)
	if !bytes.Equal(onlyField(rest, typeField), key) || string(key) != watermarkField {
		return nil
	}
	return onlyField(onlyField(value, valueField), stringField)
}

// cutField returns nothing unless the message starts with that field.
func cutField(message []byte, wanted protowire.Number) (value, rest []byte) {
	number, kind, tagLength := protowire.ConsumeTag(message)
	if number != wanted || kind != protowire.BytesType {
		return nil, nil
	}
	value, length := protowire.ConsumeBytes(message[tagLength:])
	if length < 0 {
		return nil, nil
	}
	return value, message[tagLength+length:]
}

func onlyField(message []byte, wanted protowire.Number) []byte {
	if value, rest := cutField(message, wanted); len(rest) == 0 {
		return value
	}
	return nil
}

func decodeWatermark(text string) (Watermark, error) {
	if watermark, ok := plainWatermark(text); ok {
		return watermark, nil
	}
	return decodeMark[Watermark](text)
}

// plainWatermark reads one that has only revisions and tallies, as encodeMark spells it.
func plainWatermark(text string) (w Watermark, ok bool) {
	s := scanner{rest: text, ok: true}
	w.Through = api.Revision(s.number(`{"through":`))
	if s.skip(`,"own":`) {
		w.Own = api.Revision(s.number(""))
	}
	for more := s.skip(`,"tallies":[`); more && s.ok; more = s.skip(",") {
		w.Tallies = append(w.Tallies, Tally{
			After: api.Revision(s.number(`{"after":`)), Through: api.Revision(s.number(`,"through":`)),
			Acked: s.number(`,"acked":`), Proxies: s.number(`,"proxies":`), IsLive: s.skip(`,"live":true`),
		})
		s.ok = s.ok && s.skip("}")
	}
	return w, s.ok && (w.Tallies == nil || s.skip("]")) && s.rest == "}"
}

type scanner struct {
	rest string
	ok   bool
}

func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *scanner) number(prefix string) int {
	found, length := s.skip(prefix), 0
	for length < len(s.rest) && '0' <= s.rest[length] && s.rest[length] <= '9' {
		length++
	}
	value, err := strconv.Atoi(s.rest[:length])
	s.rest, s.ok = s.rest[length:], s.ok && found && err == nil
	return value
}
