package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kds-mesh/kds/pkg/cli/internal/sidecar"
	"github.com/kds-mesh/kds/pkg/internal/process"
)

// addKubernetesFlags returns a function that completes config once the flags are parsed. Connect may be nil.
func addKubernetesFlags(cmd *cobra.Command, config *process.KubernetesConfig, connect process.Connector, isZone bool) func() error {
	isWanted := cmd.Flags().Bool("kubernetes", false, "take resources from a Kubernetes cluster too")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&config.Kubeconfig, "kubeconfig", "", "`file` that names the cluster (default the one that this Pod is in)")
	flags.StringVar(&config.SystemNamespace, "system-namespace", "kuma-system", "`namespace` of Secrets, and of what concerns more than one namespace")
	flags.StringVar(&config.WebhookAddress, "webhook-addr", "127.0.0.1:5443", "`HOST:PORT` that the API server dials")
	flags.StringVar(&config.WebhookName, "webhook-name", "kds", "`name` of the webhook configurations, which are given this process's CA")
	flags.StringVar(&config.WebhookClientCAFile, "webhook-client-ca-file", "", "`file` with the CA of a client certificate that the API server must show")
	if isZone {
		flags.StringVar(&config.ProxyImage, "proxy-image", "", "`image` of the injected proxy, with kdsctl and Envoy")
		flags.StringVar(&config.ProxyXDSAddress, "proxy-xds-server", "", "`HOST:PORT` at which Pods reach this zone")
	}
	cmd.Flags().AddFlagSet(flags)
	return func() (err error) {
		if !*isWanted {
			flags.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					err = errors.Join(err, fmt.Errorf("--%s has no effect without --kubernetes", flag.Name))
				}
			})
			return err
		}
		if config.Connect = connect; connect == nil {
			return errors.New("--kubernetes: this program was built without package kubernetes")
		}
		if _, ok := sidecar.SplitAddresses(config.ProxyXDSAddress); !ok && config.ProxyXDSAddress != "" {
			return fmt.Errorf("--proxy-xds-server must be HOST:PORT, not %q", config.ProxyXDSAddress)
		}
		return nil
	}
}
