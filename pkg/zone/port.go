package zone

import (
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/kumadp"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/pkg/internal/xds"
)

// portTLS is that of the xDS port. A proxy with one of kds's bootstraps trusts the
// zone's own CA and asks for it by name; any other gets what the API serves.
func (z *zone) portTLS() *tls.Config {
	if z.Insecure {
		return nil
	}
	own, config := z.Authority.ServerConfig(), z.TLS.Clone()
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == envoy.ZoneServerName {
			return own.GetCertificate(hello)
		}
		return z.TLS.GetCertificate(hello)
	}
	return config
}

// newHost returns what lets proxies in, with kds's tokens or Kuma's.
func (z *zone) newHost(writer *writes.Writer) *kumadp.Host {
	return kumadp.NewHost(kumadp.Config{
		Store: z.Store, Writer: writer, Insecure: z.Insecure, CA: z.Authority.PEM(), Keyring: z.Keyring, Audit: z.Audit, Logger: z.Logger,
		AwaitRevision: z.awaitRevision,
	})
}

// awaitRevision can be handed out before the proxies' server is made.
func (z *zone) awaitRevision(ctx context.Context, revision api.Revision) error {
	return z.proxies.AwaitRevision(ctx, revision)
}

func (z *zone) auditRefusal(caller xds.Caller, reason error) {
	request := "xDS"
	if caller.Proxy.Name != "" {
		request += " as " + caller.Proxy.String()
	}
	z.Audit.Record(context.Background(), auth.EventDenied, auth.Actor{Address: caller.Address}, slog.String("request", request), slog.String("reason", reason.Error()))
}
