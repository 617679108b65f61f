package envoy_test

import (
	"net/netip"
	"reflect"
	"runtime"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// expectSameAsWhole holds the pieces that an encoder has put together to what a new one spells in one go.
func expectSameAsWhole(config *envoy.Config, proxy *plain.Proxy) {
	GinkgoHelper()
	describe := func(c *envoy.Config) map[envoy.Reference]envoy.Resource {
		all := map[envoy.Reference]envoy.Resource{}
		for reference, r := range c.All() {
			all[reference] = envoy.Resource{Name: r.Name, Version: r.Version, Needs: r.Needs, Clusters: r.Clusters, Sockets: r.Sockets}
		}
		return all
	}
	whole, err := envoy.NewEncoder().WholeConfig(proxy)
	Expect(err).NotTo(HaveOccurred())
	Expect(describe(config)).To(Equal(describe(whole)))
}

var _ = Describe("the pieces of a configuration", func() {
	const outbounds = 10
	caller := func(timeout time.Duration) *plain.Proxy {
		proxy := &plain.Proxy{}
		for i := range uint16(outbounds) {
			to := plain.ToResource(plain.HTTP, plain.MeshService, "backend", uint32(i))
			proxy.Clusters = append(proxy.Clusters, plain.Cluster{Destination: to})
			proxy.Listeners = append(proxy.Listeners, plain.Listener{
				Address: netip.AddrPortFrom(netip.IPv6Loopback(), 1000+i),
				Handler: plain.Handler{HTTP: &plain.HTTPProxy{Routes: []plain.Route{{Timeout: timeout, Backends: []plain.Backend{{To: to, Weight: 1}}}}}},
			})
		}
		return proxy
	}

	It("are encoded once for all proxies, and a route without its listener", func() {
		encoder := envoy.NewEncoder()
		var held []*envoy.Config
		encodes := func(proxy *plain.Proxy) int {
			before := encoder.Encodes()
			config, err := encoder.Config(proxy)
			Expect(err).NotTo(HaveOccurred())
			expectSameAsWhole(config, proxy)
			held = append(held, config)
			return encoder.Encodes() - before
		}
		Expect(encodes(caller(time.Second))).To(Equal(3 * outbounds))
		Expect(encodes(caller(time.Second))).To(BeZero())
		Expect(encodes(caller(time.Minute))).To(Equal(outbounds))
		runtime.KeepAlive(held)
	})

	It("are forgotten when no proxy holds them", func() {
		encoder := envoy.NewEncoder()
		for i := range 200 {
			Expect(encoder.Config(caller(time.Duration(i)))).Error().NotTo(HaveOccurred())
			if i%10 == 0 {
				runtime.GC()
			}
		}
		Expect(encoder.Remembered()).To(BeNumerically("<", 100*outbounds), "of 400 for each outbound")
	})

	It("leave it to the whole to explain a fault", func() {
		twice := caller(0)
		twice.Listeners[1].Address = twice.Listeners[0].Address
		Expect(envoy.NewEncoder().Config(twice)).Error().To(MatchError(ContainSubstring(`two LDS resources have the name "[::1]:1000"`)))
	})

	It("have only types that a fingerprint can read", func() {
		seen := map[reflect.Type]bool{}
		var check func(t reflect.Type)
		check = func(t reflect.Type) {
			if seen[t] {
				return
			}
			switch seen[t] = true; t.Kind() {
			case reflect.Struct:
				for field := range t.Fields() {
					check(field.Type)
				}
			case reflect.Map:
				Expect(t.Key().Kind()).To(Equal(reflect.String), "%s", t)
				check(t.Elem())
			case reflect.Pointer, reflect.Slice:
				check(t.Elem())
			default:
				Expect(t.Kind() <= reflect.Float64 || t.Kind() == reflect.String).To(BeTrue(), "%s", t)
			}
		}
		for _, t := range []reflect.Type{
			reflect.TypeFor[plain.Secret](), reflect.TypeFor[plain.Cluster](), reflect.TypeFor[plain.Listener](),
			reflect.TypeFor[plain.Metrics](), reflect.TypeFor[plain.ZoneListener](),
		} {
			check(t)
		}
	})
})
