package postgres

import (
	"bytes"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/internal/membership"
)

func (s *member) Seat() int64 {
	if c, err := s.current(); err == nil {
		return c.seat
	}
	return 0
}

func (s *member) LocalAddress() netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session.local
}

func (s *member) Peers() []membership.Peer {
	own, seats := s.seating()
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	var peers []membership.Peer
	for i, seat := range seats {
		if seat != own {
			peers = append(peers, membership.Peer{Seat: seat, Leads: i == 0, Posts: maps.Clone(s.board.posted[seat])})
		}
	}
	return peers
}

func (s *member) Post(topic string, value []byte) {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	if bytes.Equal(s.board.wanted[topic], value) {
		return
	}
	if s.board.wanted[topic] = value; len(value) == 0 {
		delete(s.board.wanted, topic)
	}
	s.board.poke()
}

func (s *member) Changed() <-chan struct{} { return s.changed.Next() }

func (s *member) seating() (own int64, all []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session.seat, s.seats
}

// board keeps the rows of this replica's seat equal to its posts, and reads those of the others.
type board struct {
	feed *feed
	wake chan struct{}

	mu     sync.Mutex
	wanted map[string][]byte
	// posted is what the database holds, by seat and topic.
	posted map[int64]map[string][]byte
}

func newBoard(s *member) *board {
	return &board{feed: &feed{store: s, space: boardSpace}, wake: make(chan struct{}, 1), wanted: map[string][]byte{}, posted: map[int64]map[string][]byte{}}
}

func (b *board) poke() { loop.Wake(b.wake) }

func (b *board) run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.wake:
		case <-retry:
		}
		if retry = nil; b.exchange() != nil {
			retry = time.After(heartbeat)
		}
	}
}

func (b *board) exchange() error {
	if len(b.corrections()) == 0 {
		news, err := b.feed.read()
		if err == nil && b.take(news) && len(b.corrections()) > 0 {
			b.poke()
		}
		return err
	}
	var written rows
	err := b.feed.write(func(news delta) rows {
		b.take(news)
		written = b.corrections()
		return written
	})
	if err == nil {
		b.apply(delta{rows: written})
	}
	return err
}

// take reports whether there was any news.
func (b *board) take(news delta) bool {
	if len(news.rows) == 0 && !news.isWhole {
		return false
	}
	b.apply(news)
	b.feed.store.changed.Notify()
	return true
}

func (b *board) apply(news delta) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if news.isWhole {
		clear(b.posted)
	}
	for key, value := range news.rows {
		number, topic, _ := strings.Cut(key, "/")
		seat, _ := strconv.ParseInt(number, 10, 64) // what is no seat has gone
		if b.posted[seat] == nil {
			b.posted[seat] = map[string][]byte{}
		}
		if b.posted[seat][topic] = value; value == nil {
			delete(b.posted[seat], topic)
		}
		if len(b.posted[seat]) == 0 {
			delete(b.posted, seat)
		}
	}
}

// corrections also remove the posts of seats that have gone. One above the newest known may just have been taken.
func (b *board) corrections() rows {
	own, seats := b.feed.store.seating()
	if len(seats) == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	needed := rows{}
	key := func(seat int64, topic string) string { return strconv.FormatInt(seat, 10) + "/" + topic }
	for topic, value := range b.wanted {
		if !bytes.Equal(b.posted[own][topic], value) {
			needed[key(own, topic)] = value
		}
	}
	for seat, posts := range b.posted {
		hasGone := seat < seats[len(seats)-1] && !slices.Contains(seats, seat)
		for topic := range posts {
			if hasGone || seat == own && b.wanted[topic] == nil {
				needed[key(seat, topic)] = nil
			}
		}
	}
	return needed
}
