// Command kds-global runs the global control plane.
package main

import (
	"os"

	"github.com/kds-mesh/kds/pkg/cli"
)

func main() { os.Exit(cli.Global()) }
