package mtls_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("the guide", func() {
	It("has commands that work and print what it shows", func() {
		Expect(bed.RunGuide("mtls.md")).To(MatchRegexp(`(?s)in effect: +strict, CA \w+ until.*in effect: +off`))
	})
})
