package replicas

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kds-mesh/kds/internal/membership"
	"github.com/kds-mesh/kds/mux"
)

// maxAnswer bounds what one replica passes to another through the database, in bytes.
const maxAnswer = 32 << 20

// question is for the replica that holds a link or a proxy's connection.
type question struct {
	// Zone is set among globals.
	Zone  string
	Admin mux.AdminQuery
	// RestartsLink is set instead of Admin.
	RestartsLink bool
}

type answer struct {
	Output []byte
	Error  string
}

func questionsFor(seat int64) string { return fmt.Sprintf("question/%d/", seat) }

const answerPrefix = "answer/"

// ask posts a question until it is answered.
func (g *Group) ask(ctx context.Context, seat int64, asked question) ([]byte, error) {
	encoded, err := encode(asked)
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	g.store.Post(questionsFor(seat)+id, encoded)
	defer g.store.Post(questionsFor(seat)+id, nil)
	for {
		changed, peers := g.store.Changed(), g.store.Peers()
		i := slices.IndexFunc(peers, func(peer membership.Peer) bool { return peer.Seat == seat })
		if i < 0 {
			return nil, errors.New("the replica that holds the connection has gone; ask again")
		}
		if posted := peers[i].Posts[answerPrefix+id]; posted != nil {
			given, err := decode[answer](posted)
			if err == nil && given.Error != "" {
				err = errors.New(given.Error)
			}
			return given.Output, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("the replica that holds the connection did not answer: %w", context.Cause(ctx))
		}
	}
}

// answering returns a task that posts an answer for as long as its question is there.
func (g *Group) answering(handle func(context.Context, question) ([]byte, error)) Task {
	return func(ctx context.Context) error {
		var handlers sync.WaitGroup
		defer handlers.Wait()
		open := map[string]func(){}
		for ctx.Err() == nil {
			changed, prefix, still := g.store.Changed(), questionsFor(g.store.Seat()), map[string]func(){}
			for _, peer := range g.store.Peers() {
				for name, posted := range peer.Posts {
					id, isOurs := strings.CutPrefix(name, prefix)
					if !isOurs {
						continue
					}
					if still[id] = open[id]; still[id] == nil {
						asked, withdraw := context.WithCancel(ctx)
						still[id] = withdraw
						handlers.Go(func() { g.answer(asked, id, posted, handle) })
					}
					delete(open, id)
				}
			}
			for _, withdraw := range open {
				withdraw()
			}
			open = still
			select {
			case <-ctx.Done():
			case <-changed:
			}
		}
		return nil
	}
}

func (g *Group) answer(ctx context.Context, id string, posted []byte, handle func(context.Context, question) ([]byte, error)) {
	var given answer
	asked, err := decode[question](posted)
	if err == nil {
		given.Output, err = handle(ctx, *asked)
	}
	if len(given.Output) > maxAnswer {
		err = fmt.Errorf("the output is larger than the %d MiB that replicas pass to each other; ask the one that holds the connection", maxAnswer>>20)
	}
	if err != nil {
		given = answer{Error: err.Error()}
	}
	encoded, _ := encode(given) // bytes and text always encode
	g.store.Post(answerPrefix+id, encoded)
	<-ctx.Done()
	g.store.Post(answerPrefix+id, nil)
}
