package httpapi_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/store/memory"
)

func TestHTTPAPI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "httpapi")
}

// option changes a request, which by default comes from loopback in plaintext. No request leaves the process.
type option func(*http.Request)

func fromAfar(r *http.Request) { r.RemoteAddr = "192.0.2.7:4000" }
func overTLS(r *http.Request)  { r.TLS = &tls.ConnectionState{} }

func host(name string) option          { return func(r *http.Request) { r.Host = name } }
func header(name, value string) option { return func(r *http.Request) { r.Header.Set(name, value) } }

func send(to http.Handler, target, body string, options ...option) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(target, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.RemoteAddr, r.Host = "127.0.0.1:4000", "localhost:5681"
	for _, apply := range options {
		apply(r)
	}
	answer := httptest.NewRecorder()
	to.ServeHTTP(answer, r)
	return answer
}

func newAPI(auditFile string) (httpapi.Config, http.Handler) {
	s, log := memory.New(api.NewTypes()), slog.New(slog.DiscardHandler)
	config := httpapi.Config{
		Role: zoneRole{}, Store: s, Writer: &writes.Writer{Store: s, AllowUnenforced: true}, TrustLoopback: true, Metrics: prometheus.NewRegistry(), Logger: log}
	var err error
	config.Keyring, err = auth.OpenKeyring(context.Background(), s)
	Expect(err).NotTo(HaveOccurred())
	config.Audit, err = auth.OpenAudit(auditFile, log)
	Expect(err).NotTo(HaveOccurred())
	handler, err := httpapi.New(config)
	Expect(err).NotTo(HaveOccurred())
	return config, handler
}

const (
	secret      = `{type: Secret, name: db, data: aHVudGVyMg==}`
	meshWithKey = `{type: Mesh, name: keyed, mtls: {skipValidation: true, enabledBackend: ca, backends: [{name: ca, type: provided, conf: {cert: {inlineString: c}, key: {inlineString: hunter2}}}]}}`
)

func policy(mesh string) string {
	return `{type: MeshTimeout, name: slow, mesh: ` + mesh + `, spec: {to: [{targetRef: {kind: Mesh}, default: {idleTimeout: 1s}}]}}`
}

// The specs share one API, because it is costly to describe. None depends on what another writes.
var _ = Describe("The guard", Ordered, ContinueOnFailure, func() {
	var config httpapi.Config
	var handler http.Handler
	var auditFile string
	call := func(target, body string, options ...option) *httptest.ResponseRecorder {
		return send(handler, target, body, options...)
	}
	as := func(grant rest.Grant) option {
		grant.Name = "ada"
		issued, err := config.Keyring.Issue(context.Background(), grant, time.Hour)
		Expect(err).NotTo(HaveOccurred())
		return func(r *http.Request) {
			fromAfar(r)
			overTLS(r)
			r.Header.Set("Authorization", "Bearer "+issued.Secret)
		}
	}
	BeforeAll(func() {
		auditFile = filepath.Join(GinkgoT().TempDir(), "audit.log")
		config, handler = newAPI(auditFile)
		DeferCleanup(config.Audit.Close)
		Expect(call("POST /_apply", strings.Join([]string{`{type: Mesh, name: default}`, `{type: Mesh, name: shop}`, meshWithKey, secret}, "\n---\n"))).To(HaveHTTPStatus(http.StatusOK))
	})

	DescribeTable("answers a caller without a valid token", func(status int, options ...option) {
		Expect(call("GET /meshes", "", options...)).To(HaveHTTPStatus(status))
	},
		Entry("on loopback", http.StatusOK),
		Entry("on loopback by IPv6", http.StatusOK, host("[::1]:5681")),
		Entry("from its own origin", http.StatusOK, header("Origin", "http://localhost:5681")),
		Entry("under a foreign Host", http.StatusForbidden, host("other.example:5681")),
		Entry("under a Host that starts like loopback", http.StatusForbidden, host("127.0.0.1.other.example")),
		Entry("from a foreign Origin", http.StatusForbidden, header("Origin", "https://other.example")),
		Entry("from another port of this machine", http.StatusForbidden, header("Origin", "http://localhost:3000")),
		Entry("from an opaque Origin", http.StatusForbidden, header("Origin", "null")),
		Entry("through a proxy on this machine", http.StatusUnauthorized, header("X-Forwarded-For", "192.0.2.7")),
		Entry("with a bad token, even on loopback", http.StatusUnauthorized, header("Authorization", "Bearer x")),
		Entry("with another scheme", http.StatusUnauthorized, header("Authorization", "Basic eDp4")),
		Entry("from afar in plaintext", http.StatusForbidden, option(fromAfar)),
		Entry("from afar over TLS", http.StatusUnauthorized, option(fromAfar), option(overTLS)),
	)

	It("deletes all of a list or none, and tells a writer nothing of secrets", func() {
		limited := as(rest.Grant{Role: rest.RoleWriter, Meshes: []string{"default"}})
		doomed := strings.ReplaceAll(policy("default")+"\n---\n"+policy("shop"), "slow", "doomed")
		Expect(call("POST /_apply", doomed)).To(HaveHTTPStatus(http.StatusOK))
		const both = `[{"type": "MeshTimeout", "mesh": "default", "name": "doomed"}, {"type": "MeshTimeout", "mesh": "shop", "name": "doomed"}]`
		Expect(call("POST /_delete", both, limited)).To(HaveHTTPStatus(http.StatusForbidden))
		Expect(call("GET /meshes/default/meshtimeouts/doomed", "")).To(HaveHTTPStatus(http.StatusOK))
		Expect(call("POST /_delete", `[{"type": "Secret", "mesh": "default", "name": "absent"}]`, limited)).To(HaveHTTPStatus(http.StatusForbidden))
		Expect(call("POST /_delete", `[{"type": "MeshTimeout", "name": "doomed"}]`)).To(HaveHTTPStatus(http.StatusBadRequest))
		Expect(call("POST /_delete", both)).To(HaveHTTPStatus(http.StatusOK))
		Expect(call("GET /meshes/shop/meshtimeouts/doomed", "")).To(HaveHTTPStatus(http.StatusNotFound))
	})

	It("serves profiles only when asked to, and only to admins", func() {
		Expect(call("GET /debug/pprof/heap", "")).To(And(HaveHTTPStatus(http.StatusNotFound), HaveHTTPBody(ContainSubstring("--pprof"))))
		profiled := config
		profiled.Profiles = true
		handler, err := httpapi.New(profiled)
		Expect(err).NotTo(HaveOccurred())
		Expect(send(handler, "GET /debug/pprof/goroutine?debug=1", "")).To(HaveHTTPBody(ContainSubstring("serveProfile")))
		Expect(send(handler, "GET /debug/pprof/profile?seconds=1", "")).To(HaveHTTPBody(HavePrefix("\x1f\x8b")))
		Expect(send(handler, "GET /debug/pprof/profile?seconds=301", "")).To(HaveHTTPStatus(http.StatusBadRequest))
		Expect(send(handler, "GET /debug/pprof/cmdline", "")).To(HaveHTTPStatus(http.StatusNotFound))
		Expect(send(handler, "GET /debug/pprof/heap", "", as(rest.Grant{Role: rest.RoleWriter}))).To(HaveHTTPStatus(http.StatusForbidden))
	})

	It("marks the answers of a stale replica, and takes a backup there only when told to", func() {
		cutOff := config
		cutOff.IsStale = func(*http.Request) bool { return true }
		stale, err := httpapi.New(cutOff)
		Expect(err).NotTo(HaveOccurred())
		Expect(send(stale, "GET /meshes", "")).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPHeaderWithValue(rest.StaleHeader, "true")))
		Expect(send(stale, "GET /_backup", "")).To(And(HaveHTTPStatus(http.StatusServiceUnavailable), HaveHTTPBody(ContainSubstring("--stale"))))
		Expect(send(stale, "GET /_backup?stale=maybe", "")).To(HaveHTTPStatus(http.StatusBadRequest))
		Expect(send(stale, "GET /_backup?stale=true", "")).To(HaveHTTPBody(HavePrefix("kds-backup ")))
		Expect(call("GET /_backup", "")).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPHeaderWithValue(rest.StaleHeader, "")))
	})

	DescribeTable("does not go on with the part of a selector that it can read", func(target string) {
		Expect(call(target, policy("shop"))).To(And(HaveHTTPStatus(http.StatusBadRequest), HaveHTTPBody(ContainSubstring("the query cannot be read"))))
	},
		Entry("in a list", "GET /meshes?filter[labels.team]=a;b"),
		Entry("to prune", "POST /_apply?prune=kuma.io/mesh=shop&prune=share=100%"),
	)

	It("answers probes under any Host, and nothing else", func() {
		pod := host("192.0.2.8:5681")
		Expect(call("GET /ready", "", pod)).To(HaveHTTPStatus(http.StatusOK))
		Expect(call("GET /healthy", "", pod)).To(HaveHTTPStatus(http.StatusOK))
		Expect(call("GET /", "", pod)).To(HaveHTTPStatus(http.StatusForbidden))
	})

	It("serves the dashboard's files to anyone, under a policy that allows nothing from elsewhere", func() {
		page := call("GET /gui/", "", fromAfar, overTLS)
		Expect(page).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPHeaderWithValue("Content-Type", HavePrefix("text/html")),
			HaveHTTPHeaderWithValue("Content-Security-Policy", And(HavePrefix("default-src 'none';"), Not(MatchRegexp(`unsafe|\*|:`))))))
		Expect(call("GET /gui/", "", header("If-None-Match", page.Header().Get("ETag")))).To(HaveHTTPStatus(http.StatusNotModified))
		Expect(call("GET /gui/main.js", "")).To(HaveHTTPHeaderWithValue("Content-Type", ContainSubstring("javascript")))
		Expect(call("GET /gui/views/", "")).To(HaveHTTPStatus(http.StatusNotFound))
	})

	It("keeps its pulse until something is written", func() {
		var first rest.Pulse
		Expect(json.Unmarshal(call("GET /_pulse", "").Body.Bytes(), &first)).To(Succeed())
		Expect(call("GET /_pulse?timeout=1ms&seen="+first.Pulse, "")).To(HaveHTTPBody(ContainSubstring(first.Pulse)))
		Expect(call("POST /_apply", `{type: Secret, name: pulse, data: eA==}`)).To(HaveHTTPStatus(http.StatusOK))
		Expect(call("GET /_pulse?timeout=1m&seen="+first.Pulse, "")).To(And(HaveHTTPStatus(http.StatusOK), HaveHTTPBody(Not(ContainSubstring(first.Pulse)))))
	})

	It("finds a resource without the label by its display name", func() {
		Expect(call("GET /meshes?filter[labels.kuma.io/display-name]=shop", "")).To(HaveHTTPBody(And(ContainSubstring(`"total":1,`), ContainSubstring(`"name":"shop"`))))
	})

	It("takes no token in plaintext from afar", func() {
		Expect(call("GET /meshes", "", as(rest.Grant{Role: rest.RoleAdmin}), func(r *http.Request) { r.TLS = nil })).To(
			And(HaveHTTPStatus(http.StatusForbidden), HaveHTTPBody(ContainSubstring("only https"))))
	})

	DescribeTable("keeps for admins", func(target, body string) {
		for _, role := range []rest.Role{rest.RoleReadOnly, rest.RoleWriter} {
			Expect(call(target, body, as(rest.Grant{Role: role}))).To(And(HaveHTTPStatus(http.StatusForbidden), Not(HaveHTTPBody(ContainSubstring("hunter2")))))
		}
		Expect(call(target, body, as(rest.Grant{Role: rest.RoleAdmin}))).To(HaveHTTPStatus(http.StatusOK))
	},
		Entry("a secret", "GET /meshes/default/secrets/db", ""),
		Entry("a mesh with a key in it", "GET /meshes/keyed", ""),
		Entry("a secret among other writes", "POST /_apply", policy("default")+"\n---\n"+secret),
		Entry("the admission of a zone", "POST /_apply", `{type: Zone, name: east, labels: {kds/admit-without-token: "true"}}`),
		Entry("new tokens", "POST /_tokens", `{"name": "a", "role": "admin", "validFor": "1h"}`),
	)

	It("leaves a mesh with a key out of a reader's list, and out of a writer's reach", func() {
		writer := as(rest.Grant{Role: rest.RoleWriter})
		Expect(call("GET /meshes", "", writer)).To(HaveHTTPBody(And(ContainSubstring("shop"), Not(ContainSubstring("hunter2")))))
		Expect(call("POST /_apply", `{type: Mesh, name: keyed}`, writer)).To(HaveHTTPStatus(http.StatusForbidden))
		Expect(call("DELETE /meshes/default", "", writer)).To(HaveHTTPStatus(http.StatusForbidden), "it would take a secret along")
	})

	It("holds a writer to its meshes and types, and writes nothing of a request that oversteps", func() {
		writer := as(rest.Grant{Role: rest.RoleWriter, Meshes: []string{"shop"}, Types: []api.Type{api.MeshTimeoutType}})
		before := config.Store.Snapshot().Cursor()
		for _, other := range []string{policy("default"), `{type: Mesh, name: shop}`} {
			Expect(call("POST /_apply", policy("shop")+"\n---\n"+other, writer)).To(HaveHTTPStatus(http.StatusForbidden))
		}
		Expect(call("DELETE /meshes/default/meshtimeouts/mesh-timeout-all-default", "", writer)).To(HaveHTTPStatus(http.StatusForbidden))
		Expect(config.Store.Snapshot().Cursor()).To(Equal(before))
		Expect(call("PUT /meshes/shop/meshtimeouts/slow", policy("shop"), writer)).To(HaveHTTPStatus(http.StatusCreated))
		Expect(call("DELETE /meshes/shop/meshtimeouts/slow", "", writer)).To(HaveHTTPStatus(http.StatusOK))
	})

	DescribeTable("refuses a write with a parameter that it does not know", func(target, body string) {
		before := config.Store.Snapshot().Cursor()
		Expect(call(target+"?dryrun=true", body)).To(And(HaveHTTPStatus(http.StatusBadRequest), HaveHTTPBody(ContainSubstring(`"dryrun"`))))
		Expect(config.Store.Snapshot().Cursor()).To(Equal(before))
	},
		Entry("by PUT", "PUT /meshes/shop/meshtimeouts/slow", policy("shop")),
		Entry("by POST", "POST /_apply", policy("shop")),
		Entry("by DELETE", "DELETE /meshes/shop", ""),
		Entry("of a key", "POST /_keys", ""),
	)

	It("takes the parameters that kdsctl writes with", func() {
		Expect(call("POST /_apply?allowUnenforced=false", `{type: Mesh, name: shop}`)).To(HaveHTTPStatus(http.StatusOK))
		Expect(call("POST /_keys?revokeOld=false", "")).To(HaveHTTPStatus(http.StatusOK))
	})

	DescribeTable("issues no token", func(members string) {
		Expect(call("POST /_tokens", "{"+members+"}")).To(HaveHTTPStatus(http.StatusBadRequest, http.StatusUnprocessableEntity))
	},
		Entry("of an unknown role", `"name": "a", "role": "root", "validFor": "1h"`),
		Entry("without a name", `"name": "", "role": "admin", "validFor": "1h"`),
		Entry("that never was valid", `"name": "a", "role": "admin", "validFor": "-1h"`),
		Entry("for more than ten years", `"name": "a", "role": "admin", "validFor": "99999h"`),
		Entry("with a scope that its role would ignore", `"name": "a", "role": "admin", "validFor": "1h", "meshes": ["shop"]`),
		Entry("for a mesh without a name", `"name": "a", "role": "writer", "validFor": "1h", "meshes": [""]`),
		Entry("for an unknown type", `"name": "a", "role": "writer", "validFor": "1h", "types": ["Nope"]`),
		Entry("for a zone with an invalid name", `"name": "East", "role": "zone", "validFor": "1h"`),
	)

	It("audits writes, denials and reads of secrets, without content", func() {
		before, err := os.ReadFile(auditFile)
		Expect(err).NotTo(HaveOccurred())
		admin := as(rest.Grant{Role: rest.RoleAdmin})
		call("POST /_apply", strings.Replace(secret, "db", "audited", 1), admin)
		call("GET /meshes/default/secrets/audited", "", admin)
		call("GET /meshes/shop", "", admin)
		call("GET /secrets", "", as(rest.Grant{Role: rest.RoleReadOnly}))
		after, err := os.ReadFile(auditFile)
		Expect(err).NotTo(HaveOccurred())
		const who = `","user":"ada","token":"\w{12}","from":"192.0.2.7:4000",`
		Expect(slices.Collect(strings.Lines(string(after[len(before):])))).To(HaveExactElements(
			MatchRegexp(`"write`+who+`"resource":"secret/audited","outcome":"created"`),
			MatchRegexp(`"secret-read`+who+`"resource":"secret/audited"`),
			MatchRegexp(`"denied`+who+`"request":"GET /secrets"`)))
		Expect(string(after)).NotTo(Or(ContainSubstring("aHVudGVyMg"), ContainSubstring("hunter2"), ContainSubstring("eyJ")))
	})
})

// zoneRole answers only what the routes of resources ask.
type zoneRole struct{ httpapi.Role }

func (zoneRole) Process() rest.Process { return rest.Process{Mode: api.OriginZone} }

func (zoneRole) Changed() (links, proxies <-chan struct{}) { return nil, nil }

func (zoneRole) Links() []rest.Link { return nil }
