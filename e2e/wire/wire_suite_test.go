// Package wire_test plays messages that were observed from Kuma against the
// programs, so that the wire format is guarded where there is no Kuma.
package wire_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestWire(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Kuma's wire format")
}

var _ = BeforeSuite(bed.Setup)
