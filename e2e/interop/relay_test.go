//go:build interop

package interop_test

import (
	"io"
	"net"
	"sync"

	. "github.com/onsi/ginkgo/v2"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// relay stands for the global's address, which can be moved under running zones.
type relay struct {
	URL string

	mu     sync.Mutex
	target string
	open   []net.Conn
}

func startRelay(target string) *relay {
	listener, port := testbed.Listen()
	r := &relay{URL: "grpc://" + testbed.Loopback(port), target: target}
	go func() {
		for {
			zone, err := listener.Accept()
			if err != nil {
				return
			}
			r.connect(zone)
		}
	}()
	DeferCleanup(func() { r.pointAt("") })
	return r
}

func (r *relay) connect(zone net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	global, err := net.Dial("tcp", r.target)
	if err != nil {
		_ = zone.Close()
		return
	}
	r.open = append(r.open, zone, global)
	for to, from := range map[net.Conn]net.Conn{zone: global, global: zone} {
		go func() {
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}()
	}
}

// pointAt cuts every connection, and sends new ones to target, or nowhere if it is empty.
func (r *relay) pointAt(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.open {
		_ = connection.Close()
	}
	r.target, r.open = target, nil
}
