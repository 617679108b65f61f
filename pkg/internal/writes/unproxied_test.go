package writes_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store/memory"
)

var _ = Describe("turning mTLS on", func() {
	It("warns of an inbound that has no proxy to end it", func(ctx SpecContext) {
		global := &writes.Writer{Store: memory.New(api.NewTypes())}
		Expect(global.Seed(ctx)).To(Succeed())
		fixture.Put(global.Store, dataplane(""),
			"{type: Dataplane, name: api, networking: {address: 10.0.0.2, inbound: [{port: 80, servicePort: 81, tags: {kuma.io/service: api}}]}}")
		_, results, err := global.Apply(ctx, fixture.Parse("{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}"), writes.Options{})
		Expect(err).NotTo(HaveOccurred())
		Expect(results[0].Warnings.String()).To(ContainSubstring("the Dataplane web has an inbound without a proxy"))
	})
})
