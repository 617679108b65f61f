//go:build postgres

package backup_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/pgserver"
)

var _ = Describe("a move to PostgreSQL and back", func() {
	It("keeps the identity, CA and tokens of a global and a zone, so that neither holds anything", func() {
		server, err := pgserver.New()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)
		global := bed.Global()
		east := joinEast(global)
		user, authority := strings.TrimSpace(global.Kdsctl("token", "create", "user", "ci").OK()), global.Kdsctl("ca").OK()
		global.Apply(timeout("first"), timeout("second"))
		east.Apply(service("first"), service("second"))
		// A deletion gets across only if the peer takes the store for the one that it knows.
		expectTrust := func(name string) {
			GinkgoHelper()
			global.Kdsctl("delete", "meshtimeout", name).OK()
			east.Kdsctl("delete", "meshservice", name).OK()
			Eventually(east.Names(api.MeshTimeoutType)).ShouldNot(ContainElement(name))
			Eventually(global.Names(api.MeshServiceType)).ShouldNot(ContainElement(name))
			awaitEast(global, rest.Synced)
			Expect(global.Kdsctl("ca", "--token", user).OK()).To(Equal(authority))
		}
		Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElement("second"))
		Eventually(global.Names(api.MeshServiceType)).Should(ContainElement("second"))

		for _, process := range []*plane{global, east} {
			database, err := server.NewDatabase()
			Expect(err).NotTo(HaveOccurred())
			path := backUp(process)
			process.Args = append(process.Args, "--store", server.URL(database))
			restoreAfterLoss(process, path, "--store", server.URL(database))
			Expect(bed.Run("", "kdsctl", "restore", path, "--store", server.URL(database)).Stderr).To(ContainSubstring("holds data"))
		}
		expectTrust("first")

		for _, process := range []*plane{global, east} {
			process.Args = process.Args[:len(process.Args)-2]
			restoreAfterLoss(process, backUp(process))
		}
		expectTrust("second")
	})
})
