// Command kdsctl manages resources, zones, proxies and tokens.
package main

import (
	"os"

	"github.com/kds-mesh/kds/pkg/cli"
)

func main() { os.Exit(cli.Kdsctl()) }
