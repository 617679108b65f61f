//go:build deploy

// Package dist_test installs kds in each of the ways that a stranger would, for the platform that it runs on.
package dist_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
	"github.com/kds-mesh/kds/internal/checkout"
	"github.com/kds-mesh/kds/internal/child"
)

func TestDist(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "dist")
}

// shell runs a script in a folder, without the user's settings of kds, git and make. $ROOT is the checkout.
func shell(folder, script string, args ...string) testbed.Result {
	GinkgoHelper()
	root, err := checkout.Root()
	Expect(err).NotTo(HaveOccurred())
	var stdout, stderr strings.Builder
	command := exec.Command("/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Dir, command.Stdout, command.Stderr = folder, &stdout, &stderr
	command.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return slices.ContainsFunc([]string{"KDS_", "GIT_", "MAKE", "VERSION=", "SOURCE_DATE_EPOCH="}, func(prefix string) bool { return strings.HasPrefix(pair, prefix) })
	}), "ROOT="+root, "GIT_CONFIG_GLOBAL="+testbed.File("gitconfig", "[user]\nname = test\nemail = test@example.com\n"), "GIT_COMMITTER_DATE="+committed)
	exited, err := child.Start(command)
	Expect(err).NotTo(HaveOccurred())
	<-exited
	return testbed.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: command.ProcessState.ExitCode()}
}

// committed is the time of every commit here.
const committed = "2024-03-04T07:06:07+02:00"
