package process

import (
	"context"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/httpapi"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/pkg/internal/xds"
)

// KubernetesConfig names a cluster that a process takes resources from.
type KubernetesConfig struct {
	// Connect is kubernetes.Connect, or nil for a process without a cluster.
	Connect Connector
	// Kubeconfig is a path. Empty means the cluster that the process runs in.
	Kubeconfig string
	// SystemNamespace holds Secrets, and what concerns more than one namespace.
	SystemNamespace string
	// WebhookAddress is the HOST:PORT that the API server dials, and WebhookName that of the webhook configurations.
	WebhookAddress, WebhookName string
	// WebhookClientCAFile, if set, has the authority of a certificate that the API server must show.
	WebhookClientCAFile string
	// ProxyImage has kdsctl and Envoy, and ProxyXDSAddress is where Pods reach the zone. Only a zone has them.
	ProxyImage, ProxyXDSAddress string
}

// Connector stands between a process and the Kubernetes libraries, which most programs need not link.
type Connector func(context.Context, Host) (Cluster, error)

// Host is a process as its cluster sees it.
type Host struct {
	*Process
	Role   httpapi.Role
	Writer *writes.Writer
	// AwaitRevision waits until a zone's proxies are configured from no earlier state.
	AwaitRevision func(context.Context, api.Revision) error
}

// Cluster is a process's work for Kubernetes.
type Cluster interface {
	// Serve runs on every replica, and Lead on one at a time.
	Serve(context.Context) error
	Lead(context.Context) error
	// Authenticating adds the tokens of Pods to those that next takes.
	Authenticating(next xds.Authenticator) xds.Authenticator
}

// ConnectCluster returns one that does nothing if the process has none.
func (p *Process) ConnectCluster(ctx context.Context, host Host) (Cluster, error) {
	if p.Kubernetes.Connect == nil {
		return noCluster{}, nil
	}
	host.Process, host.Writer.HasCluster = p, true
	return p.Kubernetes.Connect(ctx, host)
}

type noCluster struct{}

func (noCluster) Serve(context.Context) error                             { return nil }
func (noCluster) Lead(context.Context) error                              { return nil }
func (noCluster) Authenticating(next xds.Authenticator) xds.Authenticator { return next }
