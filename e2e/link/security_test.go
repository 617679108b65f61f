package link_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const joinPrefix = "kdsjoin1_"

func fieldsOf(join string) map[string]string {
	GinkgoHelper()
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(join, joinPrefix))
	Expect(err).NotTo(HaveOccurred())
	var fields map[string]string
	Expect(json.Unmarshal(decoded, &fields)).To(Succeed())
	return fields
}

// selfSigned returns a certificate for loopback and its key, as PEM.
func selfSigned() (certificate, key string) {
	GinkgoHelper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	Expect(err).NotTo(HaveOccurred())
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	Expect(err).NotTo(HaveOccurred())
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

var _ = Describe("Security", func() {
	It("ends a live link when its token is revoked, expires or loses its key, and takes a new one without a restart", func(ctx SpecContext) {
		global := bed.Global()
		east := bed.JoinedZone(global, "east", eager()...)
		renew := func() {
			GinkgoHelper()
			overwrite(flagOf(east, "--join-file"), global.Kdsctl("token", "create", "zone", "east").OK())
			awaitState(rest.Synced, east, global)
		}
		tokens, err := global.Client.Tokens(ctx)
		Expect(err).NotTo(HaveOccurred())
		global.Kdsctl("token", "revoke", tokens[0].ID).OK()
		awaitError(east, "the token is revoked")
		renew()

		links := global.Metric("kds_links_total")
		global.Kdsctl("token", "rotate").OK()
		global.Apply(timeout("slow", 1))
		Eventually(east.Names(api.MeshTimeoutType)).Should(ContainElement("slow"))
		Expect(global.Metric("kds_links_total")).To(Equal(links))
		global.Kdsctl("token", "rotate", "--revoke-old").OK()
		awaitError(east, "the token is revoked")

		overwrite(flagOf(east, "--join-file"), global.Kdsctl("token", "create", "zone", "east", "--valid-for", "2s").OK())
		awaitError(east, "the token has expired")
		renew()
	})

	It("lets no zone act as another, and no user as a zone", func(ctx SpecContext) {
		global := bed.Global()
		wests := contentOf(global.JoinFile("west"))
		Expect(refusalToStart("--name", "east", "--join", wests)).To(ContainSubstring("the join string is for zone west"))
		edited := func(token string) string {
			fields := fieldsOf(wests)
			fields["zone"], fields["token"] = "east", token
			encoded, err := json.Marshal(fields)
			Expect(err).NotTo(HaveOccurred())
			return joinPrefix + base64.RawURLEncoding.EncodeToString(encoded)
		}
		file := testbed.File("join", edited(fieldsOf(wests)["token"]))
		east := bed.Zone("east", eager("--join-file", file)...)
		awaitError(east, "the token is for zone west, not east")
		user, err := global.Client.CreateToken(ctx, rest.TokenRequest{Grant: rest.Grant{Name: "east", Role: rest.RoleAdmin}, ValidFor: "1h"})
		Expect(err).NotTo(HaveOccurred())
		overwrite(file, edited(user.Secret))
		awaitError(east, "a user's, not a zone's")
		Expect(global.List(api.ZoneType)).To(BeEmpty())
		Expect(east.Revision()).To(BeZero())
		Expect(contentOf(filepath.Join(global.DataDir, "audit.log"))).To(MatchRegexp(`"msg":"denied".*"request":"KDS".*for zone west`))
	})

	It("admits a zone without a token only while it is on the allow-list", func() {
		global := bed.Global()
		east := bed.Zone("east", eager("--global", "grpcs://"+global.Address, "--global-ca-file", testbed.File("ca.pem", global.Kdsctl("ca").OK()))...)
		awaitError(east, "kdsctl zone admit east")
		global.Kdsctl("zone", "admit", "east").OK()
		awaitState(rest.Synced, east)
		global.Kdsctl("zone", "expel", "east").OK()
		awaitError(east, "has no token")
	})

	It("serves the user's certificate, and a new one without a restart", func() {
		certificate, key := selfSigned()
		certificateFile, keyFile := testbed.File("tls.crt", certificate), testbed.File("tls.key", key)
		global := bed.Global("--tls-cert-file", certificateFile, "--tls-key-file", keyFile, "--tls-ca-file", certificateFile)
		proxy := proxyTo(global)
		east := bed.JoinedZone(global, "east", eager("--global", "grpcs://"+proxy.Address())...)
		certificate, key = selfSigned()
		overwrite(certificateFile, certificate)
		overwrite(keyFile, key)
		proxy.Cut()
		awaitError(east, "the global's CA is not known here")
		overwrite(flagOf(east, "--join-file"), contentOf(global.JoinFile("east")))
		awaitState(rest.Synced, east)
	})

	It("says what to do when plaintext meets TLS, either way round", func() {
		secure, insecure := bed.Global(), bed.Global("--insecure")
		plain := bed.Zone("east", eager("--global", "grpc://"+secure.Address)...)
		awaitError(plain, "takes only TLS: run `kdsctl token create zone east`")
		joined := bed.Zone("east", eager("--join-file", secure.JoinFile("east"), "--global", "grpcs://"+insecure.Address)...)
		awaitError(joined, "the global answers in plaintext; start it without --insecure")
		Expect(plain.Log()).To(ContainSubstring("takes only TLS"))
		Expect(insecure.Kdsctl("token", "create", "zone", "east").Stderr).To(ContainSubstring("takes no tokens"))
	})

	It("serves the API over TLS and plaintext on one port, and keeps secrets out of logs, errors and others' reach", func(ctx SpecContext) {
		global := bed.Global("--log-level", "debug")
		east := bed.JoinedZone(global, "east", "--log-level", "debug")
		join, data := contentOf(flagOf(east, "--join-file")), base64.StdEncoding.EncodeToString([]byte("correct-horse"))
		token := strings.TrimSpace(global.Kdsctl("token", "create", "user", "ada", "--role", "admin").OK())
		roots := x509.NewCertPool()
		Expect(roots.AppendCertsFromPEM([]byte(global.Kdsctl("ca").OK()))).To(BeTrue())
		secure, err := client.New(strings.Replace(global.URL, "http", "https", 1), client.Options{Token: token, RootCAs: roots})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(secure.Close)
		Expect(secure.Apply(context.Background(), testbed.Parse(`{type: Secret, name: db, data: `+data+`}`), client.ApplyOptions{})).Error().NotTo(HaveOccurred())
		Eventually(east.Names(api.SecretType)).Should(ConsistOf("db"))
		Expect(secure.List(ctx, api.GlobalSecretType, client.ListOptions{})).To(HaveField("Resources", BeEmpty()), "keys are no resources")

		contexts := filepath.Join(GinkgoT().TempDir(), "contexts.yaml")
		global.Kdsctl("context", "add", "prod", "--token", token, "--contexts-file", contexts).OK()
		Expect(os.Stat(contexts)).To(HaveField("Mode()", fs.FileMode(0o600)))

		texts := []string{global.Kdsctl("context", "list", "--contexts-file", contexts).OK(), refusalToStart("--join", join[:len(join)-30]), global.Kdsctl("token", "revoke", token).Stderr}
		for _, flag := range []string{"--join-file", "--global", "--name", "--global-ca-file"} {
			texts = append(texts, refusalToStart("--name", "east", flag, join))
		}
		for _, process := range []*plane{global, east} {
			texts = append(texts, process.Log(), contentOf(filepath.Join(process.DataDir, "audit.log")))
			files, err := os.ReadDir(process.DataDir)
			Expect(err).NotTo(HaveOccurred())
			Expect(files).To(HaveEach(WithTransform(fs.DirEntry.Info, HaveField("Mode()", fs.FileMode(0o600)))))
		}
		for _, secret := range []string{join[:60], fieldsOf(join)["token"], token, data, "correct-horse", "PRIVATE KEY"} {
			Expect(texts).NotTo(ContainElement(ContainSubstring(secret)))
		}
	})

	It("takes a token's lifetime in days and years too", func(ctx SpecContext) {
		global := bed.Global()
		create := func(validFor string) testbed.Result {
			return global.Kdsctl("token", "create", "user", "ci", "--valid-for", validFor)
		}
		for validFor, hours := range map[string]int{"2.0h": 2, "30d": 720, "1w12h": 180, "10y": 87600} {
			create(validFor).OK()
			Expect(global.Client.Tokens(ctx)).To(ContainElement(HaveField("Expires", BeTemporally("~", time.Now().Add(time.Duration(hours)*time.Hour), 10*time.Minute))), validFor)
		}
		Expect(create("1.5d")).To(testbed.Exit(2, "--valid-for", "like 12h, 30d or 1y"))
		Expect(create("11y").Stderr).To(ContainSubstring("at most ten years"))
	})

	It("does not read an empty scope as all", func() {
		global := bed.Global()
		for _, flag := range []string{"--meshes", "--types"} {
			Expect(global.Kdsctl("token", "create", "user", "ci", "--role", "writer", flag, "")).To(
				And(HaveField("Stdout", ""), HaveField("Stderr", ContainSubstring(flag+" is empty"))))
		}
	})
})
