package ca

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestCA(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "ca")
}

func open(s store.Store) *Authority {
	authority, err := Open(context.Background(), s)
	Expect(err).NotTo(HaveOccurred())
	return authority
}

// handshake returns the client's verdict.
func handshake(server, client *tls.Config) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = listener.Close() }()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = tls.Server(conn, server).Handshake()
			_ = conn.Close()
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

var _ = Describe("An authority", func() {
	var s store.Store
	var own, other *Authority
	BeforeEach(func() {
		s = memory.New(api.NewTypes())
		own, other = open(s), open(memory.New(api.NewTypes()))
	})

	It("is trusted by its pin, through a restart, and no other is", func() {
		Expect(handshake(open(s).ServerConfig(), PinnedConfig(own.Pin()))).To(Succeed())
		Expect(handshake(other.ServerConfig(), PinnedConfig(own.Pin()))).To(MatchError(ContainSubstring("not the one that the join string pins")))
	})

	It("does not vouch for a certificate that is merely shown beside it", func() {
		beside := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := other.ServerConfig().GetCertificate(hello)
			certificate.Certificate = append(certificate.Certificate, own.root.Certificate[0])
			return certificate, err
		}}
		Expect(handshake(beside, PinnedConfig(own.Pin()))).To(MatchError(ContainSubstring("unknown authority")))
	})

	DescribeTable("is trusted as a root", func(serverName string) {
		roots, err := Pool(own.PEM())
		Expect(err).NotTo(HaveOccurred())
		Expect(handshake(own.ServerConfig("192.0.2.1"), &tls.Config{RootCAs: roots, ServerName: serverName})).To(Succeed())
	}, Entry("under the dialled address", ""), Entry("under any name", "global.example"), Entry("under the advertised address", "192.0.2.1"))
})

var _ = It("serves the newest good pair of the user's files", func() {
	file := filepath.Join(GinkgoT().TempDir(), "pair.pem")
	log := slog.New(slog.DiscardHandler)
	writePair := func() tls.Certificate {
		text, err := newRoot()
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(file, text, 0o600)).To(Succeed())
		pair, err := tls.X509KeyPair(text, text)
		Expect(err).NotTo(HaveOccurred())
		return pair
	}
	Expect(FileConfig(file, file, log)).Error().To(MatchError(os.ErrNotExist))
	first := writePair()
	config, err := FileConfig(file, file, log)
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(file, []byte("half written"), 0o600)).To(Succeed())
	Expect(config.GetCertificate(nil)).To(HaveField("Certificate", first.Certificate))
	second := writePair()
	Expect(config.GetCertificate(nil)).To(HaveField("Certificate", second.Certificate))
})
