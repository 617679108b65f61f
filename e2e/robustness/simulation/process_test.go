package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"syscall"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/internal/network"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/bolt"
)

// process is a whole global or zone, on a bbolt file that it opens anew at each start.
type process struct {
	dir, address string
	client       *client.Client
	run          func(ctx context.Context, data store.Store, onReady func()) error
	// failing is the share of commits that fail, in percent.
	failing atomic.Int32

	host   *host
	cancel context.CancelFunc
	ended  chan error
}

func (p *process) start(on *wires, types *api.Types) error {
	data, err := bolt.Open(p.dir, types)
	if err != nil {
		return err
	}
	p.host, p.ended = on.newHost(), make(chan error, 1)
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(network.With(context.Background(), p.host))
	ready := make(chan struct{})
	go func() {
		err := p.run(ctx, &faultyStore{data, p, p.host, ready}, func() { close(ready) })
		if p.host.isDead() {
			err = nil // whatever it says of the loss of its ports and its store
		} else {
			err = errors.Join(errors.New("a process has ended by itself"), err)
		}
		p.ended <- errors.Join(err, data.Close())
	}()
	select {
	case <-ready:
		return nil
	case err := <-p.ended:
		p.ended <- nil
		return err
	}
}

// kill takes the network and the store away first, so that the process cannot stop cleanly.
func (p *process) kill() error {
	if p.host == nil || p.host.isDead() {
		return nil
	}
	p.host.die()
	p.cancel()
	return <-p.ended
}

// faultyStore fails a transaction after it has run, as a disk does. It spares the start, which may fail by design.
type faultyStore struct {
	store.Store
	process *process
	host    *host
	ready   <-chan struct{}
}

func (s *faultyStore) Update(ctx context.Context, change func(store.Tx) error) (api.Revision, error) {
	return s.Store.Update(ctx, func(tx store.Tx) error { return cmp.Or(change(tx), s.failure()) })
}

func (s *faultyStore) failure() error {
	select {
	case <-s.ready:
		if s.host.isDead() || rand.Int32N(100) < s.process.failing.Load() {
			return syscall.EIO
		}
	default:
	}
	return nil
}

func (s *faultyStore) Status() store.Store {
	return &faultyStore{s.Store.Status(), s.process, s.host, s.ready}
}
