// Package rollout_test stages changes over three zones, under steady traffic through real Envoys with no retries.
package rollout_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestRollout(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "rollout")
}

var _ = BeforeSuite(bed.Setup)

var _ = Describe("the guide", func() {
	It("has commands that work and print what it shows", func() {
		Expect(bed.RunGuide("rollouts.md")).To(MatchRegexp(`-\s+requestTimeout: 5s\n\+\s+requestTimeout: 2s`))
	})
})
