package writes_test

import (
	"context"
	"errors"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

const (
	timeoutSpec = "spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}"
	passthrough = "{type: MeshPassthrough, name: deny, spec: {default: {passthroughMode: None}}}"
)

func dataplane(tags string) string {
	return "{type: Dataplane, name: web, networking: {address: 10.0.0.1, inbound: [{port: 80, tags: {kuma.io/service: web, " + tags + "}}]}}"
}

var _ = Describe("Writer", func() {
	var global, zone *writes.Writer
	BeforeEach(func(ctx SpecContext) {
		global, zone = &writes.Writer{Store: memory.New(api.NewTypes())}, &writes.Writer{Store: memory.New(api.NewTypes()), Zone: "east"}
		Expect(global.Seed(ctx)).To(Succeed())
		fixture.Put(zone.Store, `{type: Mesh, name: default, labels: {kuma.io/origin: global}, constraints: {dataplaneProxy: {
			requirements: [{tags: {kuma.io/zone: east, team: "*"}}], restrictions: [{tags: {team: banned}}]}}}`)
	})
	apply := func(w *writes.Writer, documents ...string) ([]writes.Result, error) {
		_, results, err := w.Apply(context.Background(), fixture.Parse(documents...), writes.Options{})
		if err != nil {
			return nil, err
		}
		return results, nil
	}
	inMesh := func(w *writes.Writer, mesh string) (keys []string) {
		for _, d := range api.NewTypes().All() {
			for r := range w.Store.Snapshot().List(d.Type, mesh) {
				keys = append(keys, r.Name)
			}
		}
		return keys
	}

	DescribeTable("refuses",
		func(toZone bool, document string, cause writes.Cause, reason string) {
			w := map[bool]*writes.Writer{false: global, true: zone}[toZone]
			before := w.Store.Snapshot().Cursor()
			_, err := apply(w, "{type: MeshTimeout, name: fine, "+timeoutSpec+"}", document)
			refused, ok := errors.AsType[*writes.RefusedError](err)
			Expect(ok).To(BeTrue(), "%v", err)
			Expect(refused.Cause()).To(Equal(cause))
			Expect(err).To(MatchError(ContainSubstring(reason)))
			Expect(w.Store.Snapshot().Cursor()).To(Equal(before), "the valid resource is not written either")
		},
		Entry("a Dataplane on the global", false, dataplane(""), writes.NotOwned, "written to its zone"),
		Entry("a Secret in a zone", true, "{type: Secret, name: s, data: aGk=}", writes.NotOwned, "written to the global"),
		Entry("a Mesh that came from the global", true, "{type: Mesh, name: default}", writes.NotOwned, "owned by the global"),
		Entry("an insight", true, "{type: DataplaneInsight, name: web}", writes.NotOwned, "is status"),
		Entry("an unknown mesh", false, "{type: MeshTimeout, name: t, mesh: other, "+timeoutSpec+"}", writes.NotFound, `no mesh "other"`),
		Entry("a zone's origin on the global", false, "{type: MeshTimeout, name: t, labels: {kuma.io/origin: zone}, "+timeoutSpec+"}", writes.Invalid, `must be "global"`),
		Entry("another zone's label", true, "{type: MeshTimeout, name: t, labels: {kuma.io/zone: west}, "+timeoutSpec+"}", writes.Invalid, `must be "east"`),
		Entry("another resource's display name", false, "{type: MeshTimeout, name: t, labels: {kuma.io/display-name: fine}, "+timeoutSpec+"}", writes.Invalid, "must be the name"),
		Entry("a producer that configures the mesh", true, "{type: MeshTimeout, name: t, labels: {kuma.io/policy-role: producer}, "+timeoutSpec+"}", writes.Invalid, "a producer may"),
		Entry("another zone's tag", true, dataplane("team: a, kuma.io/zone: west"), writes.Invalid, "this is zone east"),
		Entry("a proxy that meets no requirement", true, dataplane(""), writes.Invalid, "none of the requirements"),
		Entry("a proxy that meets a restriction", true, dataplane("team: banned"), writes.Invalid, "a restriction"),
		Entry("security that is not enforced", false, passthrough, writes.Invalid, "--allow-unenforced"),
	)

	It("takes unenforced security that is meant for Kuma zones", func(ctx SpecContext) {
		_, results, err := global.Apply(ctx, fixture.Parse(passthrough), writes.Options{AllowUnenforced: true})
		Expect(results, err).To(ConsistOf(HaveField("Outcome", store.Created)))
	})

	It("warns that a name does not reach a zone's MeshService from the global", func() {
		Expect(apply(global, `{type: MeshHTTPRoute, name: r, spec: {to: [{targetRef: {kind: MeshService, name: a},
			rules: [{matches: [{}], default: {backendRefs: [{kind: MeshService, name: b, port: 80}]}}]}]}}`)).To(ConsistOf(
			HaveField("Warnings", ConsistOf(HaveField("Field", "spec.to[0].rules[0].default.backendRefs[0].name")))))
	})

	It("warns of a mesh-wide timeout that loses to the default policy by its name", func() {
		Expect(apply(global, "{type: MeshTimeout, name: slow, "+timeoutSpec+"}", "{type: MeshTimeout, name: fast, "+timeoutSpec+"}")).To(HaveExactElements(
			HaveField("Warnings", ConsistOf(HaveField("Reason", HavePrefix("idleTimeout has no effect: the default policy mesh-timeout-all-default")))),
			HaveField("Warnings", BeEmpty())))
	})

	DescribeTable("warns of what else loses to a default policy", func(typ, settings, lost string) {
		Expect(apply(global, "{type: "+typ+", name: own, spec: {to: [{targetRef: {kind: Mesh}, default: "+settings+"}]}}")).To(ConsistOf(
			HaveField("Warnings", ConsistOf(HaveField("Reason", HavePrefix(lost+" has no effect: the default policy"))))))
	},
		Entry(nil, "MeshRetry", "{http: {numRetries: 0, perTryTimeout: 16000ms, retryOn: [5xx]}}", "http.numRetries"),
		Entry(nil, "MeshCircuitBreaker", "{connectionLimits: {maxRequests: 1, maxConnectionPools: 1}}", "connectionLimits.maxRequests"),
	)

	It("warns of a fault for some clients in a mesh that cannot tell them apart", func() {
		Expect(apply(global, `{type: MeshFaultInjection, name: f, spec: {targetRef: {kind: Dataplane}, from: [
			{targetRef: {kind: Mesh}, default: {http: []}}, {targetRef: {kind: MeshService, name: web}, default: {http: []}}]}}`)).To(ConsistOf(
			HaveField("Warnings", ConsistOf(HaveField("Field", "spec.from[1].targetRef")))))
	})

	It("gives a new mesh its default policies once, unless it says no", func(ctx SpecContext) {
		Expect(apply(global, "{type: MeshTimeout, name: own, mesh: a, "+timeoutSpec+"}", "{type: Mesh, name: a}",
			"{type: Mesh, name: b, skipCreatingInitialPolicies: ['*']}")).To(HaveEach(HaveField("Outcome", store.Created)))
		Expect(inMesh(global, "a")).To(ConsistOf("own", "mesh-timeout-all-a", "mesh-gateways-timeout-all-a", "mesh-retry-all-a", "mesh-circuit-breaker-all-a",
			"dataplane-token-signing-key-a-1"))
		Expect(inMesh(global, "b")).To(ConsistOf("dataplane-token-signing-key-b-1"))

		_, _, err := global.Delete(ctx, api.Key{Type: api.MeshRetryType, Mesh: "a", Name: "mesh-retry-all-a"}, writes.Options{})
		Expect(apply(global, "{type: Mesh, name: a}")).To(ConsistOf(HaveField("Outcome", store.Unchanged)), "%v", err)
		Expect(inMesh(global, "a")).To(HaveLen(5))
	})

	It("deletes a mesh with its contents, but not while it has proxies", func(ctx SpecContext) {
		key := api.Key{Type: api.MeshType, Name: "default"}
		fixture.Put(global.Store, dataplane(""))
		_, _, err := global.Delete(ctx, key, writes.Options{})
		Expect(err).To(MatchError(ContainSubstring("still has Dataplanes, such as web in zone east")))
		fixture.Delete(global.Store, api.DataplaneType, "web")
		_, results, err := global.Delete(ctx, key, writes.Options{})
		Expect(results, err).To(HaveLen(5))
		Expect(inMesh(global, "default")).To(BeEmpty())
		Expect(global.Seed(ctx)).To(Succeed())
		Expect(slices.Collect(global.Store.Snapshot().List(api.MeshType, ""))).To(BeEmpty())
	})

	It("warns that the zones keep their own policies of a deleted mesh", func(ctx SpecContext) {
		synced := fixture.Parse("{type: MeshTimeout, name: slow-x, labels: {kuma.io/display-name: slow, kuma.io/zone: east}, " + timeoutSpec + "}")[0]
		synced.Source.Peer = "east"
		Expect(global.Store.Update(ctx, func(tx store.Tx) error {
			_, err := tx.Put(synced)
			return err
		})).Error().NotTo(HaveOccurred())
		_, results, err := global.Delete(ctx, api.Key{Type: api.MeshType, Name: "default"}, writes.Options{})
		Expect(err).NotTo(HaveOccurred())
		Expect(results[0].Warnings).To(ConsistOf(HaveField("Reason", ContainSubstring("(1, such as MeshTimeout slow in zone east)"))))
	})

	It("applies a MeshService as unchanged after the zone has written its state", func() {
		const service = "{type: MeshService, name: db, labels: {kuma.io/mesh: default, kuma.io/env: universal}, spec: {ports: [{port: 1}]"
		fixture.Put(zone.Store, service+", state: Available, identities: [{type: ServiceTag, value: db}]}}")
		Expect(apply(zone, service+"}}")).To(ConsistOf(HaveField("Outcome", store.Unchanged)))
	})
})
