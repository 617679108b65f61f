package auth_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/memory"
)

func TestAuth(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "auth")
}

var _ = Describe("A keyring", func() {
	var s store.Store
	var keyring *auth.Keyring
	open := func(s store.Store) *auth.Keyring {
		opened, err := auth.OpenKeyring(context.Background(), s)
		Expect(err).NotTo(HaveOccurred())
		return opened
	}
	issue := func(k *auth.Keyring, validFor time.Duration) rest.IssuedToken {
		issued, err := k.Issue(context.Background(), rest.Grant{Name: "east", Role: rest.RoleZone}, validFor)
		Expect(err).NotTo(HaveOccurred())
		return issued
	}
	stream := func(ctx context.Context, token rest.IssuedToken) context.Context {
		valid, err := keyring.VerifyZone(ctx, token.Secret, "east")
		Expect(err).NotTo(HaveOccurred())
		return valid
	}
	BeforeEach(func() {
		s = memory.New(api.NewTypes())
		keyring = open(s)
	})

	It("makes a revision of a revocation, so that its loss is noticed, and none of a new token", func(ctx SpecContext) {
		token := issue(keyring, time.Hour)
		Expect(s.Snapshot().Cursor().Revision).To(BeZero())
		Expect(keyring.Revoke(ctx, token.ID)).To(Succeed())
		issue(keyring, time.Hour)
		Expect(s.Snapshot().Cursor().Revision).To(BeEquivalentTo(1))
		Expect(keyring.Rotate(ctx, true)).To(HaveField("Revoked", 1))
		Expect(s.Snapshot().Cursor().Revision).To(BeEquivalentTo(2))
	})

	It("ends the streams of a revoked token and no others, and remembers through a restart", func(ctx SpecContext) {
		revoked, kept := issue(keyring, time.Hour), issue(keyring, time.Hour)
		ended, alive := stream(ctx, revoked), stream(ctx, kept)
		Expect(keyring.Revoke(ctx, revoked.ID)).To(Succeed())
		Expect(context.Cause(ended)).To(MatchError(auth.ErrRevoked))
		Expect(alive.Err()).To(Succeed())
		Expect(open(s).Verify(revoked.Secret)).Error().To(MatchError(auth.ErrRevoked))
		Expect(open(s).Verify(kept.Secret)).To(HaveField("ID", kept.ID))
		Expect(keyring.Revoke(ctx, "unknown")).To(MatchError(auth.ErrNoSuchID))
	})

	It("ends a stream when its token expires", func(ctx SpecContext) {
		token := issue(keyring, 2*time.Second)
		valid := stream(ctx, token)
		Eventually(valid.Done()).Should(BeClosed())
		Expect(context.Cause(valid)).To(MatchError(auth.ErrExpired))
		Eventually(keyring.Tokens).Should(BeEmpty())
		Expect(keyring.Verify(token.Secret)).Error().To(MatchError(auth.ErrExpired))
	})

	It("keeps tokens through rotations, until the old keys are revoked", func(ctx SpecContext) {
		old := issue(keyring, time.Hour)
		valid := stream(ctx, old)
		for range 2 {
			Expect(keyring.Rotate(ctx, false)).To(HaveField("Revoked", 0))
		}
		Expect(valid.Err()).To(Succeed())
		Expect(issue(keyring, time.Hour).Key).NotTo(Equal(old.Key))
		Expect(keyring.Rotate(ctx, true)).To(HaveField("Revoked", 2))
		Expect(context.Cause(valid)).To(MatchError(auth.ErrRevoked))
		Expect(keyring.Verify(issue(keyring, time.Hour).Secret)).To(HaveField("Name", "east"))
	})

	It("refuses what it did not sign", func() {
		own := issue(keyring, time.Hour)
		foreign := issue(open(memory.New(api.NewTypes())), time.Hour).Secret
		unsigned := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.MapClaims{"role": "admin", "exp": time.Now().Add(time.Hour).Unix()})
		unsigned.Header["kid"] = own.Key
		none, err := unsigned.SignedString(jwt.UnsafeAllowNoneSignatureType)
		Expect(err).NotTo(HaveOccurred())
		otherClaims := strings.Split(own.Secret, ".")
		otherClaims[1] = strings.Split(foreign, ".")[1]
		for _, secret := range []string{"", "a.b.c", foreign, none, strings.Join(otherClaims, "."), own.Secret[:len(own.Secret)-4]} {
			Expect(keyring.Verify(secret)).Error().To(MatchError(auth.ErrMalformed))
		}
	})
})

var _ = It("reads a join string that was wrapped, and refuses one that was cut", func() {
	join := auth.Join{Zone: "east", Global: "grpcs://localhost:5685", Token: "token", Pin: "pin"}
	text := join.Encode()
	Expect(auth.ParseJoin(" " + text[:20] + "\r\n" + text[20:] + "\n")).To(Equal(join))
	Expect(auth.ParseJoin(text[:40])).Error().To(MatchError(ContainSubstring("cut short")))
	Expect(auth.ParseJoin("token")).Error().To(MatchError(ContainSubstring("no join string")))
})
