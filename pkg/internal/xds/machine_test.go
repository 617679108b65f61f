package xds

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

const linger = 15 * time.Second

// bench joins a machine and a model with queues, so that a test decides what arrives when.
type bench struct {
	machine *machine
	// twin gets the same requests, and never takes the shortcut for endpoints.
	twin      *machine
	shortcuts int
	proxy     *model
	now       time.Time
	inbox     []*push
	// sent describes every response so far.
	sent []string

	target      *envoy.Config
	generations map[string]int
}

func newBench(sotw bool) *bench {
	b := &bench{proxy: newModel(sotw), now: time.Unix(1, 0), generations: map[string]int{}}
	b.reconnect()
	return b
}

func (b *bench) config() *envoy.Config { return b.target }

func (b *bench) endpoints(name string) *envoy.Resource {
	return &envoy.Resource{Name: name, Version: fmt.Sprint("addresses-", name, b.generations[name])}
}

func (b *bench) certificate(name string) *envoy.Resource {
	return &envoy.Resource{Name: name, Version: fmt.Sprint("leaf", b.generations[name])}
}

func (b *bench) standIn(name string) *envoy.Resource { return cluster(name, "stand-in") }

func cluster(name, edit string) *envoy.Resource {
	return &envoy.Resource{Name: name, Version: name + edit, Needs: []envoy.Reference{{Type: eds, Name: name}}}
}

// route is an HTTP listener whose route names one cluster.
func route(config *envoy.Config, listener, to string) *envoy.Config {
	config[cds][to] = cluster(to, "")
	config[lds][listener] = &envoy.Resource{Name: listener, Version: listener + "http", Needs: []envoy.Reference{{Type: rds, Name: listener}}}
	config[rds][listener] = &envoy.Resource{Name: listener, Version: listener + to, Clusters: []string{to}}
	return config
}

func (b *bench) reconnect() {
	var past history
	if b.machine != nil {
		past = b.machine.history
	}
	b.machine, b.twin, b.inbox = newMachine(b.proxy.sotw, linger, past), newMachine(b.proxy.sotw, linger, past), nil
	b.proxy.connect()
}

func (b *bench) step() { b.deliver(b.machine.advance(b, b.now)) }

// stepEndpoints is for when nothing else has changed in the source.
func (b *bench) stepEndpoints(moved ...string) {
	if pushes, done := b.machine.advanceEndpoints(b, moved); done {
		b.shortcuts++
		b.deliver(pushes)
	} else {
		b.step()
	}
}

func (b *bench) deliver(pushes []*push) {
	for t := range b.twin.channels {
		b.twin.channels[t].mayWarm = true
	}
	outcome := func(m *machine) [3]bool { return [3]bool{m.live, m.settled, m.rejected} }
	if !reflect.DeepEqual(pushes, b.twin.advance(b, b.now)) || outcome(b.machine) != outcome(b.twin) {
		Fail(fmt.Sprintf("a shortcut has changed the outcome, after %q", b.sent))
	}
	for _, p := range pushes {
		text := p.typ.String()
		for _, r := range p.changed {
			text += " " + r.Name
		}
		for _, name := range p.removed {
			text += " -" + name
		}
		b.inbox, b.sent = append(b.inbox, p), append(b.sent, text)
	}
}

func (b *bench) toProxy() {
	if len(b.inbox) > 0 {
		next := b.inbox[0]
		b.inbox = b.inbox[1:]
		b.proxy.take(next)
	}
}

func (b *bench) toZone() {
	if len(b.proxy.outbox) > 0 {
		b.machine.receive(b.proxy.outbox[0], b.now)
		b.twin.receive(b.proxy.outbox[0], b.now)
		b.proxy.outbox = b.proxy.outbox[1:]
		b.stepEndpoints()
	}
}

// settle delivers everything, and returns what was sent meanwhile.
func (b *bench) settle() []string {
	GinkgoHelper()
	b.sent = nil
	b.step()
	for rounds := 0; len(b.inbox)+len(b.proxy.outbox) > 0; rounds++ {
		Expect(rounds).To(BeNumerically("<", 1000), "the exchange does not end")
		b.toZone()
		b.toProxy()
		Expect(b.proxy.dangling()).To(Succeed())
	}
	return b.sent
}

func (b *bench) change(target *envoy.Config) []string {
	GinkgoHelper()
	b.target = target
	return b.settle()
}

func (b *bench) wait(duration time.Duration) []string {
	GinkgoHelper()
	b.now = b.now.Add(duration)
	return b.settle()
}

func (b *bench) rejection() string {
	_, text := b.machine.rejection()
	return text
}

func randomConfig(random *rand.Rand, faults bool) *envoy.Config {
	edit := func() string {
		if faults && random.IntN(12) == 0 {
			return "bad"
		}
		return []string{"", "", "edited"}[random.IntN(3)]
	}
	config := envoy.NewConfig()
	for _, listener := range []string{"a", "b", "c"} {
		to := fmt.Sprint("cluster", random.IntN(5))
		switch random.IntN(4) {
		case 0:
			continue
		case 1:
			config[lds][listener] = &envoy.Resource{Name: listener, Version: listener + "tcp" + edit(), Needs: []envoy.Reference{{Type: ecds, Name: listener}}}
			config[ecds][listener] = &envoy.Resource{Name: listener, Version: listener + "proxy" + to + edit(), Clusters: []string{to}}
		default:
			route(config, listener, to)[lds][listener].Version += edit()
			config[rds][listener].Version += edit()
		}
		config[cds][to] = cluster(to, edit())
		for _, owner := range []*envoy.Resource{config[cds][to], config[lds][listener]} {
			if random.IntN(3) == 0 {
				owner.Version, owner.Needs = owner.Version+"tls", append(owner.Needs, envoy.Reference{Type: sds, Name: "identity"})
			}
		}
	}
	return config
}

func (b *bench) playRandomStep(random *rand.Rand) {
	switch n := random.IntN(100); {
	case n < 8:
		b.target = randomConfig(random, true)
		b.step()
	case n < 12:
		name := fmt.Sprint("cluster", random.IntN(5))
		b.generations[name]++
		b.stepEndpoints(name)
	case n < 13:
		b.generations["identity"]++
		b.step()
	case n < 15:
		if random.IntN(3) == 0 {
			b.machine = nil // the zone was killed before it had stored the history
		}
		b.reconnect()
	case n < 18:
		b.proxy.finishDraining()
	case n < 25 && len(b.proxy.outbox) == 0:
		b.now = b.now.Add(linger)
		b.step()
	case n < 60:
		b.toProxy()
	default:
		b.toZone()
	}
}

// seeds is a quick run, and the later seeds that have found a fault. SEEDS sets how many there are.
func seeds() []uint64 {
	count, err := strconv.ParseUint(os.Getenv("SEEDS"), 10, 32)
	if err != nil {
		count = 800
	}
	all := []uint64{11015}
	for seed := range count {
		all = append(all, seed)
	}
	return all
}

var _ = DescribeTableSubtree("the machine",
	func(sotw bool) {
		var b *bench
		BeforeEach(func() {
			b = newBench(sotw)
			Expect(b.change(route(envoy.NewConfig(), "web", "old"))).To(Equal([]string{"CDS old", "EDS old", "LDS web", "RDS web"}))
		})

		It("adds, then switches, then removes after a while", func() {
			Expect(b.change(route(envoy.NewConfig(), "web", "new"))).To(Equal([]string{"CDS new", "EDS new", "RDS web"}))
			Expect(b.machine.live).To(BeTrue())
			Expect(b.wait(linger - 1)).To(BeEmpty())
			Expect(b.wait(1)).To(Equal([]string{"CDS -old"}))
			Expect(b.machine.wakeAt).To(BeZero())
		})

		It("sends a changed cluster's endpoints again, and only those", func() {
			b.change(route(route(envoy.NewConfig(), "web", "old"), "db", "other"))
			edited := route(route(envoy.NewConfig(), "web", "old"), "db", "other")
			edited[cds]["old"] = cluster("old", "edited")
			Expect(b.change(edited)).To(Equal([]string{"CDS old", "EDS old"}))
		})

		It("keeps the cluster of a listener that drains", func() {
			Expect(b.change(envoy.NewConfig())).To(Equal([]string{"LDS -web"}))
			Expect(b.wait(time.Hour)).To(BeEmpty())
			b.proxy.finishDraining()
			b.settle()
			Expect(b.wait(linger)).To(Equal([]string{"CDS -old"}))
		})

		It("stops at a rejected cluster, keeps the endpoints current, and goes on with a correction", func() {
			rejected := route(envoy.NewConfig(), "web", "new")
			rejected[cds]["new"] = cluster("new", "bad")
			Expect(b.change(rejected)).To(Equal([]string{"CDS new", "CDS -new"}))
			Expect(b.rejection()).To(Equal("newbad"))
			b.generations["old"]++
			Expect(b.wait(time.Hour)).To(Equal([]string{"EDS old"}))
			Expect(b.change(route(envoy.NewConfig(), "web", "new"))).To(Equal([]string{"CDS new", "EDS new", "RDS web"}))
			Expect(b.machine.live).To(BeTrue())
		})

		Context("when part of a change is rejected", func() {
			// It moves web, and adds a listener that is taken and one that is not.
			change := func(webTo string) *envoy.Config {
				config := route(route(route(envoy.NewConfig(), "web", webTo), "fine", "new"), "broken", "new")
				config[lds]["broken"].Version = "bad"
				return config
			}
			BeforeEach(func() { b.change(change("new")) })
			expectOnlyWebTo := func(cluster string) {
				GinkgoHelper()
				Expect(b.proxy.names(lds)).To(Equal([]string{"web"}))
				Expect(b.proxy.active[rds]["web"].Clusters).To(Equal([]string{cluster}))
				Expect(b.rejection()).To(Equal("bad"))
				Expect(b.machine.live).To(BeFalse())
			}

			It("undoes the rest of it", func() {
				expectOnlyWebTo("old")
				Expect(b.proxy.nacks).To(Equal(1))
			})

			It("lets a later change through, without the rejected one", func() {
				b.change(change("third"))
				expectOnlyWebTo("third")
				Expect(b.proxy.nacks).To(Equal(1))
			})

			It("gives a restarted proxy the last good config", func() {
				b.proxy = newModel(sotw)
				b.reconnect()
				b.settle()
				expectOnlyWebTo("old")
				Expect(b.proxy.nacks).To(BeZero())
			})

			It("sends all of it with the correction", func() {
				corrected := change("new")
				corrected[lds]["broken"].Version = "mended"
				b.change(corrected)
				Expect(b.proxy.names(lds)).To(Equal([]string{"broken", "fine", "web"}))
				Expect(b.machine.live).To(BeTrue())
			})
		})

		It("sends a cluster's endpoints again when it comes back unchanged", func() {
			b.change(route(envoy.NewConfig(), "web", "new"))
			Expect(b.wait(linger)).To(Equal([]string{"CDS -old"}))
			Expect(b.change(route(envoy.NewConfig(), "web", "old"))).To(Equal([]string{"CDS old", "EDS old", "RDS web"}))
		})

		It("answers for a cluster that warms when the zone restarts, although it is gone", func() {
			b.target = route(envoy.NewConfig(), "web", "brief")
			b.step()
			b.toProxy()
			b.reconnect()
			Expect(b.change(route(envoy.NewConfig(), "web", "old"))[0]).To(Equal("EDS brief old"))
			Expect(b.machine.live).To(BeTrue())
		})

		It("removes what was deleted while the proxy was away", func() {
			b.reconnect()
			b.change(route(envoy.NewConfig(), "db", "new"))
			b.proxy.finishDraining()
			b.settle()
			b.wait(linger)
			Expect(b.proxy.names(lds)).To(Equal([]string{"db"}))
			Expect(b.proxy.names(cds)).To(Equal([]string{"new"}))
		})

		It("leaves no reference dangling under random changes, rejections and reconnects, and converges", func() {
			shortcuts := 0
			for _, seed := range seeds() {
				b, random := newBench(sotw), rand.New(rand.NewPCG(seed, 0))
				for range 200 {
					b.playRandomStep(random)
					if err := b.proxy.dangling(); err != nil {
						Fail(fmt.Sprintf("seed %d: %v, after %q", seed, err, b.sent))
					}
				}
				b.change(randomConfig(random, false))
				for range 3 {
					b.proxy.finishDraining()
					b.wait(linger)
				}
				for range 10 {
					name := fmt.Sprint("cluster", random.IntN(5))
					b.generations[name]++
					b.stepEndpoints(name)
					for range random.IntN(3) {
						b.toProxy()
						b.toZone()
					}
				}
				b.settle()
				shortcuts += b.shortcuts
				Expect(b.machine.live).To(BeTrue(), "seed %d", seed)
				for t, wanted := range b.target {
					if xdsType(t) == eds || xdsType(t) == sds {
						continue
					}
					Expect(versionsOf(b.proxy.active[t])).To(Equal(versionsOf(wanted)), "seed %d, %s", seed, t)
				}
			}
			Expect(shortcuts).To(BeNumerically(">", len(seeds())))
		})

		It("is watched by a model that does notice a route sent before its cluster", func() {
			b.proxy.take(&push{typ: rds, changed: []*envoy.Resource{route(envoy.NewConfig(), "web", "new")[rds]["web"]}})
			Expect(b.proxy.dangling()).To(MatchError(ContainSubstring("cluster new")))
		})
	},
	Entry("over delta", false),
	Entry("over state-of-the-world", true),
)
