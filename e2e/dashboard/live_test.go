//go:build browser

package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

var _ = Describe("The page", func() {
	It("reads nothing while nothing changes or it is hidden, and announces a lost connection", func() {
		global := bed.Global()
		page := open(global.URL)
		reads := func() int {
			return len(slices.DeleteFunc(page.requests(), func(url string) bool { return !strings.Contains(url, "/_links") }))
		}
		isWaiting := func() string { requests := page.requests(); return requests[len(requests)-1] }
		global.Apply(`{type: Zone, name: east}`)
		page.shows("east offline")
		Eventually(isWaiting).Should(ContainSubstring("_pulse?seen="))
		Consistently(reads, "1500ms").Should(BeNumerically("<=", reads()+1))

		setHidden := func(hidden bool) {
			evaluate[bool](page, `Object.defineProperty(document, "hidden", {value: %t, configurable: true}).dispatchEvent(new Event("visibilitychange"))`, hidden)
		}
		setHidden(true)
		before := reads()
		global.Apply(`{type: Zone, name: west}`)
		Consistently(reads, "1s").Should(Equal(before))
		setHidden(false)
		page.shows("west offline")

		global.Kill()
		page.shows("Disconnected", "Connection lost at", "west offline")
		page.photograph("lost")
		global.Restart()
		Eventually(page.text).Should(And(ContainSubstring("Live"), Not(ContainSubstring("Connection lost"))))
	})

	It("asks for a token where the API does, and again when that is revoked", func(ctx context.Context) {
		global := bed.Global()
		issue := func(role rest.Role) rest.IssuedToken {
			issued, err := global.Client.CreateToken(ctx, rest.TokenRequest{Grant: rest.Grant{Name: "on-call", Role: role}, ValidFor: "1h"})
			Expect(err).NotTo(HaveOccurred())
			return issued
		}
		issued := issue(rest.RoleReadOnly)
		admin, err := client.New(global.URL, client.Options{Token: issue(rest.RoleAdmin).Secret})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(admin.Close)
		global.Kill()
		global.Args = append(global.Args, "--require-token")
		global.Restart()
		page := open(global.URL)
		signIn := func(token string) {
			page.shows("This API needs a token")
			evaluate[string](page, "document.activeElement.value = %q", token)
			page.press("\r")
		}
		signIn("wrong")
		Eventually(page.count).WithArguments("#sign-in:not([hidden]) #refusal:not(:empty)").Should(Equal(1))
		page.photograph("sign-in")
		signIn(issued.Secret)
		page.shows("No zone has joined yet", "Sign out")
		page.do(chromedp.Reload())
		page.click("Resources")
		page.shows("mesh/default")
		Expect(page.requests()).NotTo(ContainElement(ContainSubstring(issued.Secret)))

		Expect(admin.RevokeToken(ctx, issued.ID)).To(Succeed())
		page.shows("This API needs a token", "revoked")
		Expect(page.text()).NotTo(ContainSubstring("mesh/default"))
	})

	It("folds a thousand zones, and still finds each", func() {
		global := bed.Global()
		var zones []string
		var links rest.Items[rest.Link]
		for i := range 1000 {
			name := fmt.Sprintf("zone-%03d", i)
			zones, links.Items = append(zones, `{type: Zone, name: `+name+`}`), append(links.Items, rest.Link{Zone: name, State: rest.Synced, Enabled: true})
		}
		links.Items[900].State = rest.Stalled
		global.Apply(zones...)

		By("bounding the rows when all are offline")
		page := open(global.URL)
		page.shows("1,000 zones need attention", "100 of 1,000")
		Expect(page.count("tbody")).To(Equal(100))
		page.click("Resources")
		page.shows("mesh/default .*1,000 offline")
		Expect(page.count("th")).To(BeNumerically("<", 10))
		page.photograph("thousand-resources")

		By("showing the one in trouble when the links are made up to be healthy")
		target, err := url.Parse(global.URL)
		Expect(err).NotTo(HaveOccurred())
		routes := http.NewServeMux()
		routes.Handle("/", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.Host = r.In.Host }})
		answer, err := json.Marshal(links)
		Expect(err).NotTo(HaveOccurred())
		routes.HandleFunc("/_links", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) })
		front := httptest.NewServer(routes)
		DeferCleanup(front.Close)
		page = open(front.URL)
		page.shows("1 zone needs attention", "zone-900 stalled", "999 healthy zones")
		Expect(page.text()).NotTo(ContainSubstring("zone-001"))
		page.photograph("thousand-zones")
		page.press("/777")
		page.shows("1 healthy zone .*zone-777 synced")
	})
})
