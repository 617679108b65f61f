package auth_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/pkg/internal/auth"
)

// FuzzParseJoin holds that a join string survives a round trip, and that an error tells nothing of it.
func FuzzParseJoin(f *testing.F) {
	whole := auth.Join{Zone: "east", Global: "grpcs://global:5685", Token: "secret", Pin: "pin"}.Encode()
	for _, seed := range []string{whole, whole[:30] + "\r\n " + whole[30:], whole[:30], ""} {
		f.Add(seed)
	}
	_, notOne := auth.ParseJoin("")
	_, damaged := auth.ParseJoin(whole[:30])
	f.Fuzz(func(t *testing.T, text string) {
		if join, err := auth.ParseJoin(text); err != nil {
			NewWithT(t).Expect(err.Error()).To(BeElementOf(notOne.Error(), damaged.Error()))
		} else {
			NewWithT(t).Expect(auth.ParseJoin(join.Encode())).To(Equal(join))
		}
	})
}
