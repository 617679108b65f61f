package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

const timeout = `type: MeshTimeout
name: slow
spec:
  to:
    - targetRef:
        kind: Mesh
      default:
        http:
          requestTimeout: 5s
`

const timeoutJSON = `{"type":"MeshTimeout","mesh":"default","name":"slow",` +
	`"spec":{"to":[{"targetRef":{"kind":"Mesh"},"default":{"http":{"requestTimeout":"5s"}}}]}}`

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

var _ = Describe("Reader", func() {
	DescribeTable("reads a file as people save it like a clean one",
		func(text string) { Expect(asJSON(text)).To(Equal([]string{timeoutJSON})) },
		Entry("clean", timeout),
		Entry("with a byte order mark", "\ufeff"+timeout),
		Entry("with CRLF", strings.ReplaceAll(timeout, "\n", "\r\n")),
		Entry("with CR", strings.ReplaceAll(timeout, "\n", "\r")),
		Entry("as UTF-16", utf16(strings.ReplaceAll(timeout, "\n", "\r\n"))),
		Entry("without a final line break", strings.TrimSpace(timeout)),
		Entry("with comments and empty documents", "# head\n---\n\n--- # none\n# none\n---\n"+timeout+"# tail\n...\n---\n"),
		Entry("with a directive", "%YAML 1.2\n---\n"+timeout),
		Entry("with null for what is unset", timeout+"labels:\n"),
		Entry("as JSON", timeoutJSON),
		Entry("as JSON indented with tabs", strings.ReplaceAll(timeoutJSON, "{", "{\n\t")),
		Entry("as JSON after a comment", "# note\n"+timeoutJSON),
		Entry("as JSON with comment lines", "// note\n"+strings.Replace(timeoutJSON, "{", "{\n  // more\n", 1)),
		Entry("as a JSON list", "["+timeoutJSON+"]"),
		Entry("as the API's list", `{"total":1,"items":[`+timeoutJSON+`],"next":null}`),
		Entry("in flow style", "{type: MeshTimeout, name: slow, spec: {to: [{targetRef: {kind: Mesh}, default: {http: {requestTimeout: 5s}}}]}}"),
		Entry("in the Kubernetes form", "apiVersion: kuma.io/v1alpha1\nkind: MeshTimeout\nmetadata: {name: slow, uid: x}\n"+strings.TrimPrefix(timeout, "type: MeshTimeout\nname: slow\n")),
	)

	It("reads many documents of mixed forms", func() {
		Expect(asJSON("type: Mesh\nname: a\n---\n" + timeoutJSON + "\n{\"type\":\"Zone\",\"name\":\"east\"}\n")).To(Equal([]string{
			`{"type":"Mesh","name":"a"}`, timeoutJSON, `{"type":"Zone","name":"east"}`,
		}))
	})

	It("expands anchors and merge keys", func() {
		Expect(asJSON(`type: Dataplane
name: web
networking:
  address: 10.0.0.1
  inbound:
    - &first {port: 1, servicePort: 2, tags: &tags {kuma.io/service: web}}
    - {<<: *first, port: 3}
  outbound: [{port: 4, tags: *tags}]`)[0]).To(ContainSubstring(
			`{"tags":{"kuma.io/service":"web"},"port":3,"servicePort":2}],"outbound":[{"port":4,"tags":{"kuma.io/service":"web"}}]`))
	})

	It("takes either spelling of a protobuf field, and Go's durations", func() {
		Expect(asJSON(`{type: Dataplane, name: web, networking: {address: 10.0.0.1,
			inbound: [{port: "80", service_port: 81, serviceProbe: {interval: 1m}, health: {ready: yes}}]}}`)[0]).To(ContainSubstring(
			`{"port":80,"servicePort":81,"health":{"ready":true},"serviceProbe":{"interval":"60s"}}`))
	})

	It("names a namespaced object after its namespace, and finds its mesh in the label", func() {
		Expect(asJSON(`apiVersion: kuma.io/v1alpha1
kind: MeshService
metadata: {name: db, namespace: shop, labels: {kuma.io/mesh: prod}}
spec: {selector: {dataplaneTags: {app: db}}, ports: [{port: 5432}]}`)[0]).To(MatchJSON(`{
			"type": "MeshService", "mesh": "prod", "name": "db.shop",
			"labels": {"kuma.io/mesh": "prod", "kuma.io/display-name": "db", "k8s.kuma.io/namespace": "shop"},
			"spec": {"state": "Unavailable", "selector": {"dataplaneTags": {"app": "db"}}, "ports": [{"port": 5432, "appProtocol": "tcp"}]}}`))
	})

	It("reads a Kubernetes Secret", func() {
		Expect(asJSON("apiVersion: v1\nkind: Secret\ntype: system.kuma.io/secret\nmetadata: {name: key, namespace: x}\nstringData: {value: hi}")).To(
			Equal([]string{`{"type":"Secret","mesh":"default","name":"key","data":"aGk="}`}))
	})

	It("fills variables, and knows which were not asked for", func() {
		reader := readWith(manifest.Options{Mesh: "prod", Variables: map[string]string{"n": "fast", "spare": "x"}},
			strings.Replace(timeout, "slow", "{{ n }}", 1))
		Expect(reader.Documents()[0].Resource.Key).To(Equal(api.Key{Type: "MeshTimeout", Mesh: "prod", Name: "fast"}))
		Expect(reader.UnusedVariables()).To(Equal([]string{"spare"}))
	})

	It("reads the resource files of a folder and below, and no others", func() {
		dir := GinkgoT().TempDir()
		for name, text := range map[string]string{
			"a.yaml": "{type: Mesh, name: a}", "sub/b.JSON": `{"type":"Mesh","name":"b"}`, "README.md": "# no", ".git/c.yml": "no",
		} {
			Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)).To(Succeed())
			Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
		}
		reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
		Expect(reader.ReadPath(dir)).To(Succeed())
		Expect(reader.Diagnostics()).To(BeEmpty())
		Expect(reader.Documents()).To(HaveExactElements(HaveField("Resource.Name", "a"), HaveField("Resource.Name", "b")))
	})
})

var _ = Describe("bad input", func() {
	It("gives one error for one typo, with its place and a suggestion", func() {
		diagnostics := readWith(manifest.Options{}, strings.Replace(timeout, "requestTimeout", "requestTimout", 1)).Diagnostics()
		Expect(diagnostics).To(HaveLen(1))
		Expect(diagnostics[0].Annotated()).To(Equal(
			`in.yaml:9:11: spec.to[0].default.http: unknown field "requestTimout"; did you mean "requestTimeout"?
  9 |           requestTimout: 5s
    |           ^`))
	})

	It("reports every error of every document", func() {
		Expect(messages("type: Mesh\nname: [\n---\ntype: MeshTimout\n---\n" +
			strings.NewReplacer("slow", "Slow", "5s", "5 s", "kind: Mesh", "kind: Mseh").Replace(timeout) + "extra: 1\n")).To(HaveExactElements(
			HavePrefix("in.yaml:2:7: invalid YAML"),
			`in.yaml:4:1: type: unknown type "MeshTimout"; did you mean "MeshTimeout"?`,
			HavePrefix("in.yaml:7:1: name: must be lower-case"),
			`in.yaml:11:9: spec.to[0].targetRef.kind: unsupported value "Mseh"; did you mean "Mesh"?`,
			HavePrefix(`in.yaml:14:11: spec.to[0].default.http.requestTimeout: "5 s" is not a duration`),
			HavePrefix(`in.yaml:15:1: unknown field "extra"; expected one of type, name`),
		))
	})

	It("drops an unknown field with a warning when asked to", func() {
		reader := readWith(manifest.Options{WarnOfUnknownFields: true}, timeout+"extra: 1\n")
		Expect(reader.Documents()).To(HaveLen(1))
		Expect(reader.Diagnostics()).To(ConsistOf(HaveField("Severity", api.Warning)))
	})

	DescribeTable("names the place and the cause",
		func(text, message string) { Expect(messages(text)).To(ConsistOf(HavePrefix(message))) },
		Entry("a number for a string", "type: Mesh\nname: a\nlabels:\n  a.b/c: 1.10", "in.yaml:4:10: labels.a.b/c: must be a string, not a number; put it in quotes"),
		Entry("a label with dots", "type: Mesh\nname: a\nlabels:\n  a: b\n  a.b/c: '-'", "in.yaml:5:3: labels.a.b/c: a label's value"),
		Entry("a missing field", "type: MeshService\nname: a\nspec:\n  selector: {dataplaneTags: {}}\n  ports:\n  - name: x", "in.yaml:6:5: spec.ports[0].port: is required"),
		Entry("a missing dash", "type: MeshTimeout\nname: a\nspec:\n  to:\n    targetRef: {kind: Mesh}", "in.yaml:5:5: spec.to: must be a list, not an object"),
		Entry("a missing separator", "type: Mesh\nname: a\ntype: Mesh", "in.yaml:3:1: type: is already set on line 1; is a --- missing"),
		Entry("a resource defined twice", "{type: Mesh, name: a}\n---\n{type: Mesh, name: a}", "in.yaml:3:14: name: mesh/a is already defined at in.yaml:1"),
		Entry("a protobuf field in the Kubernetes form", "apiVersion: kuma.io/v1alpha1\nkind: Dataplane\nmetadata: {name: a}\nspec:\n  networking:\n    address: 0.0.0.0",
			"in.yaml:6:5: spec.networking.address: must be an address"),
		Entry("an octal look-alike", "{type: Dataplane, name: a, networking: {address: 10.0.0.1, admin: {port: 0755}}}", "in.yaml:1:74: networking.admin.port: must not start with 0"),
		Entry("a foreign manifest", "apiVersion: apps/v1\nkind: Deployment", "in.yaml:1:1: apiVersion: must be kuma.io/v1alpha1"),
		Entry("broken JSON", "{\"type\": \"Mesh\",\n \"name\": \"a\"", "in.yaml:2:13: invalid JSON: it ends before"),
		Entry("broken flow style", "{type: Mesh, name: *a}", "in.yaml:1:20: invalid YAML: no anchor"),
		Entry("a field in JSON", "{\"type\": \"Mesh\",\n \"name\": \"a\", \"mtsl\": {}}", `in.yaml:2:15: unknown field "mtsl"; did you mean "mtls"?`),
		Entry("a tab", "type: Mesh\nlabels:\n\ta: b", "in.yaml:3:1: invalid YAML: a tab cannot indent"),
		Entry("a no-break space", "type:\u00a0Mesh\nname: a", "in.yaml:1:1: invalid YAML: there is a no-break space"),
		Entry("Latin-1", "type: Mesh\n# caf\xe9\n", "in.yaml:2:1: this is not UTF-8 text"),
		Entry("plain words", "hello", "in.yaml:1:1: a resource must be an object, not a string"),
	)

	It("says how to fill a placeholder that was left", func() {
		Expect(messages("type: Mesh\nname: {{ mesh }}")).To(ConsistOf(ContainSubstring("set it with -v mesh=VALUE")))
	})

	DescribeTable("never shows a secret",
		func(text string) {
			diagnostics := readWith(manifest.Options{}, text).Diagnostics()
			Expect(diagnostics).NotTo(BeEmpty())
			Expect(fmt.Sprintf("%#v", diagnostics)).NotTo(ContainSubstring("hunter2"))
		},
		Entry("that is not base64", "type: Secret\nname: a\ndata: hunter2!"),
		Entry("under a misspelt key", "type: Secret\nname: a\ndaat: hunter2"),
		Entry("in broken YAML", "type: Secret\nname: a\ndata: \"hunter2"),
		Entry("beside another error in JSON", `{"type":"Secret","name":"A","data":"hunter2="}`),
	)

	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for c := 'b'; c <= 'k'; c++ {
		bomb += fmt.Sprintf("%c: &%c [%s]\n", c, c, strings.Repeat(fmt.Sprintf("*%c, ", c-1), 9))
	}
	longKey := strings.Repeat("k", 1000)
	It("does not add up keys that stand side by side", func() {
		for _, form := range []string{"%sa: 1\n%[1]sb:\n- 1\n%[1]sc: 1", "{%sa: 1, %[1]sb: [1], %[1]sc: 1}", "- %sa: 1\n- %[1]sb: 1\n- %[1]sc: 1"} {
			Expect(messages(fmt.Sprintf(form, longKey))).To(HaveEach(ContainSubstring("type: is required")))
		}
	})

	DescribeTable("refuses input past a limit",
		func(text func() string, limit string) {
			Expect(messages(text())).To(ConsistOf(ContainSubstring(limit)))
		},
		Entry("file size", func() string { return strings.Repeat("#", manifest.MaxInputSize+1) }, "limit of 32 MiB"),
		Entry("document size", func() string { return "a: " + strings.Repeat("x", manifest.MaxDocumentSize) }, "limit of 1 MiB"),
		Entry("document size in JSON", func() string { return `{"a":"` + strings.Repeat("x", manifest.MaxDocumentSize) + `"}` }, "limit of 1 MiB"),
		Entry("document size after aliases", func() string {
			return "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a, ", 20) + "]"
		}, "limit of 1 MiB"),
		Entry("nested JSON", func() string { return strings.Repeat("[", 10_000) }, "limit of 64 levels"),
		Entry("nested flow style", func() string { return "a: " + strings.Repeat("[", 10_000) }, "limit of 64 levels"),
		Entry("nested block style", func() string { return strings.Repeat("- ", 10_000) + "x" }, "limit of 64 levels"),
		Entry("alias expansion", func() string { return bomb }, "limit of 10000 values"),
		Entry("long keys in JSON", func() string { return strings.Repeat(`{"`+longKey+`":[`, 3) + "1" + strings.Repeat("]}", 3) }, "limit of 2048 bytes"),
		Entry("long keys in flow style", func() string { return strings.Repeat("{a: b, "+longKey+": [", 3) + "1" + strings.Repeat("]}", 3) }, "limit of 2048 bytes"),
		Entry("long keys in block style", func() string { return fmt.Sprintf("%s:\n- %[1]s:\n  - %[1]s: 1", longKey) }, "limit of 2048 bytes"),
		Entry("long keys through an alias", func() string { return fmt.Sprintf("a: &a {%s: {%[1]s: 1}}\n%[1]s: *a", longKey) }, "limit of 2048 bytes"),
		Entry("keys", func() string { return strings.Repeat("a: b\n", 10_001) }, "at most 10000 keys"),
		Entry("list items", func() string { return "a:\n" + strings.Repeat("-\n", 400_000) }, "at most 10000 keys and list items"),
	)

	It("stops collecting errors at the limit", func() {
		reader := readWith(manifest.Options{}, strings.Repeat("x\n---\n", 2*manifest.MaxErrors))
		Expect(reader.ErrorCount()).To(Equal(manifest.MaxErrors))
		Expect(reader.Diagnostics()[manifest.MaxErrors].Reason).To(Equal("stopped after 200 errors"))
	})
})
