package transports_test

import (
	"bytes"
	"os"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api/rest"
)

var _ = It("a proxy that polls is offline soon after its Envoy is killed between two polls", func() {
	zone := bed.Zone("east")
	zone.Apply(caller("web", bed.Port(), "backend"))
	envoy := bed.Envoy(zone, "web", "rest")

	By("having its polls of clusters and listeners held for only half a second")
	envoy.Kill()
	Eventually(zone.Proxy("web")).Should(HaveField("State", rest.Offline))
	path := envoy.Args[1]
	bootstrap, err := os.ReadFile(path)
	Expect(bootstrap, err).To(ContainSubstring(`"50s"`))
	Expect(os.WriteFile(path, bytes.ReplaceAll(bootstrap, []byte(`"50s"`), []byte(`"1s"`)), 0o600)).To(Succeed())
	envoy.Start()
	Eventually(zone.Proxy("web")).Should(HaveField("State", rest.Synced))

	envoy.Signal(syscall.SIGSTOP)
	Consistently(zone.Proxy("web"), time.Second).Should(HaveField("State", rest.Synced))
	envoy.Kill()
	Eventually(zone.Proxy("web"), 20*time.Second).Should(HaveField("State", rest.Offline), "silence alone takes 30 s")
})
