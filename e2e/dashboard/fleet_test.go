//go:build browser

package dashboard_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("A fleet of 1,000 zones", Ordered, func() {
	var global, east *testbed.ControlPlane
	var page *tab
	// view opens an address. How long that takes is reported, and never judged.
	view := func(address string, patterns ...string) {
		GinkgoHelper()
		began := time.Now()
		page.visit(address)
		page.shows(patterns...)
		AddReportEntry(address, time.Since(began).Round(time.Millisecond), ReportEntryVisibilityFailureOrVerbose)
		Expect(page.count("main tbody")).To(BeNumerically("<=", 210), "a page of each table")
	}

	BeforeAll(func() {
		global = bed.Global()
		east = bed.JoinedZone(global, "east")
		documents := []string{timeout(5), "{type: RolloutPlan, name: careful, spec: {waves: [{name: canary, zones: [zone-001]}]}}"}
		for i := 1; i < 1000; i++ {
			documents = append(documents, fmt.Sprintf("{type: Zone, name: zone-%03d}", i))
		}
		global.Apply(documents...)
		page = open(global.URL)
		page.shows("1 of 1,000 zones connected")
	})

	It("comes in pages, which a link keeps and a search spans", func() {
		view("/resources", "meshtimeout/calls", "999 offline")
		page.photograph("fleet-resources")
		view("/resource?type=MeshTimeout&name=calls", "in force in 1 of 1,000 zones", "1–100 of 999")
		view("/zones", "999 zones need attention", "1–100 of 999", "zone-100 offline")
		page.photograph("fleet-zones")
		page.click("Next")
		page.shows("101–200 of 999", "zone-101 offline")
		Expect(page.text()).NotTo(ContainSubstring("zone-100"))
		view("/zones?of=first&page=99", "901–999 of 999", "zone-999 offline")
		page.press("/zone-55")
		page.shows("zone-550 offline.*zone-559 offline")
		Expect(page.count("main tbody")).To(Equal(10))
	})

	It("shows a zone that a rollout holds back, and one with a pin", func() {
		staged := applyWith(global, client.ChangeOptions{Rollout: "careful"}, timeout(3))
		view("/zones?q=east", fmt.Sprint("east held by rollout ", staged))
		global.Kdsctl("rollout", "promote", "--full").OK()
		east.Settle(global)
		east.Kdsctl("pin", "previous", "meshtimeout", "calls", "--message", markup).OK()
		view("/zones", "1,000 zones need attention", "east pinned .*1 pin: meshtimeout/calls is pinned to its previous version by localhost: “<img")
		view("/resource?type=MeshTimeout&name=calls", "east pinned .*is pinned to its previous version")
		view("/zone?name=east", "east ?pinned", "kdsctl pin release meshtimeout calls")
		Expect(page.count("main img")).To(BeZero())
		page.photograph("pinned-zone")
	})

	It("shows the phase of a change of mTLS, and whom that waits for", func() {
		global.Apply("{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}}")
		view("/zones", "mTLS of mesh default halted prepare halted switch to come", "zone-001 offline: the zone is not connected", "kdsctl mtls proceed")
		page.photograph("fleet-mtls")
		view("/resource?type=Mesh&name=default", "mTLS of mesh default halted")
	})
})
