package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/cli/internal/sidecar"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

func newProxyPodCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pod NAME.NAMESPACE", Short: "Run the Envoy of a Kubernetes Pod, as the zone's webhook has it do", Args: cobra.ExactArgs(1),
		Long: "Run the Envoy of a Kubernetes Pod, as the zone's webhook has it do.\n\nIt calls no API: the zone makes the proxy of the Pod. On SIGTERM it drains, then stops Envoy.",
	}
	var config sidecar.PodConfig
	flags, pick, envoyPath, newLogger := cmd.Flags(), addProxyFlags(cmd), addEnvoyPathFlag(cmd), addLogFlags(cmd)
	xdsAddresses := flags.StringSlice("xds-server", nil, "`HOST:PORT` at which Envoy reaches the zone, or one for each replica")
	authority := flags.String("zone-ca", "", "the zone's CA, as `PEM`")
	isInsecure := flags.Bool("insecure", false, "plaintext and no token, for a zone with --insecure")
	flags.StringVar(&config.TokenFile, "proxy-token-file", "", "`file` with the token of the Pod's service account, which is read again as it is renewed")
	adminAddress, readyAddress := flags.String("admin-address", "127.0.0.1", "`IP` of the admin interface, which has no credentials"), flags.String("ready-address", "127.0.0.1", "`IP` of GET /ready, for probes")
	flags.Uint16Var(&config.AdminPort, "admin-port", 9901, "`port` of Envoy's admin interface")
	readyPort := flags.Uint16("ready-port", 9902, "`port` of GET /ready")
	flags.DurationVar(&config.DrainTime, "drain-time", 25*time.Second, "how long open requests and connections may go on, at a stop or when a listener changes")
	flags.UintVar(&config.Concurrency, "concurrency", 2, "Envoy's worker `threads`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		config.XDSAddress, config.Proxy = strings.Join(*xdsAddresses, ","), &api.Resource{Key: pick.keys(args[0])[0]}
		adminIP, adminErr := netip.ParseAddr(*adminAddress)
		readyIP, readyErr := netip.ParseAddr(*readyAddress)
		if err := errors.Join(adminErr, readyErr); err != nil {
			return fmt.Errorf("--admin-address and --ready-address must be IP addresses: %w", err)
		}
		if config.AdminIP, config.Ready = adminIP, netip.AddrPortFrom(readyIP, *readyPort); !*isInsecure {
			if config.Credentials = (&envoy.Credentials{CA: *authority}); *authority == "" || config.TokenFile == "" {
				return errors.New("--zone-ca and --proxy-token-file are needed")
			}
		}
		if config.Envoy, err = sidecar.FindEnvoy(*envoyPath); err != nil {
			return err
		}
		config.EnvoyLog, config.Logger = cmd.ErrOrStderr(), newLogger()
		return sidecar.RunInPod(cmd.Context(), config)
	}
	return cmd
}
