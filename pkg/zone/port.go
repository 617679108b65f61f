package zone

import (
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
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

// authenticateProxy is an xds.Authenticator.
func (z *zone) authenticateProxy(ctx context.Context, caller xds.Caller) (context.Context, error) {
	if z.Insecure {
		return ctx, nil
	}
	return z.Keyring.VerifyProxy(ctx, caller.Token, caller.Proxy)
}

func (z *zone) auditRefusal(caller xds.Caller, reason error) {
	request := "xDS"
	if caller.Proxy.Name != "" {
		request += " as " + caller.Proxy.String()
	}
	z.Audit.Record(context.Background(), auth.EventDenied, auth.Actor{Address: caller.Address}, slog.String("request", request), slog.String("reason", reason.Error()))
}
