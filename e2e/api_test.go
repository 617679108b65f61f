package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

type reply struct {
	Status int
	Body   string
}

func request(method, url, body string) reply {
	GinkgoHelper()
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	r.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Expect(err).NotTo(HaveOccurred())
	return reply{response.StatusCode, string(text)}
}

func decode[T rest.List | rest.Error | rest.Applied | rest.Index](r reply) (value T) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(r.Body), &value)).To(Succeed(), r.Body)
	return value
}

var _ = Describe("the REST API", Ordered, ContinueOnFailure, func() {
	var global *testbed.ControlPlane
	BeforeAll(func() { global = bed.Global() })
	const (
		slow     = "/meshes/default/meshtimeouts/slow"
		slowJSON = `{"type":"MeshTimeout","name":"slow","mesh":"default","spec":{"to":[{"targetRef":{"kind":"MeshService","name":"db"},"default":{"idleTimeout":"1s"}}]}}`
	)

	It("calls itself kds, and is healthy", func() {
		Expect(decode[rest.Index](request("GET", global.URL+"/", ""))).To(And(HaveField("Product", "kds"), HaveField("ClusterID", Not(BeEmpty()))))
		Expect(request("GET", global.URL+"/healthy", "").Status).To(Equal(200))
		Expect(global.Metric("kds_store_revision")).To(BeEquivalentTo(global.Revision()))
	})

	It("shows the progress of a large apply", func() {
		var file strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&file, `{"type": "GlobalSecret", "name": "many-%d", "data": "eA=="}`+"\n", i)
		}
		applied := bed.Global().Kdsctl("apply", "-f", testbed.File("many.json", file.String()))
		Expect(strings.Count(applied.OK(), " created\n")).To(Equal(2000))
		Expect(applied.Stderr).To(Equal("read 2000 resources so far\nsending 2000 resources, which the server takes in one transaction\n"))
	})

	It("creates, replaces, reads and deletes with Kuma's answers", func() {
		Expect(request("PUT", global.URL+slow, slowJSON)).To(Equal(reply{201, "{}\n"}))
		revision := global.Revision()
		Expect(request("PUT", global.URL+slow, slowJSON)).To(Equal(reply{200, "{}\n"}))
		Expect(global.Revision()).To(Equal(revision))
		Expect(request("GET", global.URL+slow, "").Body).To(MatchRegexp(
			`^\{"type":"MeshTimeout","mesh":"default","name":"slow","kri":"kri_mt_default___slow_","creationTime":"20[^"]+","modificationTime":"20[^"]+",` +
				`"labels":\{"kuma.io/mesh":"default"\},"spec":\{"to":`))
		Expect(request("DELETE", global.URL+slow, "")).To(Equal(reply{200, "{}\n"}))
		Expect(request("GET", global.URL+slow, "").Status).To(Equal(404))
	})

	DescribeTable("refuses in Kuma's envelope",
		func(method, path, body string, status int, text string) {
			answer := request(method, global.URL+path, body)
			refusal := decode[rest.Error](answer)
			Expect([]int{answer.Status, refusal.Status}).To(HaveEach(status))
			Expect(refusal.Title).NotTo(BeEmpty())
			Expect(refusal.Error()).To(ContainSubstring(text))
		},
		Entry("an unknown mesh", "GET", "/meshes/other/meshtimeouts", "", 404, `no mesh "other"`),
		Entry("an unknown route", "GET", "/meshes/default/nothing", "", 404, "no route"),
		Entry("a wrong method", "POST", slow, "", 405, "takes only GET, PUT, DELETE"),
		Entry("a name that is not the URL's", "PUT", slow+"er", slowJSON, 400, "name of the URL"),
		Entry("an unknown field", "PUT", slow, strings.Replace(slowJSON, "idleTimeout", "idleTimout", 1), 400, `did you mean "idleTimeout"`),
		Entry("an empty body", "PUT", slow, "", 400, "body"),
		Entry("a Dataplane on the global", "PUT", "/meshes/default/dataplanes/web", caller("web", 1, "db"), 405, "written to its zone"),
		Entry("a legacy policy", "PUT", "/meshes/default/traffic-routes/old", "{}", 400, "Use MeshHTTPRoute"),
		Entry("a page that is too large", "GET", "/meshes?size=1001", "", 400, "from 1 to 1000"),
		Entry("a filter that it does not know", "GET", "/meshes?filter%5Bname%5D=x", "", 400, "unsupported parameter"),
		Entry("a malformed parameter", "PUT", slow+"?allowUnenforced=maybe", slowJSON, 400, "allowUnenforced"),
		Entry("deep nesting", "POST", "/_apply", strings.Repeat("[", 100_000), 400, "limit of 64 levels"),
	)

	It("refuses a body past the limit", func() {
		Expect(decode[rest.Error](request("POST", global.URL+"/_apply", strings.Repeat(" ", manifest.MaxInputSize+1)))).To(
			And(HaveField("Status", 413), HaveField("Detail", ContainSubstring("limit of 32 MiB"))))
	})

	It("takes from kdsctl a large text of the characters that HTML escapes, and gives it back as written", func() {
		text := strings.Repeat("<&>", 100_000) + `\\u003c`
		file := testbed.File("markup.json", `{"type": "MeshAccessLog", "name": "markup", "spec": {"to": [{"targetRef": {"kind": "Mesh"},
			"default": {"backends": [{"type": "File", "file": {"path": "/dev/stdout", "format": {"type": "Plain", "plain": "`+text+`"}}}]}}]}}`)
		global.Kdsctl("apply", "-f", file).OK()
		Expect(global.Kdsctl("get", "meshaccesslog", "markup", "-o", "json").OK()).To(ContainSubstring(`"` + text + `"`))
		global.Kdsctl("delete", "meshaccesslog", "markup").OK()
	})

	It("drops an unknown field with a warning when asked to", func() {
		Expect(request("PUT", global.URL+"/meshes/lax?validate=warn", `{"type":"Mesh","name":"lax","extra":1}`)).To(
			And(HaveField("Status", 201), HaveField("Body", ContainSubstring(`{"warnings":["unknown field \"extra\"`))))
	})

	It("applies many resources in one revision, or none of them", func() {
		before := global.Revision()
		refusal := decode[rest.Error](request("POST", global.URL+"/_apply", timeoutNamed("a")+"\n---\n"+timeoutNamed("B")+"\n---\n"+timeoutNamed("C")))
		Expect(refusal.InvalidParameters).To(HaveExactElements(HaveField("Line", 3), HaveField("Line", 5)))
		Expect(global.Revision()).To(Equal(before))
		Expect(decode[rest.Applied](request("POST", global.URL+"/_apply", timeoutNamed("a")+"\n---\n"+timeoutNamed("b")))).To(
			And(HaveField("Revision", before+1), HaveField("Results", HaveLen(2))))
	})

	It("pages and filters a list, and skips nothing when an item goes between pages", func() {
		var documents []string
		for i := range 1100 {
			documents = append(documents, strings.Replace(timeoutNamed("page-"+strconv.Itoa(1000+i)), "spec:", "labels: {odd: '"+strconv.Itoa(i%2)+"'}, spec:", 1))
		}
		global.Apply(documents...)
		first := decode[rest.List](request("GET", global.URL+"/meshtimeouts?name=page-1&filter[labels.odd]=1", ""))
		Expect(first).To(And(HaveField("Total", 500), HaveField("Items", HaveLen(100))))
		global.Kdsctl("delete", "meshtimeout", "page-1001").OK()
		Expect(string(decode[rest.List](request("GET", *first.Next, "")).Items[0])).To(ContainSubstring(`"name":"page-1201"`))
		Expect(global.Names(api.MeshTimeoutType)()).To(ContainElements("page-1000", "page-2099"))
		Expect(request("GET", global.URL+"/zones", "").Body).To(MatchJSON(`{"total": 0, "items": [], "next": null}`))
	})

	It("describes itself in OpenAPI, with schemas that its own answers fit", func() {
		text := request("GET", global.URL+"/openapi.json", "").Body
		Expect(text).To(And(ContainSubstring(`"/meshes/{mesh}/meshhttproutes/{name}"`), ContainSubstring(`"/_apply"`)))
		description, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		Expect(err).NotTo(HaveOccurred())
		compiler := jsonschema.NewCompiler()
		Expect(compiler.AddResource("openapi.json", description)).To(Succeed())
		schema := compiler.MustCompile("openapi.json#/paths/~1meshtimeouts/get/responses/200/content/application~1json/schema")
		fits := func(body string) error {
			instance, err := jsonschema.UnmarshalJSON(bytes.NewReader([]byte(body)))
			Expect(err).NotTo(HaveOccurred())
			return schema.Validate(instance)
		}
		list := request("GET", global.URL+"/meshtimeouts", "").Body
		Expect(fits(list)).To(Succeed())
		Expect(fits(strings.ReplaceAll(list, "idleTimeout", "idleTimout"))).NotTo(Succeed())
	})
})
