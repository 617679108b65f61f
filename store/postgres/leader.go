package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/kds-mesh/kds/store"
)

// seatKey holds, in the context of a leader's work, the seat on which it leads.
type seatKey struct{}

// admit runs under the writers' lock, so all writes of one leader come before all of the next.
func admit(ctx context.Context, leader int64) error {
	if seat, isLeaders := ctx.Value(seatKey{}).(int64); isLeaders && seat != leader {
		return store.ErrNotLeader
	}
	return nil
}

func (s *member) Leads() bool { return s.leadingSeat() != 0 }

func (s *member) leadingSeat() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.seats) == 0 || s.seats[0] != s.session.seat {
		return 0
	}
	return s.session.seat
}

func (s *member) Lead(ctx context.Context, work func(context.Context) error) error {
	for ctx.Err() == nil {
		changed := s.Changed()
		if seat := s.leadingSeat(); seat != 0 && s.Confirm(ctx) == nil {
			if err := s.serveTerm(ctx, seat, work); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(heartbeat):
		}
	}
	return nil
}

func (s *member) serveTerm(ctx context.Context, seat int64, work func(context.Context) error) error {
	term, end := context.WithCancelCause(context.WithValue(ctx, seatKey{}, seat))
	defer end(nil)
	go func() {
		defer end(store.ErrNotLeader)
		for changed := s.Changed(); term.Err() == nil && s.leadingSeat() == seat; changed = s.Changed() {
			select {
			case <-term.Done():
			case <-changed:
			}
		}
	}()
	err := work(term)
	// What a lost database or seat makes fail is no failure of the work.
	if err != nil && term.Err() == nil && !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrInDoubt) && !errors.Is(err, store.ErrNotLeader) {
		return err
	}
	if err == nil {
		<-term.Done()
		return nil
	}
	select {
	case <-term.Done():
	case <-time.After(heartbeat):
	}
	return nil
}
