package mux

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("the waits after a link's failures", func() {
	It("start almost at once, then double from 5 s to 1 min with jitter, and start over after a success", func() {
		schedule := newRetrySchedule(DefaultLimits(), 1)
		distinct := map[time.Duration]bool{}
		for range 2 {
			Expect(schedule.next()).To(Equal(50 * time.Millisecond))
			for _, middle := range []time.Duration{5 * time.Second, 10 * time.Second, 20 * time.Second, 40 * time.Second, time.Minute, time.Minute} {
				wait := schedule.next()
				Expect(wait).To(BeNumerically("~", middle, middle/5+time.Millisecond))
				distinct[wait] = true
			}
			schedule.reset()
		}
		Expect(len(distinct)).To(BeNumerically(">", 5), "without jitter there are five values")
	})

	It("come only after each of several addresses has been tried, and do not grow", func() {
		schedule := newRetrySchedule(DefaultLimits(), 3)
		Expect(schedule.next()).To(Equal(firstRetry))
		for range 3 {
			Expect([]time.Duration{schedule.next(), schedule.next()}).To(HaveEach(firstRetry))
			Expect(schedule.next()).To(BeNumerically("~", 5*time.Second, time.Second+time.Millisecond))
		}
	})
})
