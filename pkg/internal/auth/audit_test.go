package auth_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/pkg/internal/auth"
)

var _ = It("an audit log that is a device is not rotated away", func() {
	path := filepath.Join(GinkgoT().TempDir(), "stdout")
	Expect(os.Symlink(os.DevNull, path)).To(Succeed())
	audit, err := auth.OpenAudit(path, slog.New(slog.DiscardHandler))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(audit.Close)
	for range 101 {
		audit.Record(context.Background(), auth.EventDenied, auth.Actor{Name: strings.Repeat("x", 1<<20)})
	}
	Expect(os.Readlink(path)).To(Equal(os.DevNull))
})
