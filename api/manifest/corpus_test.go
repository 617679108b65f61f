package manifest_test

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/internal/legacy"
)

// KDS_CORPUS names a folder of real resource files, as <Type>/<file>.yaml, with
// the faulty ones listed in SCHEMA_MISMATCHES.tsv.
var _ = Describe("the corpus of real files", func() {
	corpus := os.Getenv("KDS_CORPUS")
	if corpus == "" {
		It("is checked when KDS_CORPUS is set", func() { Skip("KDS_CORPUS is not set") })
		return
	}
	types := api.NewTypes()
	files, _ := filepath.Glob(filepath.Join(corpus, "*", "*.yaml"))
	It("is there", func() { Expect(files).NotTo(BeEmpty()) })

	for _, file := range files {
		name, _ := filepath.Rel(corpus, file)
		descriptor := types.Get(api.Type(filepath.Dir(name)))
		It(name, func() {
			reader := manifest.NewReader(types, manifest.Options{})
			Expect(reader.ReadPath(file)).To(Succeed())
			if descriptor == nil {
				expectRetired(reader, api.Type(filepath.Dir(name)))
				return
			}
			faults := listedFaults(corpus, name)
			if len(faults) == 0 {
				Expect(reader.Documents()).To(HaveLen(1), "%v", reader.Diagnostics())
				expectReadsBack(descriptor, reader.Documents()[0].Resource, file)
			}
			for _, fault := range faults {
				Expect(refusedFields(reader)).To(ContainElement(HavePrefix(fault)), "%v", reader.Diagnostics())
			}
		})
	}
})

func expectRetired(reader *manifest.Reader, typ api.Type) {
	GinkgoHelper()
	var retired legacy.RetiredType
	Expect(legacy.RetiredTypes()).To(ContainElement(HaveField("Type", typ), &retired))
	Expect(reader.Documents()).To(BeEmpty())
	Expect(reader.Diagnostics()).To(ConsistOf(And(
		HaveField("Severity", api.Invalid), HaveField("Reason", HaveSuffix(retired.Replacement)),
	)))
}

func listedFaults(corpus, name string) []string {
	GinkgoHelper()
	table, err := os.ReadFile(filepath.Join(corpus, "SCHEMA_MISMATCHES.tsv"))
	Expect(err).NotTo(HaveOccurred())
	parser := csv.NewReader(bytes.NewReader(table))
	parser.Comma, parser.LazyQuotes = '\t', true
	rows, err := parser.ReadAll()
	Expect(err).NotTo(HaveOccurred())
	var fields []string
	for _, row := range rows {
		if row[0] == name {
			// The list has Kuma's paths, which skip a level in a permission's rules.
			fields = append(fields, strings.Replace(row[1], "].allow[", "].default.allow[", 1))
		}
	}
	return fields
}

func refusedFields(reader *manifest.Reader) []string {
	var fields []string
	for _, d := range reader.Diagnostics() {
		field := d.Field
		if unknown := regexp.MustCompile(`^unknown field "(.*?)"`).FindStringSubmatch(d.Reason); unknown != nil {
			field = strings.TrimPrefix(field+"."+unknown[1], ".")
		}
		if d.Severity == api.Invalid {
			fields = append(fields, field)
		}
	}
	return fields
}

// expectReadsBack follows a resource over the wire and out of the API, and
// looks for every value of the file in the result.
func expectReadsBack(descriptor *api.Descriptor, resource *api.Resource, file string) {
	GinkgoHelper()
	wire, err := resource.ToWire()
	Expect(err).NotTo(HaveOccurred())
	received, err := descriptor.FromWire(wire)
	Expect(err).NotTo(HaveOccurred())
	output, err := descriptor.Marshal(received)
	Expect(err).NotTo(HaveOccurred())

	again := readWith(manifest.Options{}, string(output))
	Expect(again.Documents()).To(HaveLen(1), "%v", again.Diagnostics())
	Expect(again.Documents()[0].Resource.SameContent(resource)).To(BeTrue())
	expectFitsSchema(descriptor, output)

	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	var written, read map[string]any
	Expect(yaml.Unmarshal(text, &written)).To(Succeed())
	Expect(yaml.Unmarshal(output, &read)).To(Succeed())
	if !descriptor.MeshScoped {
		delete(written, "mesh")
	}
	switch {
	case written["apiVersion"] == nil:
		expectHolds(read, written, "")
	case written["apiVersion"] == "v1":
		expectHolds(map[string]any{"value": read["data"]}, written["data"], "data")
	case descriptor.IsProtobuf():
		expectHolds(read, written["spec"], "spec")
	default:
		expectHolds(read["spec"], written["spec"], "spec")
	}
}

func expectHolds(read, written any, path string) {
	GinkgoHelper()
	switch written := written.(type) {
	case nil:
	case map[string]any:
		members, _ := read.(map[string]any)
		for key, value := range written {
			expectHolds(members[key], value, path+"."+key)
		}
	case []any:
		items, _ := read.([]any)
		Expect(items).To(HaveLen(len(written)), path)
		for i, item := range written {
			expectHolds(items[i], item, path)
		}
	case float64:
		Expect(read).To(BeNumerically("==", written), path)
	default:
		if read == nil { // protobuf's JSON leaves out zero values
			Expect(written).To(BeElementOf(false, uint64(0), "", "STRICT", "DELEGATED", "Disabled", "Ready"), path)
			return
		}
		Expect(read).To(Equal(written), path)
	}
}

func expectFitsSchema(descriptor *api.Descriptor, output []byte) {
	GinkgoHelper()
	text, err := manifest.Schema(descriptor)
	Expect(err).NotTo(HaveOccurred())
	schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	Expect(err).NotTo(HaveOccurred())
	compiler := jsonschema.NewCompiler()
	Expect(compiler.AddResource("schema.json", schema)).To(Succeed())
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(output))
	Expect(err).NotTo(HaveOccurred())
	Expect(compiler.MustCompile("schema.json").Validate(instance)).To(Succeed())
}
