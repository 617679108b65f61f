// Package freeport picks loopback ports for programs that must be told theirs in advance.
package freeport

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
)

// Below the range from which systems number outgoing connections, so that none takes a port before its owner does.
const first, count = 20_000, 12_000

// Picker gives each port once. Its zero value is ready, and it is safe for concurrent use.
type Picker struct {
	mu sync.Mutex
	// Each port's UDP twin stays bound, which keeps the Pickers of other processes off it.
	claims []net.PacketConn
}

// Pick returns a TCP port on 127.0.0.1 that is free now.
func (p *Picker) Pick() (netip.AddrPort, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range 1000 {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(first+rand.IntN(count)))
		claim, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		if err != nil {
			continue
		}
		p.claims = append(p.claims, claim)
		if listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address)); err == nil {
			return address, listener.Close()
		}
	}
	return netip.AddrPort{}, errors.New("found no free port on 127.0.0.1")
}

// Close lets others pick the ports again.
func (p *Picker) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, claim := range p.claims {
		_ = claim.Close() // nothing was written
	}
	p.claims = nil
}
