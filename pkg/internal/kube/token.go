package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/xds"
	"github.com/kds-mesh/kds/store"
)

const (
	// tokenAudience keeps the token from being of use at the API server, and the API server's from being of use here.
	tokenAudience     = "kds"
	concurrentReviews = 16
	// podPatience is how long a proxy waits for the intake to store its Pod.
	podPatience = 5 * time.Second

	podUIDExtra = "authentication.kubernetes.io/pod-uid"
)

var errPodGone = errors.New("the proxy is no longer that of the token's Pod")

type accountClaims struct {
	jwt.RegisteredClaims
	Kubernetes *struct{} `json:"kubernetes.io"`
}

// Authenticating takes the tokens of service accounts, and leaves all others to next.
func (c *Cluster) Authenticating(next xds.Authenticator) xds.Authenticator {
	return func(ctx context.Context, caller xds.Caller) (context.Context, error) {
		var claims accountClaims
		if _, _, err := jwt.NewParser().ParseUnverified(caller.Token, &claims); err != nil || claims.Kubernetes == nil || c.Insecure {
			return next(ctx, caller)
		}
		uid, err := c.review(ctx, caller.Token)
		if err != nil {
			return nil, err
		}
		if err := c.awaitPod(ctx, caller.Proxy, uid); err != nil {
			return nil, err
		}
		s := &podSession{store: c.Store, proxy: caller.Proxy, uid: uid}
		s.Context, s.end = context.WithCancelCause(ctx)
		if claims.ExpiresAt != nil {
			expiry := time.AfterFunc(time.Until(claims.ExpiresAt.Time), func() { s.end(auth.ErrExpired) })
			context.AfterFunc(s.Context, func() { expiry.Stop() })
		}
		return s, nil
	}
}

// review returns the UID of the Pod that a token is bound to. A token of the account alone would open every Pod that shares it.
func (c *Cluster) review(ctx context.Context, token string) (uid string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case c.reviews <- struct{}{}:
		defer func() { <-c.reviews }()
	case <-ctx.Done():
		return "", errors.New("too many tokens are waiting for the API server")
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{tokenAudience}}}
	if err := c.client.Create(ctx, review); err != nil {
		c.fail(ctx, "have a token reviewed", err)
		return "", errors.New("the API server cannot be asked about the token")
	}
	switch status := review.Status; {
	case !status.Authenticated || !slices.Contains(status.Audiences, tokenAudience):
		return "", errors.New("the API server does not take the token for the audience " + tokenAudience)
	case len(status.User.Extra[podUIDExtra]) != 1:
		return "", errors.New("the token is bound to no Pod")
	default:
		return status.User.Extra[podUIDExtra][0], nil
	}
}

func (c *Cluster) awaitPod(ctx context.Context, proxy api.Key, uid string) error {
	patience := time.After(podPatience)
	for {
		state := c.Store.Snapshot()
		if isOfPod(state.Get(proxy), uid) {
			return c.AwaitRevision(ctx, state.Cursor().Revision)
		}
		select {
		case <-state.Next():
		case <-ctx.Done():
			return ctx.Err()
		case <-patience:
			return fmt.Errorf("%s is not the proxy of the token's Pod; if it should be, see the Pod's events", proxy)
		}
	}
}

// podSession is the context of one admitted stream.
type podSession struct {
	context.Context //nolint:containedctx // it is a context
	end             context.CancelCauseFunc
	store           store.Store
	proxy           api.Key
	uid             string
}

// Err is asked before each send, so the stream gets nothing of another Pod that has taken the name.
func (s *podSession) Err() error {
	if proxy := s.store.Snapshot().Get(s.proxy); proxy != nil && !isOfPod(proxy, s.uid) {
		s.end(errPodGone)
	}
	return s.Context.Err()
}
