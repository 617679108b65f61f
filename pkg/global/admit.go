package global

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/textfile"
	"github.com/kds-mesh/kds/pkg/internal/auth"
)

// authenticate admits a zone by its token or, if it has none, by the allow-list.
func (g *global) authenticate(ctx context.Context, zone string) (valid context.Context, err error) {
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		valid, err = g.Keyring.VerifyZone(ctx, strings.TrimPrefix(values[0], "Bearer "), zone)
	} else {
		valid, err = g.whileAdmitted(ctx, zone)
	}
	if err != nil {
		who := auth.Actor{Name: zone}
		if remote, ok := peer.FromContext(ctx); ok {
			who.Address = remote.Addr.String()
		}
		g.Audit.Record(ctx, auth.EventDenied, who, slog.String("request", "KDS"), slog.String("reason", err.Error()))
	}
	return valid, err
}

// whileAdmitted reads the allow-list from the store, not from a flag: a global
// that has lost its data then admits no Kuma zone, which its empty answers would wipe.
func (g *global) whileAdmitted(ctx context.Context, zone string) (context.Context, error) {
	isAdmitted := func(record *api.Resource) bool { return record != nil && record.Labels[api.AdmitLabel] == "true" }
	state := g.Store.Snapshot()
	if !isAdmitted(state.Get(zoneKey(zone))) {
		return nil, fmt.Errorf("zone %s has no token; on the global, run `kdsctl token create zone %s`, or for a Kuma zone `kdsctl zone admit %s`", zone, zone, zone)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ; isAdmitted(state.Get(zoneKey(zone))); state = g.Store.Snapshot() {
			select {
			case <-state.Next():
			case <-ctx.Done():
				return
			}
		}
		cancel(errors.New("the zone is no longer admitted without a token"))
	}()
	return ctx, nil
}

// Join implements httpapi.Role.
func (g *global) Join(globalURL string) (join auth.Join, err error) {
	if g.Insecure {
		return join, errors.New("this global runs with --insecure and takes no tokens; a zone joins with --name and --global grpc://HOST:PORT")
	}
	if join.Global = globalURL; globalURL == "" {
		if join.Global, err = g.advertisedURL(); err != nil {
			return join, err
		}
	}
	for address := range strings.SplitSeq(join.Global, ",") {
		if parsed, err := url.Parse(strings.TrimSpace(address)); err != nil || parsed.Scheme != "grpcs" || parsed.Port() == "" {
			return join, errors.New("the global's address must be grpcs://HOST:PORT")
		}
	}
	if g.TLSCertFile == "" {
		join.Pin = g.Authority.Pin()
	} else if g.config.TLSCAFile != "" {
		roots, err := textfile.Read(g.config.TLSCAFile)
		join.CA = string(roots)
		return join, err
	}
	return join, nil
}
