// Package migration_test covers the way from Kuma and back where there is no
// Kuma, on exports written in the manner of kumactl's.
package migration_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestMigration(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Migration")
}

var _ = BeforeSuite(bed.Setup)
