package reconcile_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

var _ = DescribeTable("HashedName gives the names that Kuma does",
	func(name, zone, hashed string) {
		Expect(reconcile.HashedName("default", name, zone, "")).To(Equal(hashed))
	},
	Entry(nil, "slow", "", "slow-zfbd2dz67fv2658c"),
	Entry(nil, "mesh-retry-all-default", "", "mesh-retry-all-default-4266fddczv5d2fvv"),
	Entry(nil, "mesh-timeout-all-default", "", "mesh-timeout-all-default-bv8z44b7bzb99xc7"),
	Entry(nil, "mesh-circuit-breaker-all-default", "", "mesh-circuit-breaker-all-default-w798xv6xczc42cwb"),
	Entry(nil, "web", "east", "web-vwcv4542475475v9"),
)

var _ = Describe("What reaches whom", func() {
	var global, east, west store.Store
	var fromEast, fromWest, toEast, toWest *pipe
	connect := func(missing ...string) {
		fromEast, fromWest = up(east, global, "east", missing...).connect(), up(west, global, "west", missing...).connect()
		toEast, toWest = down(global, east, "east", missing...).connect(), down(global, west, "west", missing...).connect()
	}
	sync := func() {
		for _, p := range []*pipe{fromEast, fromWest, toEast, toWest} {
			p.flush()
			ExpectWithOffset(1, p.Rejections()).To(BeEmpty())
		}
	}
	producer := func(r *api.Resource) *api.Resource { return with(r, api.PolicyRoleLabel, api.RoleProducer) }
	BeforeEach(func() {
		global, east, west = newStore(), newStore(), newStore()
		connect()
	})

	It("sends policies down, a zone's own up and services across, and echoes nothing", func() {
		put(global, timeout("everywhere", 1))
		put(east, timeout("local", 1), service("web"))
		sync()
		Expect(namesIn(global, api.MeshTimeoutType)).To(Equal([]string{"everywhere", "local"}))
		Expect(namesIn(west, api.MeshTimeoutType)).To(Equal([]string{"everywhere"}))
		Expect(namesIn(east, api.MeshServiceType)).To(Equal([]string{"web"}))
		Expect(west.Snapshot().Get(api.Key{Type: api.MeshServiceType, Mesh: "default", Name: "web-vwcv4542475475v9"}).Labels).To(Equal(
			map[string]string{api.OriginLabel: "global", api.ZoneLabel: "east", api.DisplayNameLabel: "web"}))
		Expect(fromEast.flush().IsEmpty() && fromWest.flush().IsEmpty()).To(BeTrue())
	})

	It("keeps a resource with sync disabled where it is, and takes back its copies", func() {
		put(global, timeout("down", 1))
		put(east, service("web"))
		sync()
		put(global, with(timeout("down", 1), api.SyncLabel, "disabled"))
		put(east, with(service("web"), api.SyncLabel, "disabled"))
		sync()
		Expect(toWest.held()).To(BeEmpty())
		Expect(fromEast.held()).To(BeEmpty())
	})

	DescribeTable("addresses zones", func(toTheEast, toTheWest int, labels ...string) {
		put(global, parse(`{type: Zone, name: east, labels: {tier: prod, area: eu}}`), parse(`{type: Zone, name: west, labels: {tier: prod}}`))
		put(global, with(timeout("slow", 1), labels...))
		sync()
		Expect([]int{len(toEast.held()), len(toWest.held())}).To(Equal([]int{toTheEast, toTheWest}))
	},
		Entry("by name", 0, 1, "to-zone.kds/west", "true"),
		Entry("by several names", 1, 1, "to-zone.kds/west", "true", "to-zone.kds/east", "true"),
		Entry("by an unknown name", 0, 0, "to-zone.kds/north", "true"),
		Entry("by label", 1, 1, "to-zones-with.kds/tier", "prod"),
		Entry("by all of several labels", 1, 0, "to-zones-with.kds/tier", "prod", "to-zones-with.kds/area", "eu"),
		Entry("by name or label", 1, 1, "to-zone.kds/west", "true", "to-zones-with.kds/area", "eu"),
		Entry("by an empty value, which an absent label does not have", 0, 0, "to-zones-with.kds/area", ""),
	)

	It("follows a change of a Zone's labels", func() {
		put(global, with(timeout("slow", 1), "to-zones-with.kds/tier", "prod"))
		put(global, parse(`{type: Zone, name: east, labels: {tier: prod}}`))
		sync()
		Expect(toEast.held()).To(HaveLen(1))
		put(global, parse(`{type: Zone, name: east, labels: {tier: test}}`))
		sync()
		Expect(toEast.held()).To(BeEmpty())
	})

	It("passes on a producer policy, but none that only claims the role or selects another zone", func() {
		put(east, producer(timeout("real", 1)),
			with(parse(`{type: MeshTimeout, name: claimed, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}`), api.PolicyRoleLabel, api.RoleProducer))
		put(east, producer(parse(`{type: MeshTimeout, name: other-zone, spec: {targetRef: {kind: MeshSubset, tags: {kuma.io/zone: north}},
			to: [{targetRef: {kind: MeshService, name: web}, default: {idleTimeout: 1s}}]}}`)))
		sync()
		Expect(namesIn(west, api.MeshTimeoutType)).To(Equal([]string{"real"}))
		Expect(toEast.held()).To(BeEmpty())
	})

	It("passes on nothing of a disabled zone, which still gets everything", func() {
		put(east, service("web"), producer(timeout("slow", 1)))
		put(west, service("db"))
		sync()
		put(global, parse(`{type: Zone, name: east, enabled: false}`))
		sync()
		Expect(toWest.held()).To(BeEmpty())
		Expect(toEast.held()).To(HaveLen(1))
		put(global, parse(`{type: Zone, name: east, enabled: true}`))
		sync()
		Expect(toWest.held()).To(HaveLen(2))
	})

	It("keeps the global's private secrets, and sends only the public half of a zone token key", func() {
		secret := func(name string, data []byte) *api.Resource {
			return parse(`{type: GlobalSecret, name: ` + name + `, data: ` + base64.StdEncoding.EncodeToString(data) + `}`)
		}
		for _, name := range []string{"shared", "admin-user-token", "user-token-signing-key-1", "user-token-revocations", "envoy-admin-ca", "inter-cp-ca"} {
			put(global, secret(name, []byte("text")))
		}
		key := must(rsa.GenerateKey(rand.Reader, 1024))
		put(global, secret("zone-token-signing-key-1", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
			secret("zone-token-signing-key-2", []byte("no key")),
			&api.Resource{Key: api.Key{Type: api.ConfigType, Name: "private"}, Spec: &systempb.Config{}})
		sync()
		Expect(toEast.held()).To(HaveLen(2))
		public := east.Snapshot().Get(api.Key{Type: api.GlobalSecretType, Name: "zone-token-signing-public-key-1"})
		block, _ := pem.Decode(public.Spec.(*systempb.Secret).GetData().GetValue())
		Expect(x509.ParsePKCS1PublicKey(block.Bytes)).To(Equal(&key.PublicKey))
		Expect(toEast.Failures()).To(ConsistOf(And(ContainSubstring("key-2"), Not(ContainSubstring("no key")))))
		Expect(down(global, newStore(), "north", features.ZoneToken).connect().held()).To(HaveLen(1))
	})

	DescribeTable("syncs, updates and deletes any name, and keeps it as the display name", func(name string, missing ...string) {
		connect(missing...)
		for seconds := 1; seconds <= 2; seconds++ {
			put(global, with(timeout(name, seconds), "to-zone.kds/west", "true"))
			put(east, producer(timeout(name, seconds)))
			sync()
			Expect(namesIn(west, api.MeshTimeoutType)).To(Equal([]string{name, name}))
			for r := range west.Snapshot().List(api.MeshTimeoutType, "") {
				Expect(r.Spec).To(Equal(timeout(name, seconds).Spec))
			}
		}
		remove(global, timeout(name, 1))
		remove(east, timeout(name, 1))
		sync()
		Expect(toWest.held()).To(BeEmpty())
	},
		Entry("with dots", "a.b.c"),
		Entry("of the greatest length", strings.Repeat("a", 253)),
		Entry("cut behind a dot", strings.Repeat("a", 235)+"."+strings.Repeat("b", 17)),
		Entry("with dots, without hash suffixes", "a.b.c", features.HashSuffix),
		Entry("of the greatest length, without hash suffixes", strings.Repeat("a", 253), features.HashSuffix),
	)

	It("sends nothing when only the store version or a stripped field changes", func() {
		put(east, service("web"))
		sync()
		counted := service("web")
		counted.Status = &api.MeshServiceStatus{VIPs: []api.ServiceVIP{{IP: "241.0.0.1"}}}
		put(east, counted)
		Expect(fromEast.flush().Items).To(HaveLen(1))
		Expect(toWest.flush().IsEmpty()).To(BeTrue())
		remove(east, counted)
		put(east, counted)
		Expect(fromEast.flush().IsEmpty()).To(BeTrue())
	})
})
