package testbed

import (
	"fmt"

	. "github.com/onsi/gomega"
)

// Exit matches the Result of a command by its code, and by patterns in all that it printed.
func Exit(code int, patterns ...string) OmegaMatcher {
	matchers := []OmegaMatcher{HavePrefix(fmt.Sprintf("exit %d\n", code))}
	for _, pattern := range patterns {
		matchers = append(matchers, MatchRegexp(pattern))
	}
	return WithTransform(func(r Result) string { return fmt.Sprintf("exit %d\n%s%s", r.Code, r.Stdout, r.Stderr) }, And(matchers...))
}
