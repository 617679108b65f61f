package rawconfig_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestRawConfig(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "rawconfig")
}
