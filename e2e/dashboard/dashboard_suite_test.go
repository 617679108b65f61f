//go:build browser

// Package dashboard_test uses the dashboard in Chromium, against real processes and real Envoy.
// KDS_SCREENSHOTS names a folder for pictures of the views, in both themes.
package dashboard_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var (
	bed testbed.Testbed
	// newTab opens a tab in the suite's one browser.
	newTab func(...chromedp.ContextOption) (context.Context, context.CancelFunc)
)

func TestDashboard(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "dashboard")
}

var _ = BeforeSuite(func() {
	bed.Setup()
	program, err := exec.LookPath(cmp.Or(os.Getenv("KDS_CHROMIUM"), "chromium"))
	Expect(err).NotTo(HaveOccurred(), "install Chromium, or name it in KDS_CHROMIUM")
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
	)...)
	DeferCleanup(release)
	browser, quit := chromedp.NewContext(allocator)
	DeferCleanup(quit)
	Expect(chromedp.Do(browser)).To(Succeed())
	newTab = func(options ...chromedp.ContextOption) (context.Context, context.CancelFunc) {
		return chromedp.NewContext(browser, options...)
	}
})
