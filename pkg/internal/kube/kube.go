// Package kube makes a Kubernetes cluster a source of a process's resources.
//
// The store stays the process's own. The leader among its replicas watches the cluster and
//   - writes custom resources, Secrets, Services and Pods into the store (intake),
//   - writes back where each change is (reporter), and
//   - shows what has no custom resource of its own as a read-only one (mirror).
//
// Every replica answers the webhooks and checks the tokens of Pods, without a cache.
// Nothing is written or deleted before every kind has been listed.
package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/buildinfo"
	"github.com/kds-mesh/kds/pkg/internal/process"
)

// author is who the history and the audit log name.
const author = "kubernetes"

// Cluster implements process.Cluster.
type Cluster struct {
	process.Host
	types    *api.Types
	kinds    kinds
	config   *rest.Config
	client   client.Client
	webhooks net.Listener
	// reviews has a place for each TokenReview that may be under way.
	reviews chan struct{}

	unlisted, refused prometheus.Gauge
	failures          prometheus.Counter
}

// Connect does not call the API server, so a process also starts while that is down.
func Connect(ctx context.Context, host process.Host) (c *Cluster, err error) {
	c = &Cluster{Host: host, types: host.Store.Snapshot().Types(), reviews: make(chan struct{}, concurrentReviews)}
	if c.isZone() && (c.Kubernetes.ProxyImage == "" || c.Kubernetes.ProxyXDSAddress == "") {
		return nil, errors.New("a zone on Kubernetes needs --proxy-image and --proxy-xds-server")
	}
	if c.config, err = clientConfig(c.Kubernetes.Kubeconfig); err != nil {
		return nil, err
	}
	c.config.Wrap(c.reportOutages)
	libraries := logr.FromSlogHandler(c.Logger.With("library", "kubernetes").Handler())
	klog.SetLogger(libraries)
	ctrllog.SetLogger(libraries)
	c.kinds = newKinds(c.types)
	if c.client, err = client.New(c.config, client.Options{Scheme: c.kinds.scheme, Mapper: c.kinds.mapper}); err != nil {
		return nil, err
	}
	if c.webhooks, err = c.listenForWebhooks(ctx); err != nil {
		return nil, err
	}
	c.unlisted = prometheus.NewGauge(prometheus.GaugeOpts{Name: "kds_kubernetes_unlisted", Help: "1 while the leader has yet to list the cluster, and takes nothing from it."})
	c.refused = prometheus.NewGauge(prometheus.GaugeOpts{Name: "kds_kubernetes_refused_objects", Help: "Objects of the cluster that are not accepted."})
	c.failures = prometheus.NewCounter(prometheus.CounterOpts{Name: "kds_kubernetes_failures_total", Help: "Calls to the API server that failed."})
	c.Metrics.MustRegister(c.unlisted, c.refused, c.failures)
	return c, nil
}

func clientConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig == "" {
		if config, err = rest.InClusterConfig(); err != nil {
			return nil, fmt.Errorf("--kubernetes outside a Pod needs --kubeconfig: %w", err)
		}
	} else if config, err = clientcmd.BuildConfigFromFlags("", kubeconfig); err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	// Writes go one at a time, and the API server has its own fairness.
	config.QPS, config.UserAgent = -1, "kds/"+buildinfo.Version()
	return config, nil
}

func (c *Cluster) isZone() bool { return c.Writer.Zone != "" }

// Lead lists the cluster anew in each term: what a replica had cached before may be older than what its predecessor wrote.
func (c *Cluster) Lead(ctx context.Context) error {
	c.unlisted.Set(1)
	defer c.unlisted.Set(0)
	defer c.refused.Set(0)
	v, err := c.newView()
	if err != nil {
		return err
	}
	in, shown, bundle := newIntake(v), newMirror(v), newBundleKeeper(v)
	status := newReporter(v, in.verdicts)
	if err := errors.Join(in.subscribe(ctx), v.noteEdits(ctx, shown.edited, status.edited), bundle.subscribe(ctx)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return v.cache.Start(ctx) })
	if v.cache.WaitForCacheSync(ctx) {
		c.Logger.Info("listed the cluster")
		c.unlisted.Set(0)
		for _, run := range []func(context.Context){in.run, in.sendEvents, shown.run, status.run, bundle.run} {
			group.Go(func() error { run(ctx); return nil })
		}
	}
	return group.Wait()
}

// fail reports a call to the API server that will be made again.
func (c *Cluster) fail(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		c.failures.Inc()
		c.Logger.LogAttrs(ctx, slog.LevelWarn, "cannot "+what+"; will try again", slog.Any("error", err))
	}
}
