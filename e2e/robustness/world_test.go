//go:build linux

package robustness_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
	"github.com/kds-mesh/kds/e2e/robustness/internal/trial"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/internal/loop"
)

// patience is above the longest backoffs of a zone and of Envoy together.
const patience = 2 * time.Minute

// world is a global and two zones with TLS and tokens, and six Envoys in two meshes. It implements trial.World.
type world struct {
	trial     *trial.Trial
	planner   *schedule.Planner
	processes map[string]*process
	links     map[history.Item]*faultproxy.Proxy
	outbounds map[history.Site]int
}

// starter is startProcess on some store.
type starter func(name, program string, flags ...string) *process

// startWorld returns one in which requests flow. ZoneFlags shorten timers.
func startWorld(start starter, zoneFlags ...string) *world {
	GinkgoHelper()
	fleet := schedule.Fleet{Zones: []string{"east", "west"}, MutualTLS: true, Sites: []history.Site{{Zone: "east", Mesh: "shop"}, {Zone: "east", Mesh: "bank"}, {Zone: "west", Mesh: "shop"}}}
	w := &world{planner: schedule.NewPlanner(*seed, fleet), processes: map[string]*process{}, links: map[history.Item]*faultproxy.Proxy{}, outbounds: map[history.Site]int{}}
	w.trial = trial.New(w, fleet, nil)
	AddReportEntry("seed", *seed, ReportEntryVisibilityFailureOrVerbose)
	ctx := context.Background()

	global := start("", "kds-global")
	w.processes[history.Global] = global
	Expect(w.trial.Lay(ctx, w.planner.Foundation())).To(Succeed())
	for _, name := range fleet.Zones {
		join := global.Kdsctl("token", "create", "zone", name).OK()
		flags := []string{"--join-file", testbed.File("join", join), "--global", "grpcs://" + w.addLink(history.ZoneItem(name))}
		w.processes[name] = start(name, "kds-zone", append(flags, zoneFlags...)...)
		Eventually(global.Link).WithArguments(name).Should(HaveField("State", rest.Synced))
	}
	for i, site := range fleet.Sites {
		w.startSite(ctx, site, []string{"delta", "delta", "sotw"}[i])
	}
	w.trial.Settle(ctx, patience)
	return w
}

func (w *world) addLink(of history.Item) (address string) {
	GinkgoHelper()
	link, err := faultproxy.Start(w.processes[of.Home].Address)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(link.Close)
	w.links[of] = link
	return link.Address()
}

func (w *world) startSite(ctx context.Context, site history.Site, transport string) {
	GinkgoHelper()
	w.outbounds[site] = bed.Port()
	Expect(w.trial.Lay(ctx, w.planner.Dataplanes(site, schedule.Ports{
		Outbound: w.outbounds[site], Caller: bed.Port(), Server: [2]int{bed.Port(), bed.Port()}, Application: testbed.StartBackend(site.Zone + "/" + site.Mesh).Port,
	}))).To(Succeed())
	for _, dataplane := range []history.Item{site.Server(), site.Caller()} {
		bed.Envoy(w.processes[site.Zone].ControlPlane, dataplane.Name, transport, "--xds-server", w.addLink(dataplane))
	}
}

// observe starts the traffic and the watches, which last until stop is called or the spec ends.
func (w *world) observe() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	for _, place := range w.planner.Places() {
		w.trial.Watch(ctx, place)
	}
	for _, site := range w.planner.Sites {
		callers.Go(func() {
			kept := &http.Transport{}
			defer kept.CloseIdleConnections()
			for loop.Rest(ctx, 5*time.Millisecond) {
				w.trial.Answered(w.askOn(kept, site))
			}
		})
	}
	stop = func() { cancel(); callers.Wait(); w.trial.Wait() }
	DeferCleanup(stop)
	return ctx, stop
}

// play runs one schedule, lets the world settle, and judges the whole history.
func (w *world) play(ctx context.Context, size schedule.Size) {
	GinkgoHelper()
	Expect(w.trial.Play(ctx, w.planner.Next(size))).To(Succeed())
	w.trial.Settle(ctx, patience)
	Expect(w.trial.Judge(w.logs)).To(Succeed())
}

func (w *world) logs() string {
	var all strings.Builder
	for place, p := range w.processes {
		fmt.Fprintf(&all, "--- %s\n%s", place, p.Log())
	}
	return all.String()
}

func (w *world) Client(place string) *client.Client     { return w.processes[place].Client }
func (w *world) Link(of history.Item) *faultproxy.Proxy { return w.links[of] }
func (w *world) Strike(f schedule.Fault) (heal func())  { return w.processes[f.Place].strike(f) }

func (w *world) Ask(site history.Site) history.Answer {
	return w.askOn(&http.Transport{DisableKeepAlives: true}, site)
}

// askOn uses POST, which Go does not repeat.
func (w *world) askOn(transport *http.Transport, site history.Site) history.Answer {
	answer, err := testbed.CallOn(transport, w.outbounds[site], "POST /")
	if err == nil && answer.Status != http.StatusOK {
		err = fmt.Errorf("status %d", answer.Status)
	}
	if err != nil {
		return history.Answer{Site: site, Failure: err.Error()}
	}
	stamp, _ := strconv.Atoi(answer.Header.Get(schedule.StampHeader)) // Absent without the route
	zone, mesh, _ := strings.Cut(answer.Backend, "/")
	return history.Answer{Site: site, Stamp: history.Stamp(stamp), Server: history.Site{Zone: zone, Mesh: mesh}}
}
