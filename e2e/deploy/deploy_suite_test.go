//go:build deploy

// Package deploy_test checks the files in deploy with the programs that read them.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var bed testbed.Testbed

func TestDeploy(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "deploy")
}

var _ = BeforeSuite(bed.Setup)

func tool(name, debianPackage string) string {
	GinkgoHelper()
	path, err := exec.LookPath(name)
	Expect(err).NotTo(HaveOccurred(), "install it, as from Debian's package %s", debianPackage)
	return path
}

// shipped returns a file of the checkout.
func shipped(name string) string {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join(bed.Root, name))
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

func write(path, content string) {
	GinkgoHelper()
	Expect(os.WriteFile(path+".new", []byte(content), 0o600)).To(Succeed())
	Expect(os.Rename(path+".new", path)).To(Succeed())
}
