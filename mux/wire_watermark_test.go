package mux

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

var _ = Describe("Reading a watermark", func() {
	codec := sharingCodec{encoding.GetCodecV2(protocodec.Name)}
	usual := Watermark{Through: 812, Own: 7, Tallies: []Tally{{After: 800, Through: 811, Acked: 2, Proxies: 3}, {After: 811, Through: 812, IsLive: true}}}
	encoded := func(r *request) mem.BufferSlice {
		message, err := proto.Marshal(r)
		Expect(err).NotTo(HaveOccurred())
		return mem.BufferSlice{mem.SliceBuffer(message)}
	}
	read := func(message mem.BufferSlice, in *incoming) (Watermark, error) {
		if err := codec.Unmarshal(message, in); err != nil {
			return Watermark{}, err
		}
		text, _ := in.watermarkText()
		return decodeWatermark(text)
	}

	It("allocates for the usual one only its text and its tallies", func() {
		message, in := encoded(watermarkRequest(usual)), &incoming{}
		Expect(testing.AllocsPerRun(10, func() { _, _ = read(message, in) })).To(BeNumerically("<=", 3))
	})

	It("gives what was sent, whatever else it and its request hold", func() {
		in := &incoming{}
		for _, sent := range []Watermark{usual, {}, {Through: 1}, {Through: 2, Omitted: 1}, {Through: 3, Exceptions: []Exception{{Reason: `"},`}}, Tallies: usual.Tallies}} {
			r := watermarkRequest(sent)
			Expect(read(encoded(r), in)).To(Equal(sent))
			r.Node.Id = "east"
			Expect(read(encoded(r), in)).To(Equal(sent))
		}
		Expect(codec.Unmarshal(encoded(&request{TypeUrl: "Mesh", ResponseNonce: "1"}), in)).To(Succeed())
		_, isWatermark := in.watermarkText()
		Expect(isWatermark).To(BeFalse())
	})

	It("refuses one that is cut short anywhere", func() {
		text, message := encodeMark(usual), encoded(watermarkRequest(usual)).Materialize()
		for length := range text {
			Expect(decodeWatermark(text[:length])).Error().To(HaveOccurred())
			Expect(decodeWatermark(text + text[:length+1])).Error().To(HaveOccurred())
		}
		for length := range message {
			Expect(bareWatermark(message[:length])).To(BeNil())
		}
	})
})
