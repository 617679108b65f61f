// Command kds-zone runs the control plane of one zone.
package main

import (
	"os"

	"github.com/kds-mesh/kds/pkg/cli"
	"github.com/kds-mesh/kds/pkg/kubernetes"
)

func main() { os.Exit(cli.Zone(kubernetes.Connect)) }
