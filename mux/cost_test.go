package mux_test

import (
	"context"
	"net"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/mux"
)

// frameTap keeps what the global writes to its one connection.
type frameTap struct {
	net.Listener
	mu      sync.Mutex
	written []byte
}

type tappedConn struct {
	net.Conn
	tap *frameTap
}

func (t *frameTap) Accept() (net.Conn, error) {
	conn, err := t.Listener.Accept()
	return tappedConn{conn, t}, err
}

func (c tappedConn) Write(data []byte) (int, error) {
	c.tap.mu.Lock()
	c.tap.written = append(c.tap.written, data...)
	c.tap.mu.Unlock()
	return c.Conn.Write(data)
}

type frames struct {
	Data, Bytes, Other int
}

// take counts the HTTP/2 frames since the last call.
func (t *frameTap) take() (f frames) {
	const headerSize, dataFrame = 9, 0
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.written) > 0 {
		size := int(t.written[0])<<16 | int(t.written[1])<<8 | int(t.written[2])
		if t.written[3] == dataFrame {
			f.Data, f.Bytes = f.Data+1, f.Bytes+size
		} else {
			f.Other++
		}
		t.written = t.written[headerSize+size:]
	}
	return f
}

var _ = Describe("The cost of a change", func() {
	var g *global
	var east *zone
	BeforeEach(func() { g, east = newGlobal(), newZone("east") })

	It("is one frame of little more than the resource, and no ping", func() {
		const edits = 10
		tap := &frameTap{Listener: listen()}
		g.put(timeouts("other", 20)...)
		g.Limits.Keepalive, east.Limits.Keepalive, east.Features = never, never, supportedBut(features.ZonePingHealth)
		g.Server = mux.NewServer(mux.ServerConfig{Config: g.Config})
		background(func(ctx context.Context) error { return g.Serve(ctx, tap) })
		settle(g, east.start(tap.Addr().String()))
		// The verdict on the insights is all that may still be on its way.
		Eventually(east.Status).Should(HaveField("Responses.Acknowledged", BeEquivalentTo(2)))
		tap.take()
		for i := range edits {
			g.put(timeout("slow", i+1))
			settle(g, east)
		}
		Expect(tap.take()).To(And(HaveField("Data", edits), HaveField("Other", 0), HaveField("Bytes", BeNumerically("<", edits*600))))
	})

	It("is no message to other zones if only a status has changed", func() {
		web, west := service("web"), newZone("west")
		west.put(web)
		settle(g.start(), west.start(g.address))
		settle(g, east.start(g.address))
		revision, sent := g.revision(), g.east().Responses.Sent
		web = web.Clone()
		web.Status = &api.MeshServiceStatus{DataplaneProxies: api.ProxyCounts{Total: 3}}
		west.put(web)
		settle(g, west)
		settle(g, east)
		Expect(g.revision()).To(Equal(revision + 1))
		Expect(g.east().Responses.Sent).To(Equal(sent))
	})
})
