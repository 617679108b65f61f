// Package kubernetes lets a global or a zone take resources from a Kubernetes cluster.
//
// Set [Connect] in the Kubernetes field of its configuration. It is a package apart
// so that a program that does not need it links no Kubernetes library.
package kubernetes

import (
	"context"

	"github.com/kds-mesh/kds/pkg/internal/kube"
	"github.com/kds-mesh/kds/pkg/internal/process"
)

// Config names a cluster, and says how it reaches the process.
type Config = process.KubernetesConfig

// Connect is the value of Config.Connect. It also sends the logs of
// klog and controller-runtime, which are global, to the process's logger.
func Connect(ctx context.Context, host process.Host) (process.Cluster, error) {
	return kube.Connect(ctx, host)
}
