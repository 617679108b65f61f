package replicas

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"sync"
	"time"

	"github.com/kds-mesh/kds/internal/broadcast"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/progress"
)

// settleTime lets a burst of changes pass before it is posted, so that posting does not slow it.
const settleTime = 10 * time.Millisecond

// Posts are in gob, which takes the types of other packages as they are, and bears fields that come and go between releases.
func encode[T any](value T) ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(value)
	return encoded.Bytes(), err
}

func decode[T any](encoded []byte) (*T, error) {
	value := new(T)
	return value, gob.NewDecoder(bytes.NewReader(encoded)).Decode(value)
}

// topic is one kind of post. It is safe for concurrent use.
type topic[T any] struct {
	group *Group
	name  string

	mu sync.Mutex
	// current holds until changed is closed.
	current []report[T]
	changed <-chan struct{}
}

// report is the post of another replica. It must not be changed.
type report[T any] struct {
	seat    int64
	leads   bool
	value   *T
	encoded []byte
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// reports decodes a post only when it is first asked for.
func (t *topic[T]) reports() []report[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed != nil && !isClosed(t.changed) {
		return t.current
	}
	earlier := t.current
	t.current, t.changed = nil, t.group.store.Changed()
	for _, peer := range t.group.store.Peers() {
		latest := report[T]{seat: peer.Seat, leads: peer.Leads, encoded: peer.Posts[t.name]}
		if latest.encoded == nil {
			continue
		}
		for _, old := range earlier {
			if old.seat == latest.seat && bytes.Equal(old.encoded, latest.encoded) {
				latest.value = old.value
			}
		}
		if latest.value == nil {
			var err error
			if latest.value, err = decode[T](latest.encoded); err != nil {
				t.group.log.Error("cannot read what another replica has posted", "topic", t.name, "error", err)
				continue
			}
		}
		t.current = append(t.current, latest)
	}
	return t.current
}

// ofLeader returns the post of another replica that leads, or nil.
func (t *topic[T]) ofLeader() *report[T] {
	if reports := t.reports(); len(reports) > 0 && reports[0].leads {
		return &reports[0]
	}
	return nil
}

// publishing returns a task that keeps the own post current while there is anybody to read it.
func (t *topic[T]) publishing(changed func() <-chan struct{}, compose func() *T) Task {
	return func(ctx context.Context) error {
		shared := t.group.store
		defer shared.Post(t.name, nil)
		for ctx.Err() == nil {
			next, began := shared.Changed(), time.Now()
			var encoded []byte
			if len(shared.Peers()) > 0 {
				next = changed()
				var err error
				if encoded, err = encode(compose()); err != nil {
					return fmt.Errorf("post %s for the other replicas: %w", t.name, err)
				}
			}
			shared.Post(t.name, encoded)
			progress.Pace(ctx, time.Since(began))
			select {
			case <-ctx.Done():
			case <-next:
				loop.Rest(ctx, settleTime)
			}
		}
		return nil
	}
}

// forwarding returns a task that passes the changes of some sources on to one signal.
func forwarding(to *broadcast.Signal, sources ...func() <-chan struct{}) Task {
	tasks := make([]Task, len(sources))
	for i, source := range sources {
		tasks[i] = func(ctx context.Context) error {
			for ctx.Err() == nil {
				changed := source()
				to.Notify()
				select {
				case <-ctx.Done():
				case <-changed:
				}
			}
			return nil
		}
	}
	return all(tasks...)
}
