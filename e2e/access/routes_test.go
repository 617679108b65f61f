package access_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

func proxyGrant(typ api.Type, mesh, name string) rest.Grant {
	return rest.ProxyGrant(api.Key{Type: typ, Mesh: mesh, Name: name})
}

func zoneGrant(name string) rest.Grant { return rest.Grant{Name: name, Role: rest.RoleZone} }

func adminGrant(name string) rest.Grant { return rest.Grant{Name: name, Role: rest.RoleAdmin} }

func idleTimeout(name string, seconds int) string {
	return fmt.Sprintf("{type: MeshTimeout, name: %s, spec: {rules: [{default: {idleTimeout: %ds}}]}}", name, seconds)
}

func (s *site) haveAnswerOf(r row) OmegaMatcher {
	return MatchRegexp("^(" + strings.Join(r.answers[s.role], "|") + ") ")
}

func (s *site) storedName(typ api.Type, displayName string) (name string) {
	GinkgoHelper()
	Eventually(s.Names(typ)).Should(ContainElement(displayName))
	for _, r := range s.List(typ) {
		if r.DisplayName() == displayName {
			name = r.Name
		}
	}
	return name
}

// requestOf returns what goes to a route of the API.
func (s *site) requestOf(r row, served route, types *api.Types, samples []*api.Resource) (method, url, body string) {
	GinkgoHelper()
	name, d := "walked", served.descriptor(types)
	switch {
	case strings.Contains(r.route, "PROXIES"):
		name = s.storedName(d.Type, "ann")
	case strings.Contains(r.route, "/_proxies/"):
		name = "ann"
	case strings.Contains(r.route, "/_overview"):
		name = "east"
	case strings.Contains(r.route, "/pprof/"):
		name = "goroutine"
	}
	method, path, _ := strings.Cut(s.fill(served.Pattern, "{name}", name, "{$}", "", "{mesh}", "default", "{zone}", "east", "{type}", "Dataplane", "{action}", "pause"), " ")
	switch body = s.fill(r.request); {
	case strings.HasPrefix(body, "?"):
		path, body = path+body, ""
	case body == "<sample>":
		i := slices.IndexFunc(samples, func(sample *api.Resource) bool { return sample.Type == d.Type })
		Expect(i).NotTo(Equal(-1), "testdata/samples.yaml needs a %s", d.Type)
		text, err := d.Marshal(samples[i])
		Expect(err).NotTo(HaveOccurred())
		path, body = path+"?allowUnenforced=true", string(text)
	}
	return method, strings.Replace(s.URL, "http", "https", 1) + path, body
}

// listeningSockets counts those of TCP that a process holds, on Linux.
func listeningSockets(pid int) (count int) {
	GinkgoHelper()
	sockets, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", pid))
	Expect(err).NotTo(HaveOccurred())
	more, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp6", pid)) // absent without IPv6
	inodes := testbed.Submatches(`(?m)^ *\d+: \S+ \S+ 0A(?: +\S+){5} +(\d+)`, string(sockets)+string(more))
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	Expect(err).NotTo(HaveOccurred())
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); slices.Contains(inodes, strings.Trim(target, "socket:[]")) {
			count++
		}
	}
	return count
}

var _ = Describe("every route", Ordered, ContinueOnFailure, func() {
	var (
		rows               table
		global, zone       *site
		sites              map[string]*site
		apiServer, expired tls.Certificate
	)
	ann := proxyGrant(api.DataplaneType, "default", "ann")
	// walk visits the routes of one port.
	walk := func(s *site, port string, visit func(row, route)) {
		byRow, _ := rows.assign(s.role, s.routes)
		visited := 0
		for i, routes := range byRow {
			for _, served := range routes {
				if served.Port == port {
					visit(rows[i], served)
					visited++
				}
			}
		}
		Expect(visited).NotTo(BeZero())
		AddReportEntry("routes", visited, ReportEntryVisibilityFailureOrVerbose)
	}

	BeforeAll(func(ctx SpecContext) {
		var trusted, outdated string
		apiServer, trusted = clientCertificate("api-server", time.Hour)
		expired, outdated = clientCertificate("former", -time.Hour)
		clientCAs, first := testbed.File("clients.pem", trusted+outdated), bed.Global()
		joinFile := first.JoinFile("east")
		rows, global = readTable(), lockDown(first, "global", clientCAs)
		zone = lockDown(bed.Zone("east", "--join-file", joinFile), "zone", clientCAs)
		sites = map[string]*site{"global": global, "zone": zone}
		for seconds := range 2 {
			global.Apply(idleTimeout("synced", seconds+1), "{type: RolloutPlan, name: gated, spec: {waves: [{name: all, waitForPromote: true}]}}")
			zone.Settle(global.ControlPlane)
		}
		staged, err := global.Client.Apply(ctx, testbed.Parse(idleTimeout("staged", 1)), client.ApplyOptions{ChangeOptions: client.ChangeOptions{Rollout: "gated"}})
		Expect(err).NotTo(HaveOccurred())
		global.values["{revision}"] = fmt.Sprint(staged.Revision)
		zone.values["{revision}"] = fmt.Sprint(zone.Apply("{type: Dataplane, name: ann, networking: {address: 127.0.0.1}}",
			"{type: ZoneIngress, name: ann, networking: {address: 127.0.0.1, port: 2}}", "{type: ZoneEgress, name: ann, networking: {address: 127.0.0.1, port: 3}}"))
		_, adminPort := testbed.Listen()
		zone.values["<node>"] = fmt.Sprintf(`{"id": "default.ann", "metadata": {"dataplane.admin.port": %d}}`, adminPort)
		for _, s := range sites {
			s.values["<synced>"], s.values["{id}"] = s.storedName(api.MeshTimeoutType, "synced"), s.issue(adminGrant("spare"), "1h").ID
			// A port's routes are all registered before it answers.
			Expect(s.Client.Process(ctx)).Error().NotTo(HaveOccurred())
			Eventually(s.Log).Should(MatchRegexp(`"port":"(kds|xds)","route":"/`))
			Eventually(s.Log).Should(ContainSubstring(`"port":"webhooks"`))
			Eventually(func() int { before := len(s.routes); s.routes = routesIn(s.Log()); return len(s.routes) - before }).Should(BeZero())
		}
	})

	for _, role := range []string{"global", "zone"} {
		It("of a "+role+" has a row in testdata/routes.txt, and every row a route", func() {
			s := sites[role]
			byRow, unlisted := rows.assign(role, s.routes)
			Expect(unlisted).To(BeEmpty(), "say in the table what these need")
			ports := map[string]bool{}
			for i, r := range rows {
				if r.answers[role][0] != "-" {
					Expect(byRow[i]).NotTo(BeEmpty(), "%s is gone", r.route)
					ports[r.port] = true
				}
			}
			if runtime.GOOS == "linux" {
				Expect(ports).To(HaveLen(listeningSockets(s.PID())), "a port is not in the table")
			}
		})
	}

	It("is held to a table that notices a new one", func() {
		added := []route{{"api", "GET /_new"}, {"api", "POST /meshes/{mesh}/meshtimeouts/{name}"}, {"xds", "GET /ready"}, {"webhooks", "POST /inject"}}
		_, unlisted := rows.assign("global", append(added, global.routes...))
		Expect(unlisted).To(Equal(added))
	})

	It("of KDS takes only the zone's own token, for as long as that lasts", func(ctx SpecContext) {
		strangers := append(global.lapsed(zoneGrant("west")),
			stranger{"no token", "", "has no token"},
			stranger{"another zone's", global.token(zoneGrant("north")), "is for zone north, not west"},
			stranger{"an admin's", global.token(adminGrant("west")), "not a zone's"},
			stranger{"a proxy's", zone.token(proxyGrant(api.DataplaneType, "default", "west")), "was not issued here"})
		conn := global.dial()
		walk(global, "kds", func(r row, _ route) { global.walkRPC(ctx, conn, r, zoneGrant("west"), strangers) })
	}, SpecTimeout(2*time.Minute))

	It("of xDS takes only the proxy's own token, for as long as that lasts", func(ctx SpecContext) {
		_, kumas, _ := strings.Cut(send(ctx, global.http, http.MethodPost, global.URL+"/tokens/dataplane", `{"mesh": "default", "name": "bob"}`, global.token(adminGrant("root"))), " ")
		zone.Settle(global.ControlPlane)
		strangers := append(zone.lapsed(ann),
			stranger{"no token", "", "a token is needed"},
			stranger{"another proxy's", zone.token(proxyGrant(api.DataplaneType, "default", "bob")), "is for dataplane/bob, not dataplane/ann"},
			stranger{"a namesake's in another mesh", zone.token(proxyGrant(api.DataplaneType, "shop", "ann")), "is for dataplane/ann in mesh shop"},
			stranger{"a namesake's of another type", zone.token(proxyGrant(api.ZoneIngressType, "", "ann")), "is for zoneingress/ann"},
			stranger{"another proxy's, from kumactl", kumas, `is for the name "bob", not "ann"`},
			stranger{"an admin's", zone.token(adminGrant("ann")), "is not a proxy's"},
			stranger{"the zone's", global.token(zoneGrant("east")), "was not issued here"})
		conn, own := zone.dial(), zone.token(ann)
		walk(zone, "xds", func(r row, _ route) {
			method, path, isHTTP := strings.Cut(r.route, " ")
			if !isHTTP {
				zone.walkRPC(ctx, conn, r, ann, strangers)
				return
			}
			with := func(token string) string {
				return send(ctx, zone.http, method, "https://"+zone.Address+path, zone.fill(r.request, "<token>", token), token)
			}
			for _, who := range strangers {
				status := "^401 .*"
				if who.token == "" && path == "/bootstrap" {
					status = "^422 .*" // which kuma-dp shows to its user
				}
				Expect(with(who.token)).To(MatchRegexp(status+who.reason), "%s with %s", r.route, who.name)
			}
			Expect(with(own)).To(zone.haveAnswerOf(r), r.route)
		})
	}, SpecTimeout(2*time.Minute))

	for role, otherRole := range map[string]string{"global": "zone", "zone": "global"} {
		It("of the API of a "+role+" takes only a user's token with the role that it needs", func(ctx SpecContext) {
			s, types := sites[role], api.NewTypes()
			text, err := os.ReadFile("testdata/samples.yaml")
			Expect(err).NotTo(HaveOccurred())
			samples, writer := testbed.Parse(s.fill(string(text))), rest.Grant{Name: "ci", Role: rest.RoleWriter}
			for _, sample := range samples {
				writer.Types = append(writer.Types, sample.Type)
			}
			strangers := append(s.lapsed(adminGrant("root")),
				stranger{"no token", "", "a token is needed"},
				stranger{"an admin's of the other process", sites[otherRole].token(adminGrant("root")), "was not issued here"})
			// Each of these may do more than the one before, and the first is a zone's or a proxy's.
			ranks := []string{"peer", "read-only", "writer", "admin"}
			tokens := []string{s.token(map[string]rest.Grant{"global": zoneGrant("east"), "zone": ann}[role]),
				s.token(rest.Grant{Name: "guest", Role: rest.RoleReadOnly}), s.token(writer), s.token(adminGrant("root"))}
			walk(s, "api", func(r row, served route) {
				method, url, body := s.requestOf(r, served, types, samples)
				with := func(token string) string { return send(ctx, s.http, method, url, body, token) }
				if r.needs == "nothing" {
					Expect(with("")).To(s.haveAnswerOf(r), served.Pattern)
					return
				}
				for _, who := range strangers {
					Expect(with(who.token)).To(MatchRegexp("^401 .*"+who.reason), "%s with %s", served.Pattern, who.name)
				}
				needed, takesAdmin := strings.CutSuffix(r.needs, "+")
				rank := slices.Index(ranks, needed)
				Expect(rank).To(BeNumerically(">", 0), "%s needs an unknown role", r.route)
				for lower, token := range tokens[:rank] {
					Expect(with(token)).To(MatchRegexp("^403 .*may not "+method), "%s as %s", served.Pattern, ranks[lower])
				}
				if takesAdmin {
					Expect(with(tokens[rank])).To(MatchRegexp("^40[35] .*(admin|written to the global|change it there)"), served.Pattern)
					rank++
				}
				Expect(with(tokens[rank])).To(s.haveAnswerOf(r), served.Pattern)
			})
		})
	}

	It("of the webhooks takes only a client certificate from --webhook-client-ca-file", func(ctx SpecContext) {
		impostor, _ := clientCertificate("api-server", time.Hour)
		for _, s := range sites {
			walk(s, "webhooks", func(r row, _ route) {
				method, path, _ := strings.Cut(r.route, " ")
				with := func(certificate tls.Certificate) string {
					config := s.tls.Clone()
					// In this version a refusal ends the handshake, and so cannot race with the request.
					config.MaxVersion = tls.VersionTLS12
					config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
					return send(ctx, &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, method, "https://"+s.webhooks+path, r.request, "")
				}
				Expect(with(tls.Certificate{})).To(ContainSubstring("tls: handshake failure"))
				Expect(with(expired)).To(ContainSubstring("tls: expired certificate"))
				Expect(with(impostor)).To(ContainSubstring("tls: unknown certificate authority"))
				Expect(with(apiServer)).To(And(s.haveAnswerOf(r), ContainSubstring(`"allowed":true`)))
			})
		}
	})
})
