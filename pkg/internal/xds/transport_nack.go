package xds

import (
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/pkg/internal/masked"
)

const maxNackLength = 4000

var (
	// quotedField is a text in a message that Envoy has printed, as JSON or in protobuf's own form. It may be cut short.
	quotedField = regexp.MustCompile(`(\w+)("?: ?)"(?:[^"\\\n]|\\.)*"?`)
	// quotedContent is where other errors repeat a script or an API key.
	quotedContent = regexp.MustCompile(`(\[string )".*"(\]:\d+:)|( near |credential key: )'.*`)
)

// showable returns what may be logged of Envoy's text of a NACK, and shown to any reader. Envoy prints
// the whole of a message that it cannot parse or validate, sensitive fields too, so only names stay.
func showable(nack string) string {
	public := []string{"name", "type", "type_url", "stat_prefix", "cluster", "cluster_name", "route_config_name"}
	nack = quotedField.ReplaceAllStringFunc(string(masked.Keys([]byte(nack))), func(field string) string {
		parts := quotedField.FindStringSubmatch(field)
		if slices.Contains(public, parts[1]) {
			return field
		}
		return parts[1] + parts[2] + `"***"`
	})
	return fmt.Sprintf("%.*s", maxNackLength, quotedContent.ReplaceAllString(nack, "$1$3***$2"))
}

// nackCodec takes a NACK whose text is not UTF-8: Envoy cuts that after 4,096 bytes, within a character too.
// Protobuf refuses such a request, so the stream would end, and the next be sent the same again.
type nackCodec struct {
	encoding.CodecV2
}

func (c nackCodec) Unmarshal(data mem.BufferSlice, into any) error {
	err := c.CodecV2.Unmarshal(data, into)
	r, isRequest := into.(request)
	if err == nil || !isRequest {
		return err
	}
	detail := r.ProtoReflect().Descriptor().Fields().ByName("error_detail")
	encoded := data.Materialize()
	text := bytesOf(bytesOf(encoded, detail.Number()), detail.Message().Fields().ByName("message").Number())
	for len(text) > 0 {
		character, size := utf8.DecodeRune(text)
		if character == utf8.RuneError && size == 1 {
			text[0] = '?'
		}
		text = text[size:]
	}
	return proto.Unmarshal(encoded, r)
}

// bytesOf returns the part of an encoded message that is the content of a field, or nil.
func bytesOf(message []byte, field protowire.Number) []byte {
	for {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if number == field && kind == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):length])
			return content
		}
		message = message[length:]
	}
}
