package sidecar

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/atomicfile"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// DefaultTokenLifetime is long, because a proxy whose token has expired gets no more changes.
const DefaultTokenLifetime = 365 * 24 * time.Hour

func (o Options) tokenLifetime() time.Duration { return cmp.Or(o.TokenLifetime, DefaultTokenLifetime) }

// CreateToken has the zone issue a token for a proxy.
func (o Options) CreateToken(ctx context.Context, zone *client.Client, proxy api.Key) (rest.IssuedToken, error) {
	return zone.CreateToken(ctx, rest.TokenRequest{Grant: rest.ProxyGrant(proxy), ValidFor: o.tokenLifetime().String()})
}

// tokenCheck is how often Envoy looks for a renewed token, and how soon a failed renewal is tried again.
func (s *sidecar) tokenCheck() time.Duration {
	return min(max(s.tokenLifetime()/16, 100*time.Millisecond), 10*time.Minute)
}

// renewToken gives Envoy a new token, through a file, so that it is in no argument and no variable.
func (s *sidecar) renewToken(ctx context.Context) error {
	issued, err := s.CreateToken(ctx, s.Zone, s.Proxy.Key)
	if err != nil {
		return err
	}
	s.tokens = append(slices.DeleteFunc(s.tokens, func(t rest.Token) bool { return time.Now().After(t.Expires) }), issued.Token)
	return s.giveToken(issued.Secret)
}

func (s *sidecar) giveToken(token string) (err error) {
	if s.Transport != envoy.Files {
		var content []byte
		if content, err = envoy.TokenResponse(token); err == nil {
			err = atomicfile.Write(s.tokenFile(), content)
		}
	}
	if err == nil {
		s.token.Store(&token)
	}
	return err
}

func (s *sidecar) tokenFile() string { return filepath.Join(string(s.Folder), "token.json") }

// keepToken renews the token at half its lifetime. The old one is left to
// expire, when Envoy reconnects with the new one and keeps its configuration.
func (s *sidecar) keepToken(ctx context.Context) {
	for wait := s.tokenLifetime() / 2; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		err := s.renewToken(attempt)
		cancel()
		if wait = s.tokenLifetime() / 2; err != nil {
			wait = s.tokenCheck()
			s.Logger.Warn("could not renew the proxy's token; once it expires, the proxy gets no more changes", "expires", s.tokens[len(s.tokens)-1].Expires, "error", err)
		}
	}
}

func (s *sidecar) revokeTokens(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	for _, token := range s.tokens {
		if err := s.Zone.RevokeToken(ctx, token.ID); err != nil && !client.HasStatus(err, http.StatusNotFound) {
			s.Logger.Warn("could not revoke the proxy's token; revoke it once the zone is back", "token", token.ID, "error", err)
		}
	}
}
