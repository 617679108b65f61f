package bolt_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.etcd.io/bbolt"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/bolt"
	"github.com/kds-mesh/kds/store/internal/conformance"
	"github.com/kds-mesh/kds/store/internal/recordpb"
)

// contentOf leaves out the status, which a process works out again.
func contentOf(s store.Store) string {
	state := s.Snapshot()
	content := fmt.Sprint(state.Cursor())
	changes, _ := state.Changes(0)
	for change := range changes {
		encoded, err := recordpb.Encode(&change)
		Expect(err).NotTo(HaveOccurred())
		content += string(encoded)
	}
	for name, value := range state.Records("", "") {
		content += name + string(value)
	}
	return content
}

var _ = Describe("a damaged data file", func() {
	var dir, path, content string
	var sound []byte
	types, pageSize := api.NewTypes(), os.Getpagesize()
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		path = filepath.Join(dir, "kds.db")
		s := open(dir)
		// This makes pages of every kind: branches, leaves, one that overflows, and buckets that are inline.
		conformance.Update(s, func(tx store.Tx) {
			for i := range 12 {
				Expect(tx.Put(conformance.Secret("m", fmt.Sprint("s", i), strings.Repeat("x", 500)))).Error().NotTo(HaveOccurred())
			}
			tx.SetRecord("r", bytes.Repeat([]byte("y"), 5000))
		})
		conformance.Update(s, func(tx store.Tx) { tx.Delete(conformance.Secret("m", "s3", "").Key) })
		content = contentOf(s)
		Expect(s.Close()).To(Succeed())
		var err error
		sound, err = os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
	})
	// isRefused fails unless the file is refused and left alone, or the damage has missed all that counts.
	isRefused := func(where string, damage func(file []byte)) bool {
		GinkgoHelper()
		file := bytes.Clone(sound)
		damage(file)
		Expect(os.WriteFile(path, file, 0o600)).To(Succeed())
		s, err := bolt.Open(dir, types)
		if err == nil {
			Expect(contentOf(s)).To(Equal(content), where)
			Expect(s.Close()).To(Succeed())
			return false
		}
		Expect(err).To(MatchError(MatchRegexp(regexp.QuoteMeta(path)+": it (is damaged: .*restore a backup|has format version)")), where)
		left, err := os.ReadFile(path)
		Expect(bytes.Equal(left, file), err).To(BeTrue(), where)
		return true
	}

	It("is refused and left as it is, whichever page is wiped, garbled or has a bit flipped", func() {
		refused := 0
		for start := 0; start < len(sound); start += pageSize {
			if !isRefused(fmt.Sprint("wiped at ", start), func(file []byte) { clear(file[start:][:pageSize]) }) {
				continue // the page is free
			}
			refused++
			isRefused(fmt.Sprint("garbled at ", start), func(file []byte) { copy(file[start+16:], bytes.Repeat([]byte{0xff}, pageSize-16)) })
			for i := start; i < start+pageSize; i += 1 + (i-start)/4 {
				isRefused(fmt.Sprint("flipped at ", i), func(file []byte) { file[i] ^= 1 << (i % 7) })
			}
		}
		Expect(refused).To(BeNumerically(">=", 8))
		for _, text := range []string{"xxxx", "yyyy", "resources", "entries", "identity", "Secret/m/s4"} {
			Expect(isRefused(text, func(file []byte) { copy(file, bytes.ReplaceAll(file, []byte(text), []byte(text[:len(text)-1]+"z"))) })).To(BeTrue(), text)
		}
		Expect(isRefused("all", func(file []byte) { clear(file) })).To(BeTrue())
	})

	It("is one that has lost its checksum", func() {
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoFreelistSync: true})
		Expect(err).NotTo(HaveOccurred())
		Expect(db.Update(func(tx *bbolt.Tx) error {
			root := tx.Bucket([]byte("resources"))
			return root.Put([]byte("head"), regexp.MustCompile(`,"checksum":\d+`).ReplaceAll(root.Get([]byte("head")), nil))
		})).To(Succeed())
		Expect(db.Close()).To(Succeed())
		Expect(bolt.Open(dir, api.NewTypes())).Error().To(MatchError(ContainSubstring("the checksum of its resources does not match")))
	})
})
