//go:build browser

package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// tab is the dashboard as a user has it open.
type tab struct {
	ctx context.Context //nolint:containedctx // it is chromedp's handle of a tab

	mu        sync.Mutex
	requested []string
	errors    []string
}

// open shows the dashboard of an API. The spec fails if the page throws, breaks its policy or asks any other address.
func open(url string) *tab {
	GinkgoHelper()
	t := &tab{}
	ctx, closeTab := newTab(chromedp.WithListener(func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			t.note(&t.requested, sent.Request.URL)
		}
	}))
	t.ctx = ctx
	t.do(chromedp.EmulateViewport(1280, 720))
	console := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range console {
			if err == nil && !strings.HasPrefix(message.Text, "Failed to load resource") && (message.Type == "error" || message.Type == chromedp.ConsoleException) {
				t.note(&t.errors, message.Text)
			}
		}
	})
	DeferCleanup(func() {
		closeTab()
		listening.Wait()
		Expect(t.errors).To(BeEmpty())
		Expect(t.requests()).To(HaveEach(HavePrefix(url + "/")))
	})
	t.do(chromedp.Navigate(url + "/gui"))
	return t
}

func (t *tab) note(list *[]string, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*list = append(*list, text)
}

func (t *tab) requests() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requested)
}

func (t *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	GinkgoHelper()
	Expect(chromedp.Do(t.ctx, steps...)).To(Succeed())
}

func evaluate[T string | int | bool](t *tab, format string, args ...any) T {
	GinkgoHelper()
	value, err := chromedp.Run(t.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	Expect(err).NotTo(HaveOccurred())
	return value
}

// text is what can be seen, with each run of white space as one space. While the page loads, that is nothing.
func (t *tab) text() string {
	text, _ := chromedp.Run(t.ctx, chromedp.Evaluate[string]("document.body.innerText"))
	return strings.Join(strings.Fields(text), " ")
}

func (t *tab) count(selector string) int {
	GinkgoHelper()
	return evaluate[int](t, "document.querySelectorAll(%q).length", selector)
}

// shows waits until the page matches every pattern.
func (t *tab) shows(patterns ...string) {
	GinkgoHelper()
	var all []types.GomegaMatcher
	for _, pattern := range patterns {
		all = append(all, MatchRegexp(pattern))
	}
	Eventually(t.text).Should(And(all...))
}

func (t *tab) visit(address string) {
	GinkgoHelper()
	evaluate[string](t, "location.hash = %q", address)
}

// click follows the first link that has a text.
func (t *tab) click(text string) {
	GinkgoHelper()
	Eventually(func() bool {
		return evaluate[bool](t, `[...document.links].some((link) => link.textContent === %q && !link.click())`, text)
	}).Should(BeTrue(), "no link %q", text)
}

func (t *tab) press(keys string) {
	GinkgoHelper()
	// chromedp.KeyEvent would type a character even if the page had taken its key.
	for _, character := range keys {
		key := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: strings.Replace(string(character), "\r", "Enter", 1), Text: string(character)}
		if character == '\r' {
			key.WindowsVirtualKeyCode = '\r'
		}
		Expect(chromedp.Call(t.ctx, input.DispatchKeyEvent, key)).Error().NotTo(HaveOccurred())
	}
}

// runCommand runs the kdsctl command of the view.
func (t *tab) runCommand(at *testbed.ControlPlane) string {
	GinkgoHelper()
	result := at.Kdsctl(strings.Fields(evaluate[string](t, `document.querySelector(".heading [data-copy]").dataset.copy`))[1:]...)
	return result.Stdout + result.Stderr
}

func (t *tab) switchTheme() { evaluate[bool](t, `!document.querySelector("#theme").click()`) }

func (t *tab) photograph(name string) {
	GinkgoHelper()
	folder := os.Getenv("KDS_SCREENSHOTS")
	if folder == "" {
		return
	}
	for range 2 {
		t.switchTheme()
		picture, err := chromedp.Run(t.ctx, chromedp.FullScreenshot(100))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(folder, name+"-"+evaluate[string](t, "document.documentElement.dataset.theme")+".png"), picture, 0o600)).To(Succeed())
	}
}
