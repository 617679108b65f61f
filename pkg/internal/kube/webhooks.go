package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/internal/routes"
	"github.com/kds-mesh/kds/pkg/internal/ca"
	"github.com/kds-mesh/kds/pkg/internal/process"
)

// webhookTimeout is the longest that an API server waits for a webhook.
const webhookTimeout = 30 * time.Second

func (c *Cluster) listenForWebhooks(ctx context.Context) (net.Listener, error) {
	config := c.Authority.ServerConfig()
	if file := c.Kubernetes.WebhookClientCAFile; file != "" {
		pool, err := ca.ReadPool(file)
		if err != nil {
			return nil, fmt.Errorf("--webhook-client-ca-file: %w", err)
		}
		config.ClientCAs, config.ClientAuth = pool, tls.RequireAndVerifyClientCert
	}
	listener, err := c.Listen(ctx, "--webhook-addr", c.Kubernetes.WebhookAddress)
	if err != nil {
		return nil, err
	}
	return tls.NewListener(listener, config), nil
}

// Serve answers the webhooks until ctx ends.
func (c *Cluster) Serve(ctx context.Context) error {
	hooks := routes.NewMux(c.Logger, "webhooks")
	hooks.Handle("POST /validate", &admission.Webhook{Handler: admission.HandlerFunc(c.validate)})
	if c.isZone() {
		hooks.Handle("POST /inject", &admission.Webhook{Handler: admission.HandlerFunc(c.inject)})
	}
	server := &http.Server{
		Handler: hooks, ReadTimeout: webhookTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(c.Logger.Handler(), slog.LevelDebug),
	}
	return process.ServeHTTP(ctx, server, c.webhooks)
}

// bundleKeeper gives the cluster's webhook configurations the process's own CA.
type bundleKeeper struct {
	*view
	edited chan struct{}
}

func newBundleKeeper(v *view) *bundleKeeper { return &bundleKeeper{v, make(chan struct{}, 1)} }

type (
	validators = admissionregistrationv1.ValidatingWebhookConfiguration
	mutators   = admissionregistrationv1.MutatingWebhookConfiguration
)

func (k *bundleKeeper) subscribe(ctx context.Context) error {
	err := watch(ctx, k.view, &validators{}, func(_, _ *validators) { loop.Wake(k.edited) })
	if err == nil && k.isZone() {
		err = watch(ctx, k.view, &mutators{}, func(_, _ *mutators) { loop.Wake(k.edited) })
	}
	return err
}

func (k *bundleKeeper) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := keepBundle(ctx, k, &validators{}, func(v *validators) (hooks []*admissionregistrationv1.WebhookClientConfig) {
			for i := range v.Webhooks {
				hooks = append(hooks, &v.Webhooks[i].ClientConfig)
			}
			return hooks
		})
		if k.isZone() {
			err = errors.Join(err, keepBundle(ctx, k, &mutators{}, func(m *mutators) (hooks []*admissionregistrationv1.WebhookClientConfig) {
				for i := range m.Webhooks {
					hooks = append(hooks, &m.Webhooks[i].ClientConfig)
				}
				return hooks
			}))
		}
		var again <-chan time.Time
		if err != nil {
			k.fail(ctx, "give the webhooks their CA", err)
			again = time.After(retryDelay)
		}
		select {
		case <-ctx.Done():
		case <-k.edited:
		case <-again:
		}
	}
}

func keepBundle[T client.Object](ctx context.Context, k *bundleKeeper, cached T, hooksOf func(T) []*admissionregistrationv1.WebhookClientConfig) error {
	found, err := lookUp(ctx, k.cache, client.ObjectKey{Name: k.Kubernetes.WebhookName}, cached)
	if !found {
		k.Logger.Warn("the cluster lacks a webhook configuration, so objects are not checked or given a proxy", "type", fmt.Sprintf("%T", cached), "name", k.Kubernetes.WebhookName)
		return err
	}
	wanted, differs := cached.DeepCopyObject().(T), false
	for _, hook := range hooksOf(wanted) {
		differs, hook.CABundle = differs || !bytes.Equal(hook.CABundle, k.Authority.PEM()), k.Authority.PEM()
	}
	if !differs {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A strategic patch names only the bundles, so the other fields stay Helm's.
	return k.client.Patch(ctx, wanted, client.StrategicMergeFrom(cached))
}
