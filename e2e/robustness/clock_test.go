//go:build linux

package robustness_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
)

var _ = It("a CA and certificates that are made by clocks which are hours apart fail no request", func() {
	w := startWorld(startProcess, "--mtls-soak", "100ms")
	ctx, _ := w.observe()
	global := w.processes[history.Global]
	global.moveClock(longestJump)
	w.processes["east"].moveClock(longestJump)
	w.processes["west"].moveClock(-longestJump)
	Expect(w.trial.Lay(ctx, []schedule.Write{w.planner.Rotation("new")})).To(Succeed())

	change, err := global.Client.Change(ctx, global.Apply("{type: Mesh, name: dated}"))
	Expect(change.Time, err).To(BeTemporally("~", time.Now().Add(longestJump), time.Hour), "the jump has not reached the process")
	w.trial.Settle(ctx, patience)
	// A new cluster makes new connections, and only a handshake looks at certificates.
	w.play(ctx, schedule.Size{Steps: 20, Longest: 10 * time.Millisecond, Calm: true})
})
