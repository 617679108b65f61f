//go:build postgres

package postgres_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/internal/pgserver"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/postgres"
)

func TestPostgres(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "postgres")
}

var (
	server *pgserver.Server
	// database is empty at the start of each spec.
	database string
)

var _ = BeforeSuite(func() {
	SetDefaultEventuallyTimeout(30 * time.Second)
	var err error
	server, err = pgserver.New()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
	database, err = server.NewDatabase()
	Expect(err).NotTo(HaveOccurred())
})

var _ = BeforeEach(func() { execute(`DROP SCHEMA public CASCADE; CREATE SCHEMA public`) })

func execute(statements string) {
	GinkgoHelper()
	Expect(server.Exec(database, statements)).To(Succeed())
}

// count runs a query that yields one number.
func count(query string) (number int, err error) {
	conn, err := pgx.Connect(context.Background(), server.URL(database))
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(context.Background()) }()
	return number, conn.QueryRow(context.Background(), query).Scan(&number)
}

func openAt(url string) *postgres.Store {
	GinkgoHelper()
	s, err := postgres.Open(context.Background(), url, api.NewTypes(), nil)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(s.Close)
	return s.(*postgres.Store)
}

func open() *postgres.Store {
	GinkgoHelper()
	return openAt(server.URL(database))
}

// openBehindProxy returns a replica whose connections can be broken.
func openBehindProxy() (*postgres.Store, *faultproxy.Proxy) {
	GinkgoHelper()
	proxy, err := faultproxy.Start(server.Address)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(proxy.Close)
	return openAt(server.URLThrough(proxy.Address(), database)), proxy
}

func put(ctx context.Context, s store.Store, name, value string) error {
	_, err := s.Update(ctx, func(tx store.Tx) error { _, err := tx.Put(conformance.Secret("m", name, value)); return err })
	return err
}

func valueIn(state store.Reader, name string) string {
	if found := state.Get(conformance.Secret("m", name, "").Key); found != nil {
		return found.Labels["value"]
	}
	return ""
}

// value returns a function for Eventually.
func value(s store.Store, name string) func() string {
	return func() string { return valueIn(s.Snapshot(), name) }
}
