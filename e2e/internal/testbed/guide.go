package testbed

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// RunGuide runs the sh blocks of a page in docs, on free ports. They must succeed and
// print each of the page's text blocks. It returns all that they printed.
func (t *Testbed) RunGuide(page string) string {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join(t.Root, "docs", page))
	Expect(err).NotTo(HaveOccurred())
	blocks, ports := map[string][]string{}, map[string]string{}
	for _, match := range regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks[match[1]] = append(blocks[match[1]], match[2])
	}
	script := regexp.MustCompile(`\b[5689]\d{3}\b`).ReplaceAllStringFunc(strings.Join(blocks["sh"], ""), func(port string) string {
		if ports[port] == "" {
			ports[port] = strconv.Itoa(t.Port())
		}
		return ports[port]
	})
	shell := t.Start("/bin/bash", nil, "-e", "-c", "cd "+GinkgoT().TempDir()+"\n"+script)
	// The shell leads a process group, which holds all that it starts.
	DeferCleanup(func() { _ = syscall.Kill(-shell.PID(), syscall.SIGKILL) })
	Eventually(shell.HasExited).WithTimeout(maxLoadTime).Should(BeTrue())
	Expect(shell.Wait()).To(BeZero())
	Expect(blocks["text"]).NotTo(BeEmpty())
	for _, output := range blocks["text"] {
		Expect(shell.Log()).To(ContainSubstring(output))
	}
	return shell.Log()
}
