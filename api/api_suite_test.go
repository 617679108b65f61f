package api_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

func TestAPI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "api")
}

// read gives the reader a resource whose spec is the members of a YAML flow mapping.
func read(typ api.Type, members string) *manifest.Reader {
	GinkgoHelper()
	types := api.NewTypes()
	if !types.Get(typ).IsProtobuf() {
		members = "spec: {" + members + "}"
	}
	reader := manifest.NewReader(types, manifest.Options{})
	Expect(reader.Read("in.yaml", strings.NewReader("{type: "+string(typ)+", name: a, "+members+"}"))).To(Succeed())
	return reader
}

func problemsOf(typ api.Type, members string) api.Problems {
	GinkgoHelper()
	var problems api.Problems
	for _, diagnostic := range read(typ, members).Diagnostics() {
		problems = append(problems, diagnostic.Problem)
	}
	return problems
}

func resourceOf(typ api.Type, members string) *api.Resource {
	GinkgoHelper()
	reader := read(typ, members)
	Expect(reader.Documents()).To(HaveLen(1), "%v", reader.Diagnostics())
	return reader.Documents()[0].Resource
}
