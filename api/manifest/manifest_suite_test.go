package manifest_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

func TestManifest(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "manifest")
}

func readWith(options manifest.Options, text string) *manifest.Reader {
	GinkgoHelper()
	reader := manifest.NewReader(api.NewTypes(), options)
	Expect(reader.Read("in.yaml", strings.NewReader(text))).To(Succeed())
	return reader
}

// messages returns the one-line diagnostics of a text.
func messages(text string) []string {
	GinkgoHelper()
	var lines []string
	for _, diagnostic := range readWith(manifest.Options{}, text).Diagnostics() {
		lines = append(lines, diagnostic.String())
	}
	return lines
}

// asJSON returns the resources of a valid text in the Universal form.
func asJSON(text string) []string {
	GinkgoHelper()
	reader := readWith(manifest.Options{}, text)
	Expect(reader.ErrorCount()).To(BeZero(), "%v", reader.Diagnostics())
	var forms []string
	for _, document := range reader.Documents() {
		form, err := api.NewTypes().Get(document.Resource.Type).Marshal(document.Resource)
		Expect(err).NotTo(HaveOccurred())
		forms = append(forms, string(form))
	}
	return forms
}
