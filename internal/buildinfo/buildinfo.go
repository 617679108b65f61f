// Package buildinfo says which build of kds is running.
package buildinfo

import "runtime/debug"

const (
	module = "github.com/kds-mesh/kds"
	// unreleased is the version of a build that Go has stamped none on.
	unreleased = "0.0.0-dev"
)

// stamped is set by the linker in `make dist`, which so depends on no setting of Go's.
var stamped string

// Version is the version of the kds module in this program.
func Version() string {
	if stamped != "" {
		return stamped
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return unreleased
	}
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == module && len(m.Version) > 1 && m.Version[0] == 'v' {
			return m.Version[1:]
		}
	}
	return unreleased
}
