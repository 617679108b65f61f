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

// Leads reports whether this replica led at its last heartbeat.
func (s *Store) Leads() bool { return s.leadingSeat() != 0 }

func (s *Store) leadingSeat() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.seats) == 0 || s.seats[0] != s.session.seat {
		return 0
	}
	return s.session.seat
}

// Lead calls work each time that this replica comes to lead and has caught up, until ctx ends or work
// fails. The context of work ends when the replica learns that it no longer leads. Even before
// that, as after a pause, an Update with that context fails with store.ErrNotLeader.
func (s *Store) Lead(ctx context.Context, work func(context.Context) error) error {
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

func (s *Store) serveTerm(ctx context.Context, seat int64, work func(context.Context) error) error {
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
