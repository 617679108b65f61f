package rollout_test

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/pkg/internal/writes"
)

// heldBy brings a zone up to date, and spells its timeouts like "x1 y2".
func (w *world) heldBy(zone string) string {
	if w.peers[zone] == nil {
		w.connect(zone)
	}
	p := w.peers[zone]
	p.take(p.reconciler.Next())
	Expect(p.reconciler.Verify().Digest).To(Equal(p.versions().Digest()), "the deltas add up to the whole")
	var names []string
	for id, item := range p.items {
		names = append(names, strings.TrimSuffix(id.Name, ".default")+string(regexp.MustCompile(`"idleTimeout":"(\d+)s"`).FindSubmatch(item.Payload.GetValue())[1]))
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

func (w *world) held() string { return w.heldBy("a") + " | " + w.heldBy("b") + " | " + w.heldBy("c") }

func (w *world) deliveryTo(zone string, revision api.Revision) (api.Revision, *rest.Laggard) {
	state := w.store.Snapshot()
	return rollout.DeliveryOf(state, revision).To(state.Get(api.Key{Type: api.ZoneType, Name: zone}))
}

func nack(zone string) rest.Laggard {
	return rest.Laggard{Zone: zone, Name: "web", State: rest.Rejected, Reason: "bad listener"}
}

var _ = Describe("a staged rollout", func() {
	It("takes an edit, a creation and a deletion through the waves, and then to the zones in none", func() {
		w := newWorld(twoWaves)
		w.apply("", timeout("old", 1))
		options := under("careful")
		options.Delete = []api.Key{timeoutKey("old")}
		staged, err := w.try(options, timeout("x", 2), timeout("new", 1))
		Expect(err).NotTo(HaveOccurred())
		Expect(w.held()).To(Equal("new1 x2 | old1 x1 | old1 x1"))
		_, held := w.deliveryTo("b", staged)
		Expect(held).To(And(HaveField("State", rest.Held), HaveField("Rollout", staged), HaveField("IsStuck()", false)))

		By("letting other changes pass")
		w.apply("", timeout("y", 1))
		Expect(w.held()).To(Equal("new1 x2 y1 | old1 x1 y1 | old1 x1 y1"))

		w.tell("a")
		Eventually(w.held).Should(Equal("new1 x2 y1 | new1 x2 y1 | old1 x1 y1"))
		Expect(w.deliveryTo("b", staged)).To(BeNumerically(">", staged), "the zone acknowledged the change's own revision without it")
		w.tell("b", rest.Laggard{Zone: "b", State: rest.Unknown})
		Eventually(w.held).Should(Equal("new1 x2 y1 | new1 x2 y1 | new1 x2 y1"))
		w.tell("c")
		Eventually(w.shown(staged)).Should(And(inState(rest.RolloutCompleted),
			HaveField("Waves", HaveExactElements(HaveField("StoredOnly", BeEmpty()), HaveField("StoredOnly", ConsistOf("b")), HaveField("Zones", ConsistOf("c"))))))
		Expect(rollout.Holding(w.store.Snapshot(), timeoutKey("x"))).To(BeZero())
	})

	It("gives a zone that reconnects, joins or is relabelled the version of its wave", func() {
		w := newWorld(twoWaves)
		staged := w.apply("careful", timeout("x", 2), timeout("new", 1))
		w.connect("a")
		w.connect("b")
		Expect(w.held()).To(Equal("new1 x2 | x1 | x1"))
		w.steer(staged, rest.Promote)
		w.apply("", timeout("y", 1), "{type: Zone, name: d, labels: {tier: two}}")
		w.connect("b")
		Expect([]string{w.heldBy("b"), w.heldBy("d"), w.heldBy("stranger")}).To(Equal([]string{"new1 x2 y1", "new1 x2 y1", "x1 y1"}))
		relabelled := w.apply("", "{type: Zone, name: b}", "{type: Zone, name: c, labels: {tier: two}}")
		Expect(w.held()).To(Equal("new1 x2 y1 | x1 y1 | new1 x2 y1"))
		Expect(w.deliveryTo("c", staged)).To(Equal(relabelled))
	})

	It("soaks, pauses, and waits for a promote", func() {
		w := newWorld("waves: [{name: one, zones: [a], soak: 1h}, {name: two, zones: [b]}, {name: all, waitForPromote: true}]")
		staged := w.apply("careful", timeout("x", 2))
		w.tell("a")
		Eventually(w.shown(staged)).Should(inState(rest.RolloutSoaking))
		w.steer(staged, rest.Promote)
		w.steer(staged, rest.Pause)
		w.tell("b")
		Consistently(w.shown(staged)).Should(inState(rest.RolloutPaused))
		w.steer(staged, rest.Resume)
		Eventually(w.shown(staged)).Should(inState(rest.RolloutWaiting))
		Expect(w.held()).To(Equal("x2 | x2 | x1"))
		w.steer(staged, rest.PromoteFull)
		Expect(w.held()).To(Equal("x2 | x2 | x2"))
		shown, _ := w.shown(staged)()
		var events []string
		for _, event := range shown.Events {
			events = append(events, event.Event)
		}
		Expect(strings.Join(events, " ")).To(Equal("started live promoted started paused resumed live soaked waiting promoted started completed"))
	})

	It("halts at a rejection, in an earlier wave too, until an operator decides", func() {
		w := newWorld(twoWaves)
		staged := w.apply("careful", timeout("x", 2))
		w.tell("a", nack("a"), rest.Laggard{Zone: "a", State: rest.Pending})
		Consistently(w.shown(staged)).Should(inState(rest.RolloutProgressing), "the zone has not reported on this change")
		w.tell("a")
		Eventually(w.held).Should(Equal("x2 | x2 | x1"))
		w.tell("a", nack("a"))
		Eventually(w.shown(staged)).Should(And(inState(rest.RolloutHalted), HaveField("Reason", "a/web (rejected): bad listener")))
		w.tell("b")
		Consistently(w.held).Should(Equal("x2 | x2 | x1"))
		w.steer(staged, rest.Promote)
		w.tell("c")
		Eventually(w.shown(staged)).Should(inState(rest.RolloutCompleted))
	})

	It("halts at a timeout, also of a wave without zones, and goes on when resumed", func() {
		w := newWorld("waves: [{name: one, zones: [late], timeout: 200ms}]")
		staged := w.apply("careful", timeout("x", 2))
		Eventually(w.shown(staged)).Should(And(inState(rest.RolloutHalted), HaveField("Reason", ContainSubstring("selects no enabled zone"))))
		w.apply("", "{type: Zone, name: late}")
		w.tell("late")
		Expect(w.held()).To(Equal("x1 | x1 | x1"))
		w.steer(staged, rest.Resume)
		Eventually(w.held).Should(Equal("x2 | x2 | x2"))
	})

	It("rolls back if asked, and stays aborted until the change is mended or retried", func() {
		w := newWorld("onFailure: Rollback, selector: {types: [MeshTimeout]}, " + twoWaves)
		change := []string{timeout("x", 2), timeout("new", 1)}
		staged := w.apply("", change...)
		Expect(w.held()).To(Equal("new1 x2 | x1 | x1"))
		w.tell("a", nack("a"))
		Eventually(w.shown(staged)).Should(inState(rest.RolloutAborted))
		Expect(w.held()).To(Equal("x1 | x1 | x1"))
		Expect(slices.Collect(history.Changes(w.store.Snapshot(), 0))[0]).To(And(HaveField("Author", "rollout"), HaveField("Count", 2)))
		_, held := w.deliveryTo("a", staged)
		Expect(held).To(HaveField("State", rest.Rejected))

		w.tell("a", rest.Laggard{Zone: "a", State: rest.Pending})
		for _, plan := range []string{"", rest.NoPlan} {
			Expect(w.try(under(plan), append(change, timeout("other", 1))...)).Error().To(MatchError(ContainSubstring("was aborted in rollout")))
		}
		w.steer(w.apply("", timeout("x", 3), timeout("new", 1)), rest.PromoteFull)
		Expect(w.try(under(""), change...)).Error().To(MatchError(ContainSubstring("was aborted in rollout")))
		Expect(w.try(writes.Options{Rollout: rollout.Request{Retry: true}}, change...)).Error().NotTo(HaveOccurred())
		Expect(w.held()).To(Equal("new1 x2 | new1 x3 | new1 x3"))
	})

	It("remembers the content of only the last aborts", func() {
		w := newWorld(twoWaves)
		numbered := func(i int) string { return timeout("n"+strconv.Itoa(i), 1) }
		for i := range rollout.MaxAborted + 1 {
			w.steer(w.apply("careful", numbered(i)), rest.Abort)
		}
		Expect(maps.Collect(w.store.Snapshot().Records("rollout/aborted/", ""))).To(HaveLen(rollout.MaxAborted))
		Expect(w.try(under("careful"), numbered(0))).Error().NotTo(HaveOccurred())
		Expect(w.try(under("careful"), numbered(1))).Error().To(MatchError(ContainSubstring("was aborted in rollout")))
	})

	It("starts over with all of its change at a second edit, and aborts to what was stable before the first", func() {
		w := newWorld(twoWaves)
		first := w.apply("careful", timeout("x", 2), timeout("new", 1))
		w.steer(first, rest.Promote)
		Expect(w.apply("careful", timeout("x", 2))).To(Equal(first+1), "the same content is no edit")
		second := w.apply("", timeout("x", 3))
		Expect(w.held()).To(Equal("new1 x3 | x1 | x1"))
		Expect(w.shown(first)()).To(And(inState(rest.RolloutSuperseded), HaveField("EndRevision", second)))
		_, held := w.deliveryTo("b", first)
		Expect(held).To(HaveField("Rollout", second))
		w.steer(second, rest.Abort)
		Expect(w.held()).To(Equal("x1 | x1 | x1"))
	})

	It("takes nothing back at a second edit if it is live in all zones", func() {
		w := newWorld("waves: [{name: one, zones: [a]}, {name: two, zones: [b, c], soak: 1h}]")
		first := w.apply("careful", timeout("x", 2))
		for _, zone := range []string{"a", "b", "c"} {
			w.tell(zone)
		}
		Eventually(w.shown(first)).Should(HaveField("Waves", ContainElement(And(HaveField("Name", "two"), inState(rest.RolloutSoaking)))))
		w.tell("a", rest.Laggard{Zone: "a", State: rest.Pending})
		w.apply("", timeout("x", 3))
		Expect(w.held()).To(Equal("x3 | x2 | x2"))
	})

	It("lets go of what is written with no plan, or undone", func() {
		w := newWorld(twoWaves)
		staged := w.apply("careful", timeout("x", 2), timeout("new", 1))
		w.apply(rest.NoPlan, timeout("x", 3))
		Expect(w.held()).To(Equal("new1 x3 | x3 | x3"))
		_, _, err := w.writer.Undo(context.Background(), rest.Undo{Resource: new(timeoutKey("new"))}, writes.Options{})
		Expect(w.held(), err).To(Equal("x3 | x3 | x3"))
		Expect(w.shown(staged)()).To(inState(rest.RolloutSuperseded))
	})

	It("lets no undo give all zones a version that never got through its waves", func() {
		w := newWorld(twoWaves)
		undo := func(undo rest.Undo, plan string) error {
			_, _, err := w.writer.Undo(context.Background(), undo, under(plan))
			return err
		}
		x, y, refusal := rest.Undo{Resource: new(timeoutKey("x"))}, rest.Undo{Resource: new(timeoutKey("y"))}, MatchError(ContainSubstring("never got through its rollout"))
		first := w.apply("careful", timeout("x", 2), timeout("y", 1))
		second := w.apply("", timeout("x", 3))
		Expect(undo(x, "")).To(And(refusal, MatchError(ContainSubstring("rollout abort"))))
		Expect(undo(rest.Undo{Revision: second}, "")).To(refusal)
		w.steer(second, rest.PromoteFull)
		Expect(undo(x, "")).To(refusal)
		Expect(undo(rest.Undo{Resource: x.Resource, ToRevision: first}, "")).To(refusal)

		By("going back to what the second rollout delivered for the first")
		w.apply("careful", timeout("y", 2))
		Expect(undo(y, "")).To(Succeed())
		Expect(undo(y, "")).To(refusal, "a second undo would bring back the candidate")
		Expect(w.held()).To(Equal("x3 y1 | x3 y1 | x3 y1"))
		Expect(undo(y, "careful")).To(Succeed())
		Expect(undo(x, rest.NoPlan)).To(Succeed())
		Expect(w.held()).To(Equal("x2 y2 | x2 y1 | x2 y1"))
	})

	It("lets no second edit take over what its author may not write", func() {
		w := newWorld(twoWaves)
		staged := w.apply("careful", timeout("x", 2), timeout("theirs", 1))
		w.steer(staged, rest.Pause)
		narrow := writes.Options{Authorize: func(r *api.Resource) error {
			if r.Name != "x" {
				return errors.New("only x")
			}
			return nil
		}}
		_, err := w.try(narrow, timeout("x", 3))
		Expect(err).To(And(MatchError(ContainSubstring("take over all of rollout")), HaveField("Cause()", writes.Forbidden)))
		narrow.Rollout.Plan = rest.NoPlan
		Expect(w.try(narrow, timeout("x", 3))).Error().NotTo(HaveOccurred())
		Expect(w.held()).To(Equal("theirs1 x3 | x3 | x3"))
		Expect(w.shown(staged)()).To(inState(rest.RolloutPaused))
	})

	It("keeps apart from the phases of mTLS", func() {
		w := newWorld(twoWaves)
		const secured = "{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}"
		Expect(w.try(under("careful"), secured+"}")).Error().To(MatchError(ContainSubstring("cannot be staged; write it apart")))
		staged := w.apply("careful", "{type: Secret, name: s, data: eA==}")
		Expect(w.try(under(rest.NoPlan), secured+"}")).Error().To(MatchError(ContainSubstring("holds the Mesh or one of its Secrets")))
		w.steer(staged, rest.Abort)
		w.apply(rest.NoPlan, secured+"}")
		Expect(w.try(under("careful"), secured+", labels: {a: b}}")).Error().To(MatchError(ContainSubstring("while the mesh's mTLS is changing")))
	})

	It("brings back a deleted mesh with its contents at an abort, and spares a new one that is in use", func() {
		w := newWorld(twoWaves)
		staged, _, err := w.writer.Delete(context.Background(), api.Key{Type: api.MeshType, Name: api.DefaultMesh}, under("careful"))
		Expect(w.held(), err).To(Equal(" | x1 | x1"))
		w.steer(staged, rest.Abort)
		Expect(w.held()).To(Equal("x1 | x1 | x1"))
		staged = w.apply("careful", "{type: Mesh, name: shop, skipCreatingInitialPolicies: ['*']}")
		w.apply("", "{type: Secret, mesh: shop, name: s, data: eA==}")
		w.steer(staged, rest.Abort)
		Expect(w.store.Snapshot().Get(api.Key{Type: api.MeshType, Name: "shop"})).NotTo(BeNil())
	})

	It("refuses an unknown plan, two that select, and an operator who may not write its resources", func() {
		w := newWorld("selector: {}, " + twoWaves)
		Expect(w.try(under("carefu"), timeout("x", 2))).Error().To(MatchError(ContainSubstring("no such plan")))
		w.apply("", "{type: RolloutPlan, name: other, spec: {selector: {meshes: [default]}, waves: [{name: all}]}}")
		Expect(w.try(under(""), timeout("x", 2))).Error().To(MatchError(ContainSubstring("careful and other both select")))
		denial := errors.New("no")
		Expect(w.driver.Steer(context.Background(), w.apply("careful", timeout("x", 2)), rest.PromoteFull,
			rollout.Operator{Authorize: func(*api.Resource) error { return denial }})).To(MatchError(denial))
	})
})
