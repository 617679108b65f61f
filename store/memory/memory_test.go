package memory_test

import (
	. "github.com/onsi/ginkgo/v2"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("the memory store", func() {
	conformance.Specs(func() store.Store { return memory.New(api.NewTypes()) })
})
