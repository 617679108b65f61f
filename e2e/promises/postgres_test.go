//go:build postgres

package promises_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/internal/pgserver"
)

var _ = It("programs keep working with the metrics of PostgreSQL", func() {
	server, err := pgserver.New()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
	expectFurtherMetrics("metrics-postgres.txt", func() []string {
		name, err := server.NewDatabase()
		Expect(err).NotTo(HaveOccurred())
		return []string{"--store", server.URL(name)}
	})
})
