package envoyproto_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestEnvoyProto(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "envoyproto")
}
