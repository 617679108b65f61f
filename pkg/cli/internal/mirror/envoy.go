package mirror

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

const statsPage = `/stats?usedonly&filter=(version_text|update_rejected|update_failure|warming_clusters)$`

var versionPattern = regexp.MustCompile(`"version": *"[^"/]*/(\d+\.\d+\.\d+)`)

// Envoy is the one that reads the files.
type Envoy struct {
	// Page returns a page of its admin port.
	Page func(ctx context.Context, path string) (string, error)
	Log  *Log
}

// awaitVersion waits until Envoy has started.
func (e *Envoy) awaitVersion(ctx context.Context) (*corev3.Node_UserAgentBuildVersion, error) {
	for {
		// While it initializes, it may not yet watch the listeners' file.
		if info, err := e.Page(ctx, "/server_info"); err == nil && !strings.Contains(info, `INITIALIZING"`) {
			version := &typev3.SemanticVersion{}
			if match := versionPattern.FindStringSubmatch(info); match != nil {
				_, _ = fmt.Sscanf(match[1], "%d.%d.%d", &version.MajorNumber, &version.MinorNumber, &version.Patch) // the pattern holds three numbers
			}
			return &corev3.Node_UserAgentBuildVersion{UserAgentBuildVersion: &corev3.BuildVersion{Version: version}}, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(warmingCheck):
		}
	}
}

// statistics is all that Envoy tells of its subscriptions to files.
type statistics struct {
	// versions are those that it runs.
	versions map[string]bool
	// rejections are counters by their names.
	rejections map[string]uint64
	warming    bool
}

func (e *Envoy) stats(ctx context.Context) (statistics, error) {
	page, err := e.Page(ctx, statsPage)
	s := statistics{versions: map[string]bool{}, rejections: map[string]uint64{}}
	for line := range strings.Lines(page) {
		i := strings.LastIndex(line, ": ")
		if i < 0 {
			continue
		}
		name, value := line[:i], strings.TrimSpace(line[i+2:])
		switch {
		case strings.HasSuffix(name, ".version_text"):
			s.versions[strings.Trim(value, `"`)] = value != `""`
		case name == "cluster_manager.warming_clusters":
			s.warming = value != "0"
		case strings.HasPrefix(name, "cluster.") && strings.HasSuffix(name, ".update_failure"): // counts failures of DNS too
		default:
			s.rejections[name], _ = strconv.ParseUint(value, 10, 64) // these are all counts
		}
	}
	return s, err
}

// statsAfterReload returns them as they are once Envoy has read what was renamed before the call.
// One thread serves its files and its admin port, so that is done by the time of a second request.
func (e *Envoy) statsAfterReload(ctx context.Context) (statistics, error) {
	if _, err := e.Page(ctx, "/hot_restart_version"); err != nil {
		return statistics{}, err
	}
	return e.stats(ctx)
}

func (s statistics) rejectedSince(before statistics) map[envoy.Type]bool {
	types := map[envoy.Type]bool{}
	for name, count := range s.rejections {
		if count <= before.rejections[name] {
			continue
		}
		for prefix, t := range map[string]envoy.Type{
			"cluster_manager.cds.": cds, "cluster.": envoyproto.Endpoints, "sds.": envoyproto.Secret,
			"listener_manager.lds.": lds, "http.": envoyproto.Route, "extension_config_discovery.": envoyproto.Extension,
		} {
			if strings.HasPrefix(name, prefix) {
				types[t] = true
			}
		}
	}
	return types
}

// Log takes Envoy's output, which alone says why a file was rejected. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	tail []byte
}

// reasonPattern runs to the next entry of the log: Envoy prints an invalid message over many lines, and then what is wrong with it.
var reasonPattern = regexp.MustCompile(`(?s)Filesystem config update (?:rejected|failure): (.*?)\n+(?:\[\d{4}-|$)`)

// Write implements io.Writer.
func (l *Log) Write(p []byte) (int, error) {
	const kept = 64 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(len(l.tail)-kept, 0):]
	return len(p), nil
}

func (l *Log) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = nil
}

// reason waits a little, because the line may still be in the pipe.
func (l *Log) reason(ctx context.Context) string {
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		l.mu.Lock()
		match := reasonPattern.FindSubmatch(l.tail)
		l.mu.Unlock()
		if match != nil {
			return strings.ToValidUTF8(string(match[1]), "?")
		}
	}
	return "Envoy has not taken the file; its log says why"
}
