//go:build linux && postgres

package robustness_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/internal/faultproxy"
	"github.com/kds-mesh/kds/internal/pgserver"
)

var _ = It("on PostgreSQL kds keeps every promise under every kind of fault", func() {
	server, err := pgserver.New()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
	keepsPromises(func(name, program string, flags ...string) *process {
		database, err := server.NewDatabase()
		Expect(err).NotTo(HaveOccurred())
		link, err := faultproxy.Start(server.Address)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(link.Close)
		p := startProcess(name, program, append(flags, "--store", server.URLThrough(link.Address(), database))...)
		p.database = link
		return p
	})
})
