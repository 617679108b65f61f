// Package kumadp serves Kuma's kuma-dp: it answers its request for a bootstrap, lets
// its Envoy in with a token of Kuma's, and keeps the resource that it carries in the
// store for as long as it runs.
//
// A token of Kuma's may be for many proxies, and is bound to what their resources
// say. So it is checked again whenever its proxy, its key or the revocations change.
package kumadp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/kumatoken"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

// Config sets up a Host.
type Config struct {
	Store  store.Store
	Writer *writes.Writer
	// Insecure asks for no token.
	Insecure bool
	// CA is the PEM of the zone's own authority.
	CA []byte
	// Keyring checks the tokens that are not Kuma's.
	Keyring *auth.Keyring
	Audit   *auth.Audit
	// AwaitRevision waits until proxies are configured from no earlier state.
	AwaitRevision func(context.Context, api.Revision) error
	Logger        *slog.Logger
}

// Host is safe for concurrent use.
type Host struct {
	Config
	wake chan struct{}
	// deleting is held while a proxy is deleted, and shared while one comes in.
	deleting sync.RWMutex

	mu sync.Mutex
	// sessions are filed under their proxy, and under each Secret that their token rests on.
	sessions map[api.Key]map[*session]bool
	// doubtful are the proxies that may be due for deletion.
	doubtful map[api.Key]bool
}

// NewHost returns the host of a zone.
func NewHost(config Config) *Host {
	return &Host{Config: config, wake: make(chan struct{}, 1), sessions: map[api.Key]map[*session]bool{}, doubtful: map[api.Key]bool{}}
}

var (
	errUnknownProxy = errors.New("the zone has no such proxy, and the caller carries none")
	errOwnToken     = errors.New("a token of kds may not write its proxy: apply the resource and start kuma-dp with --name, or use a token from `kumactl generate`")
)

// invalidError is a fault of the resource that a proxy carries, not of its token.
type invalidError struct{ error }

// applicant is a caller whose token has been checked.
type applicant struct {
	xds.Caller
	// token is nil unless it is Kuma's, and carried unless it brings its resource.
	token   *kumatoken.Token
	carried *api.Resource
}

// Authenticate is the xds.Authenticator of a zone. It stores the resource that the caller carries.
func (h *Host) Authenticate(ctx context.Context, caller xds.Caller) (context.Context, error) {
	text := caller.Node.GetMetadata().GetFields()[envoy.ResourceField].GetStringValue()
	ctx, a, err := h.examine(ctx, caller, text)
	if err != nil || a.token == nil && a.carried == nil {
		return ctx, err
	}
	s := h.open(ctx, a)
	if err := h.admit(s, a); err != nil {
		s.end(err)
		return nil, err
	}
	return s, nil
}

func (h *Host) admit(s *session, a applicant) error {
	if a.carried != nil {
		if err := h.register(s, a); err != nil {
			return err
		}
	}
	// The name may have been another proxy's a moment ago.
	state := h.Store.Snapshot()
	if state.Get(a.Proxy) == nil {
		return errUnknownProxy
	}
	if s.Err() != nil {
		return context.Cause(s)
	}
	return h.AwaitRevision(s, state.Cursor().Revision)
}

// examine reads the carried resource only once the token has passed. The context ends when one of kds's own tokens lapses.
func (h *Host) examine(ctx context.Context, caller xds.Caller, text string) (_ context.Context, a applicant, err error) {
	a.Caller = caller
	switch {
	case h.Insecure:
	case kumatoken.IsKumas(caller.Token):
		a.token, err = kumatoken.Verify(h.Store.Snapshot(), caller.Token, caller.Proxy, h.Writer.Zone)
	default:
		if ctx, err = h.Keyring.VerifyProxy(ctx, caller.Token, caller.Proxy); err == nil && text != "" {
			err = errOwnToken
		}
	}
	if err == nil && text != "" {
		a.carried, err = h.read(text, caller.Proxy)
	}
	// Both, so that a token neither takes over another's name nor gives itself other tags.
	for _, version := range []*api.Resource{h.Store.Snapshot().Get(caller.Proxy), a.carried} {
		if err == nil && version != nil {
			err = a.allows(version)
		}
	}
	return ctx, a, err
}

func (a applicant) allows(proxy *api.Resource) error {
	if a.token == nil {
		return nil
	}
	return a.token.Allows(proxy)
}

func (h *Host) read(text string, proxy api.Key) (*api.Resource, error) {
	state := h.Store.Snapshot()
	reader := manifest.NewReader(state.Types(), manifest.Options{Mesh: proxy.Mesh, WarnOfUnknownFields: true})
	if err := reader.Read("the carried resource", strings.NewReader(text)); err != nil {
		return nil, invalidError{err}
	}
	var faults []error
	for _, diagnostic := range reader.Diagnostics() {
		if diagnostic.Severity == api.Invalid {
			faults = append(faults, errors.New(diagnostic.String()))
		}
	}
	if len(faults) > 0 {
		return nil, invalidError{errors.Join(faults...)}
	}
	if documents := reader.Documents(); len(documents) != 1 || documents[0].Resource.Key != proxy {
		return nil, invalidError{fmt.Errorf("the carried resource must be %s, and no other", proxy)}
	}
	carried := reader.Documents()[0].Resource.Clone()
	carried.Labels[api.CarriedLabel] = "true"
	return carried, nil
}

func (h *Host) register(ctx context.Context, a applicant) error {
	revision, results, err := h.Writer.Apply(ctx, []*api.Resource{a.carried}, writes.Options{Authorize: a.allows})
	if err != nil || results[0].Outcome == store.Unchanged {
		return err
	}
	actor := auth.Actor{Name: a.Proxy.String(), Address: a.Address}
	if a.token != nil {
		actor.TokenID = a.token.ID
	}
	h.audit(ctx, actor, results[0], revision)
	for _, warning := range append(h.Store.Snapshot().Types().Get(a.Proxy.Type).Validate(a.carried), results[0].Warnings...) {
		h.Logger.Warn("a proxy carries a setting that needs a look", "proxy", a.Proxy, "problem", warning.String())
	}
	return nil
}

func (h *Host) audit(ctx context.Context, actor auth.Actor, result writes.Result, revision api.Revision) {
	h.Audit.RecordWrite(ctx, actor, result.Key.String(), string(result.Outcome), revision)
}
