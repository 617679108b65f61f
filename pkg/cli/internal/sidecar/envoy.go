package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/netip"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kds-mesh/kds/internal/child"
)

const (
	// quietTime covers the requests that callers had routed here before they acknowledged.
	quietTime   = 500 * time.Millisecond
	stopTimeout = 5 * time.Second
)

// notTrafficPattern matches the statistics of the admin port, and those that repeat a listener's for each thread.
var notTrafficPattern = regexp.MustCompile(`^\w+\.admin\.\w+$|\.(worker_\d+|main_thread)\.\w+$`)

// pollsFiles reports whether an Envoy is 1.40 or later. An earlier one refuses a bootstrap that asks it to.
func pollsFiles(program string) bool {
	output, _ := exec.Command(program, "--version").Output() // its start will say what is wrong with it
	_, version, _ := strings.Cut(string(output), "/")
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && (major > 1 || minor >= 40)
}

type envoyProcess struct {
	command *exec.Cmd
	exited  <-chan struct{}
	admin   netip.AddrPort
	http    *http.Client
}

func (s *sidecar) startEnvoy() (*envoyProcess, error) {
	if s.Credentials != nil && !pollsFiles(s.Envoy) {
		s.Credentials.RenewedCheck = 0
	}
	described, err := s.Bootstrap(s.Proxy)
	if err != nil {
		return nil, err
	}
	bootstrap, err := described.JSON() // holds no secret
	if err != nil {
		return nil, err
	}
	e := &envoyProcess{admin: netip.AddrPortFrom(s.AdminIP, s.AdminPort), http: &http.Client{Transport: &http.Transport{}, Timeout: stopTimeout}}
	if s.AdminIP.IsUnspecified() {
		e.admin = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), s.AdminPort)
	}
	e.command = exec.Command(s.Envoy, "--config-yaml", string(bootstrap), "--disable-hot-restart", "--log-level", "warn", //nolint:noctx // stop ends it
		"--concurrency", strconv.FormatUint(uint64(s.Concurrency), 10), "--drain-strategy", "immediate",
		"--drain-time-s", strconv.Itoa(int(math.Ceil(s.DrainTime.Seconds()))))
	e.command.Stdout, e.command.Stderr = s.EnvoyLog, s.EnvoyLog
	e.exited, err = child.Start(e.command)
	return e, err
}

// exitError is nil while Envoy runs.
func (e *envoyProcess) exitError() error {
	select {
	case <-e.exited:
		return fmt.Errorf("envoy has stopped by itself: %s", e.command.ProcessState)
	default:
		return nil
	}
}

func (e *envoyProcess) call(ctx context.Context, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+e.admin.String()+path, nil)
	if err != nil {
		return "", err
	}
	response, err := e.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s", path, response.Status)
	}
	return string(body), err
}

func (e *envoyProcess) isLive(ctx context.Context) bool {
	_, err := e.call(ctx, http.MethodGet, "/ready")
	return err == nil
}

// activity counts the open requests and TCP connections, and those there have been.
// It goes by no name, because those of an EnvoyConfig are the user's.
func (e *envoyProcess) activity(ctx context.Context) (open, total int64, err error) {
	stats, err := e.call(ctx, http.MethodGet, `/stats?usedonly&filter=^(listener|http|tcp)\..*\.downstream_(cx|rq)_(active|total)$`)
	// A listener counts all its connections, and an idle one of HTTP is no reason to wait.
	var tcp int64
	for line := range strings.Lines(stats) {
		name, digits, _ := strings.Cut(strings.TrimSpace(line), ": ")
		value, _ := strconv.ParseInt(digits, 10, 64) // these stats are all counts
		if notTrafficPattern.MatchString(name) {
			continue
		}
		switch scope, _, _ := strings.Cut(name, "."); scope + name[strings.LastIndex(name, "."):] {
		case "listener.downstream_cx_active":
			tcp += value
		case "http.downstream_cx_active":
			tcp -= value
		case "http.downstream_rq_active":
			open += value
		case "http.downstream_rq_total", "tcp.downstream_cx_total":
			total += value
		}
	}
	return open + max(tcp, 0), total, err
}

// drain returns when Envoy has been idle for a moment, or after limit.
func (e *envoyProcess) drain(ctx context.Context, limit time.Duration, log *slog.Logger) error {
	if _, err := e.call(ctx, http.MethodPost, "/drain_listeners?graceful&inboundonly&skip_exit"); err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	lastBusy, lastTotal := time.Now(), int64(0)
	err := poll(ctx, func() (bool, error) {
		open, total, err := e.activity(ctx)
		if open > 0 || total != lastTotal {
			lastBusy, lastTotal = time.Now(), total
		}
		return err != nil || time.Since(lastBusy) >= quietTime, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		log.Warn("the drain time is over; what is still open is cut", "drainTime", limit)
		return nil
	}
	return err
}

func (e *envoyProcess) stop() {
	e.http.CloseIdleConnections()
	_ = e.command.Process.Signal(syscall.SIGTERM) // fails only if it has ended
	select {
	case <-e.exited:
	case <-time.After(stopTimeout):
		_ = e.command.Process.Kill()
		<-e.exited
	}
}
