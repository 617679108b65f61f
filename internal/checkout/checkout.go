// Package checkout finds the root of the repository, for tests and the benchmark.
package checkout

import (
	"errors"
	"os"
	"path/filepath"
)

// Root walks up from the working directory. The path of a source file would not do, since -trimpath removes it.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "find-envoy.sh")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(err, errors.New("the working directory is not in a checkout of kds"))
}
