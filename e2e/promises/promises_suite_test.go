// Package promises_test holds this build to what earlier ones have offered to programs.
package promises_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestPromises(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "promises")
}

var _ = BeforeSuite(bed.Setup)
