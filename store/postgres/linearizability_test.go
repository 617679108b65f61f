//go:build postgres

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/postgres"
)

// register is one resource, and the revision of the store.
type register struct {
	value    string
	revision api.Revision
}

// operation reads the register and, unless it is a mere read, writes a value that no other does.
type operation struct {
	saw       register
	wrote     string
	isInDoubt bool
}

func isLinearizable(history []porcupine.Operation) bool {
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{register{}} },
		Step: func(state, input, _ any) (next []any) {
			op := input.(operation)
			if op.isInDoubt || op.wrote == "" && state == op.saw {
				next = append(next, state)
			}
			if op.wrote != "" && state == op.saw {
				next = append(next, register{op.wrote, op.saw.revision + 1})
			}
			return next
		},
	}
	return porcupine.CheckOperationsTimeout(model.ToModel(), history, time.Minute) == porcupine.Ok
}

func swap(ctx context.Context, s store.Store, value string) (op operation, err error) {
	_, err = s.Update(ctx, func(tx store.Tx) error {
		op = operation{saw: register{valueIn(tx, "r"), tx.Revision() - 1}, wrote: value}
		_, err := tx.Put(conformance.Secret("m", "r", value))
		return err
	})
	op.isInDoubt = errors.Is(err, store.ErrInDoubt)
	return op, err
}

func read(ctx context.Context, s *postgres.Store) (operation, error) {
	err := s.Confirm(ctx)
	state := s.Snapshot()
	return operation{saw: register{valueIn(state, "r"), state.Cursor().Revision}}, err
}

var _ = Describe("the history of three replicas", func() {
	It("is linearizable while their connections are cut", func(specCtx context.Context) {
		var mu sync.Mutex
		var history []porcupine.Operation
		recorded := func() int { mu.Lock(); defer mu.Unlock(); return len(history) }
		ctx, stop := context.WithCancel(specCtx)
		defer stop()
		var clients sync.WaitGroup
		var proxies []*faultproxy.Proxy
		began := time.Now()
		client := func(s *postgres.Store, id int) {
			defer GinkgoRecover()
			for n := 0; ctx.Err() == nil; n++ {
				called := time.Since(began)
				var op operation
				var err error
				if rand.IntN(2) == 0 {
					op, err = read(specCtx, s)
				} else {
					op, err = swap(specCtx, s, fmt.Sprint(id, "-", n))
				}
				returned := time.Since(began)
				if op.isInDoubt {
					returned = math.MaxInt64
				} else if err != nil {
					Expect(err).To(Or(MatchError(store.ErrUnavailable), MatchError(store.ErrInDoubt)))
					Eventually(s.Trouble).Should(Succeed())
					continue
				}
				mu.Lock()
				history = append(history, porcupine.Operation{ClientId: id, Input: op, Call: int64(called), Return: int64(returned)})
				mu.Unlock()
			}
		}
		for i := range 3 {
			s, proxy := openBehindProxy()
			proxies = append(proxies, proxy)
			for j := range 3 {
				clients.Go(func() { client(s, 3*i+j) })
			}
		}
		for cut := range 6 {
			Eventually(recorded).Should(BeNumerically(">", recorded()+200))
			proxies[cut%3].Cut()
		}
		Eventually(recorded).Should(BeNumerically(">", recorded()+200))
		stop()
		clients.Wait()
		Expect(isLinearizable(history)).To(BeTrue(), "of %d operations", len(history))
	})

	DescribeTable("is checked by a model that refuses", func(second operation) {
		var history []porcupine.Operation
		for i, op := range []operation{{wrote: "1"}, second} {
			history = append(history, porcupine.Operation{Input: op, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		Expect(isLinearizable(history)).To(BeFalse())
	},
		Entry("a stale read", operation{}),
		Entry("a lost update", operation{wrote: "2"}),
		Entry("a gap in the revisions", operation{saw: register{"1", 2}}),
	)
})
