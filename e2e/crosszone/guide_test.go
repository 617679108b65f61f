package crosszone_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("has a guide whose commands work and print what it shows", func() {
	Expect(bed.RunGuide("cross-zone.md")).To(ContainSubstring("meshmultizoneservice/backend"))
})
