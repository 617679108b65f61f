//go:build linux

// Package robustness_test runs real processes and real Envoys under random writes, steady traffic and
// faults. It records the history, and judges that afterwards.
package robustness_test

import (
	"encoding/json"
	"flag"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var (
	bed testbed.Testbed
	// jumpy is the folder of the control planes whose clocks can be moved.
	jumpy string

	seed = flag.Uint64("seed", 1, "the seed of the schedules")
)

func TestRobustness(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "robustness")
}

var _ = BeforeSuite(func() {
	bed.Setup()
	jumpy = GinkgoT().TempDir()
	laidOver := map[string]string{}
	for _, program := range []string{"kds-global", "kds-zone"} {
		laidOver[filepath.Join(bed.Root, "cmd", program, "clock.go")] = filepath.Join(bed.Root, "e2e/robustness/testdata/clock.go")
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{laidOver})
	Expect(err).NotTo(HaveOccurred())
	bed.Build(jumpy, "-overlay", testbed.File("overlay.json", string(overlay)), "-ldflags=-w -checklinkname=0", "./cmd/kds-global", "./cmd/kds-zone")
})
