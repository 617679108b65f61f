package mux

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/kdspb"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/reconcile"
)

var errRestart = errors.New("the link was restarted")

// Dialer makes a connection to the global, adding its address and credentials to the options.
type Dialer func(options ...grpc.DialOption) (*grpc.ClientConn, error)

// ClientConfig sets up a zone's side.
type ClientConfig struct {
	Config
	Zone string
	Dial Dialer
	// Addresses is how many Dial goes through in turn. All are tried before any long wait. Zero means one.
	Addresses int
	// Admin may be nil: the global then cannot fetch proxies' admin output.
	Admin AdminHandler
	// Track may be nil: the global then never learns that a revision is live.
	Track Tracker
	// Advise may be nil. Given why no link came up, it returns what the operator can do, or "".
	Advise func(reason string) string
}

// Client is a zone's side of KDS. It is safe for concurrent use.
type Client struct {
	config ClientConfig
	end    *end

	mu sync.Mutex
	// current is the link that is up, or nil; last is then what there is to say.
	current *link
	last    Status
}

// NewClient returns a client that is not yet connected.
func NewClient(config ClientConfig) *Client {
	c := &Client{
		config: config, end: newEnd(config.Config, config.Zone, api.FlowUp, api.FlowDown|api.FlowAcross),
		last: Status{Peer: reconcile.GlobalPeer, Since: time.Now()},
	}
	c.end.track = config.Track
	c.end.exportLinks(func() []Status { return []Status{c.Status()} })
	return c
}

// Status returns the state of the link.
func (c *Client) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		return c.current.currentStatus()
	}
	return c.last
}

// Changed returns a channel that is closed when the status may have changed.
func (c *Client) Changed() <-chan struct{} { return c.end.changed.Next() }

// Restart ends the link if it is up, and makes a new one at once.
func (c *Client) Restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		c.current.fail(errRestart)
	}
}

// Run keeps the link up until ctx ends. It fails only if Dial does.
func (c *Client) Run(ctx context.Context) error {
	retries := newRetrySchedule(c.end.Limits, c.config.Addresses)
	pingAfter := c.end.Limits.Keepalive
	for ctx.Err() == nil {
		// Each link gets a new connection: the old one may be the reason that it failed.
		conn, err := c.dial(pingAfter)
		if err != nil {
			return err
		}
		began := time.Now()
		err = c.runLink(ctx, conn)
		// gRPC backs off like this itself, but only for the connection that is now given up.
		if strings.Contains(err.Error(), "too_many_pings") {
			pingAfter *= 2
			c.end.Logger.Warn("the global allows fewer pings than --keepalive asks for", "interval", pingAfter)
		}
		if errors.Is(err, errRestart) || time.Since(began) > retries.soundAfter && !errors.Is(err, errStalled) {
			retries.reset()
		}
		if waitToRetry(ctx, conn, retries.next()) {
			retries.reset()
		}
		_ = conn.Close() // fails only if closed already
	}
	return nil
}

func (c *Client) dial(pingAfter time.Duration) (*grpc.ClientConn, error) {
	limits := c.end.Limits
	return c.config.Dial(
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: limits.Keepalive}),
		grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(flowWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MaxMessageSize)),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: limits.Keepalive, Backoff: grpcbackoff.Config{
			BaseDelay: 2 * firstRetry, Multiplier: 1.6, Jitter: 0.2, MaxDelay: limits.ReconnectBackoff,
		}}),
	)
}

func (c *Client) runLink(ctx context.Context, conn *grpc.ClientConn) error {
	header := c.end.header.Copy()
	header.Set(clientIDKey, c.config.Zone)
	l := newLink(metadata.NewOutgoingContext(ctx, header), c.end, reconcile.GlobalPeer)
	var tasks sync.WaitGroup
	if err := c.start(l, conn, &tasks); err != nil {
		l.fail(c.withAdvice(err))
	}
	<-l.ctx.Done()
	tasks.Wait()
	cause := l.finish()
	ended := l.currentStatus()

	defer c.end.changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil && (c.current != nil || ended.Error != c.last.Error) {
		l.log.Warn("no link to the global; serving what is stored", "reason", ended.Error)
	}
	if c.current != nil {
		c.current, c.last = nil, ended
	}
	c.last.Error, c.last.Stalled = ended.Error, ended.Stalled
	return cause
}

func (c *Client) withAdvice(err error) error {
	if c.config.Advise == nil {
		return err
	}
	if advice := c.config.Advise(describeError(err)); advice != "" {
		return fmt.Errorf("%s (%s)", advice, describeError(err))
	}
	return err
}

// start opens the streams of a link and starts the tasks that serve them.
func (c *Client) start(l *link, conn *grpc.ClientConn, tasks *sync.WaitGroup) error {
	syncService, globalService := kdspb.NewKDSSyncServiceClient(conn), kdspb.NewGlobalKDSServiceClient(conn)
	up, err := handshake(l, syncService)
	if err != nil {
		return err
	}
	down, err := syncService.GlobalToZoneSync(l.ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.current = l
	c.mu.Unlock()
	c.end.changed.Notify()
	c.end.metrics.links.Inc()
	l.log.Info("connected to the global")

	run := func(task func() error) {
		tasks.Go(func() {
			if err := task(); err != nil {
				l.fail(err)
			}
		})
	}
	run(func() error {
		return runSender(l, func(p *part) error { return up.Send(p.response()) }, func(in *incoming) error { return up.RecvMsg(&in.request) })
	})
	run(func() error { return runReceiver(l, down) })
	if c.end.Features.HasFeature(features.ZonePingHealth) {
		run(func() error { return c.checkHealth(l.ctx, globalService) })
	}
	if c.config.Admin != nil {
		run(func() error { return c.answerQueries(l.ctx, ConfigDump, globalService.StreamXDSConfigs) })
		run(func() error { return c.answerQueries(l.ctx, Stats, globalService.StreamStats) })
		run(func() error { return c.answerQueries(l.ctx, Clusters, globalService.StreamClusters) })
	}
	return nil
}
