package formats_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.etcd.io/bbolt"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var _ = Describe("a data directory", Ordered, func() { describeFormat("bolt", dataDirectory{}) })

var _ = Describe("a backup", Ordered, func() { describeFormat("backup", backupFile{}) })

// dataDirectory is kds.db. The other files there are logs and hints, which no start reads.
type dataDirectory struct{}

func (dataDirectory) empty() []string { return nil }

func (dataDirectory) load(content []byte) []string {
	return []string{"--data-dir", filepath.Dir(testbed.File("kds.db", string(content)))}
}

func (dataDirectory) save(process *plane) []byte {
	GinkgoHelper()
	Expect(process.Stop()).To(BeZero())
	content, err := os.ReadFile(filepath.Join(process.DataDir, "kds.db"))
	Expect(err).NotTo(HaveOccurred())
	return content
}

func (dataDirectory) version(process *plane) (version string) {
	GinkgoHelper()
	Expect(process.Stop()).To(BeZero())
	db, err := bbolt.Open(filepath.Join(process.DataDir, "kds.db"), 0o600, &bbolt.Options{ReadOnly: true})
	Expect(err).NotTo(HaveOccurred())
	Expect(db.View(func(tx *bbolt.Tx) error {
		version = string(tx.Bucket([]byte("meta")).Get([]byte("format")))
		return nil
	})).To(Succeed())
	Expect(db.Close()).To(Succeed())
	return version
}

type backupFile struct{}

func (backupFile) empty() []string { return nil }

func (backupFile) load(content []byte) []string {
	return restore(content, "--data-dir", GinkgoT().TempDir())
}

func restore(content []byte, flags ...string) []string {
	GinkgoHelper()
	bed.Run(string(content), "kdsctl", append([]string{"restore", "-"}, flags...)...).OK()
	return flags
}

func (backupFile) save(process *plane) []byte {
	GinkgoHelper()
	content := process.Kdsctl("backup", "-").OK()
	Expect(process.Stop()).To(BeZero())
	return []byte(content)
}

func (f backupFile) version(process *plane) string {
	GinkgoHelper()
	return testbed.Submatches(`^kds-backup (\w+)\n`, string(f.save(process)))[0]
}
