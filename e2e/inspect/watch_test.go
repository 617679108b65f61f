package inspect_test

import (
	"context"
	"net/http"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a watch", func() {
	It("resumes after a restart, starts afresh on another store, and carries no secret", func(ctx context.Context) {
		global := bed.Global()
		global.Apply(`{type: Mesh, name: shop}`, timeout("a", "team: x", "web", "1s"), timeout("b", "team: x", "web", "1s"), timeout("c", "", "web", "1s"))
		follower := bed.Start("kdsctl", nil, "--api", global.URL, "get", "meshtimeouts", "-m", "shop", "-l", "team=x", "--watch")
		Eventually(follower.Log).Should(MatchRegexp(`ZONE\nadded +3 +shop +a .*\nadded +3 +shop +b .*\n$`))
		start, err := global.Client.Watch(ctx, api.MeshTimeoutType, "shop", "", 0)
		Expect(start.Items, err).To(ContainElement(HaveField("Name", "c")))
		Expect(global.Client.Watch(ctx, api.MeshTimeoutType, "shop", start.Cursor, time.Millisecond)).To(HaveField("Items", BeEmpty()))

		global.Kill()
		global.Restart()
		global.Apply(timeout("a", "team: x", "web", "2s"), timeout("b", "team: y", "web", "1s"), `{type: Secret, name: db, data: aHVudGVyMg==}`)
		Expect(global.Client.Delete(ctx, api.Key{Type: api.MeshTimeoutType, Mesh: "shop", Name: "c"})).Error().NotTo(HaveOccurred())
		Eventually(follower.Log).Should(MatchRegexp(`back\nmodified +4 +shop +a .*\ndeleted +4 +shop +b .*\n$`))
		Expect(global.Client.Watch(ctx, api.MeshTimeoutType, "shop", start.Cursor, 0)).To(HaveField("Items", HaveExactElements(
			HaveField("Resource", ContainSubstring(`"2s"`)), HaveField("Name", "b"), HaveField("Deleted", true))))
		Expect(testbed.Fetch(global.URL + "/_watch?type=secrets")).To(And(ContainSubstring(`"db"`), Not(ContainSubstring("aHVudGVyMg"))))

		issued, err := global.Client.CreateToken(ctx, rest.TokenRequest{Grant: rest.Grant{Name: "viewer", Role: rest.RoleReadOnly}, ValidFor: "1h"})
		Expect(err).NotTo(HaveOccurred())
		viewer, err := client.New(global.URL, client.Options{Token: issued.Secret})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(viewer.Close)
		Expect(viewer.Watch(ctx, api.SecretType, "", "", 0)).Error().To(HaveField("Status", http.StatusForbidden))
		Expect(viewer.Watch(ctx, "", "", start.Cursor, 0)).To(HaveField("Items", HaveLen(3)))
		Expect(viewer.Watch(ctx, "", "", "nonsense", 0)).Error().To(HaveField("Status", http.StatusBadRequest))
		Expect(viewer.Diff(ctx, testbed.Parse(timeout("a", "", "web", "3s")), client.ApplyOptions{})).Error().To(HaveField("Status", http.StatusForbidden))

		global.Kill()
		Expect(os.RemoveAll(global.DataDir)).To(Succeed())
		global.Restart()
		Expect(global.Client.Watch(ctx, api.MeshTimeoutType, "shop", start.Cursor, 0)).Error().To(HaveField("Status", http.StatusGone))
		Eventually(follower.Log).Should(MatchRegexp(`(?s)afresh.*deleted +0 +shop +a `))
		Expect(follower.Stop()).To(BeZero())
	})
})
