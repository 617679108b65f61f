//go:build deploy

package dist_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("the version of a checkout is the one that Go stamps", func(history, pattern string) {
	both := strings.Fields(shell(GinkgoT().TempDir(), `
		mkdir module && cd module && git init -q
		echo 'module example.com/m' >go.mod && echo 'package main; func main() {}' >main.go
		commit() { git add -A && git commit -q --allow-empty -m "$1"; }
		commit first
		`+history+`
		"$ROOT/tools/version.sh"
		CGO_ENABLED=0 GOFLAGS='-trimpath -buildvcs=true' go build -o ../program
		go version -m ../program | awk '$1 == "mod" { print $3 }'`).OK())
	Expect(both).To(HaveExactElements(MatchRegexp("^"+pattern+"$"), "v"+both[0]))
},
	Entry("without a tag", "git tag nightly", `0\.0\.0-20240304050607-\w{12}`),
	Entry("at a release", "git tag v1.2.3-rc.1; git tag -a -m release v1.2.3", `1\.2\.3`),
	Entry("after releases", "git tag v1.2.10; commit second; git tag v1.2.9; commit third", `1\.2\.11-0\.20240304050607-\w{12}`),
	Entry("after a pre-release", "git tag v1.2.3-rc.1; commit second", `1\.2\.3-rc\.1\.0\.20240304050607-\w{12}`),
	Entry("with edits", "git tag v1.2.3; echo >>main.go", `1\.2\.3\+dirty`),
)
