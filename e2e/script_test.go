package e2e_test

import (
	"fmt"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/rogpeppe/go-internal/testscript"
)

// Each script has a global of its own in KDS_API. "exits N COMMAND" checks an exit code.
var _ = Describe("the command lines", func() {
	scripts, _ := filepath.Glob("testdata/script/*.txtar")
	It("have scripts", func() { Expect(scripts).NotTo(BeEmpty()) })

	for _, script := range scripts {
		It("behave as in "+filepath.Base(script), func() {
			global := bed.Global()
			testscript.RunT(scriptT{}, testscript.Params{
				Files: []string{script}, RequireExplicitExec: true,
				Setup: func(env *testscript.Env) error {
					env.Vars = append(env.Vars, "PATH="+bed.Bin+":"+env.Getenv("PATH"), "HOME="+env.WorkDir, "GORACE=atexit_sleep_ms=0", "KDS_API="+global.URL)
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
			})
		})
	}
})

func exits(script *testscript.TestScript, _ bool, args []string) {
	if err := script.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
		script.Fatalf("wanted exit status %s, got %v", args[0], err)
	}
}

// scriptT runs a script within the current spec.
type scriptT struct{}

func (scriptT) Skip(args ...any)                        { Skip(fmt.Sprint(args...)) }
func (scriptT) Fatal(args ...any)                       { Fail(fmt.Sprint(args...)) }
func (scriptT) FailNow()                                { Fail("the script failed") }
func (scriptT) Log(args ...any)                         { GinkgoWriter.Println(args...) }
func (scriptT) Parallel()                               {}
func (scriptT) Verbose() bool                           { return false }
func (t scriptT) Run(_ string, body func(testscript.T)) { body(t) }
