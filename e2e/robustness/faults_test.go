//go:build linux

package robustness_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/e2e/robustness/internal/trial"
)

// keepsPromises runs one short schedule, with timers to match.
func keepsPromises(start starter) {
	w := startWorld(start, "--reconnect-backoff", "200ms", "--max-backoff", "1s", "--cluster-linger", "1s", "--mtls-soak", "500ms")
	ctx, stop := w.observe()
	w.play(ctx, schedule.Size{Steps: 160, Longest: 2 * time.Second})
	stop()
	w.report()
}

// report judges what came in last too, and that there was something to judge.
func (w *world) report() {
	GinkgoHelper()
	Expect(w.trial.Judge(w.logs)).To(Succeed())
	var tally trial.Tally
	w.trial.AddTo(&tally)
	fmt.Println(&tally)
	Expect(tally.Kinds).To(ConsistOf(schedule.Kinds()))
	Expect([]int{tally.Acknowledged, tally.Unanswered, tally.Sightings, tally.ProxyClaims, tally.Requests}).NotTo(ContainElement(0))
}

var _ = It("on bbolt kds keeps every promise under every kind of fault", func() { keepsPromises(startProcess) })
