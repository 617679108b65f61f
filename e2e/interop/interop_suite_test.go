//go:build interop

// Package interop_test runs kds against the user's own kuma-cp, kuma-dp and kumactl, in
// the folder that KUMA_BIN names.
package interop_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var (
	bed     testbed.Testbed
	kumaBin = os.Getenv("KUMA_BIN")
)

func TestInterop(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Interoperation with Kuma")
}

var _ = BeforeSuite(func() {
	Expect(kumaBin).NotTo(BeEmpty(), "KUMA_BIN must name the folder that holds kuma-cp, kuma-dp and kumactl")
	Expect([]string{filepath.Join(kumaBin, "kuma-cp"), filepath.Join(kumaBin, "kuma-dp"), filepath.Join(kumaBin, "kumactl")}).To(HaveEach(BeAnExistingFile()))
	// The user's own settings could point kuma-cp at a real database or global.
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "KUMA_") || strings.HasPrefix(name, "OTEL_") {
			Expect(os.Unsetenv(name)).To(Succeed())
		}
	}
	bed.Setup()
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
})
