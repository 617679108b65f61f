//go:build postgres

package formats_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/pgserver"
	"github.com/kds-mesh/kds/store/backup"
	"github.com/kds-mesh/kds/store/postgres"
)

var _ = Describe("a PostgreSQL database", Ordered, func() {
	f := &database{}
	BeforeAll(func() {
		var err error
		f.server, err = pgserver.New()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(f.server.Close)
	})
	describeFormat("postgres", f)

	It("takes all of a backup of bbolt", func() {
		expectEachWhole("backup", func(content []byte) []string { return restore(content, f.empty()...) })
	})

	It("gives a backup that bbolt takes all of", func() {
		expectEachWhole("postgres", func(content []byte) []string {
			url := f.load(content)[1]
			opened, err := postgres.Open(context.Background(), url, api.NewTypes(), nil)
			Expect(err).NotTo(HaveOccurred())
			file, _, err := backup.Take(opened)
			Expect(errors.Join(err, opened.Close())).To(Succeed())
			return backupFile{}.load(file)
		})
	})
})

// database is saved as the SQL of pg_dump.
type database struct{ server *pgserver.Server }

func (*database) run(stdin, program, url string, args ...string) string {
	GinkgoHelper()
	return bed.Run(stdin, filepath.Join(bed.Find("postgres"), program), append(args, "--dbname", url)...).OK()
}

func urlOf(process *plane) string { return process.Args[slices.Index(process.Args, "--store")+1] }

func (d *database) empty() []string {
	GinkgoHelper()
	name, err := d.server.NewDatabase()
	Expect(err).NotTo(HaveOccurred())
	return []string{"--store", d.server.URL(name)}
}

func (d *database) load(content []byte) []string {
	GinkgoHelper()
	flags := d.empty()
	d.run(string(content), "psql", flags[1], "--no-psqlrc", "--set", "ON_ERROR_STOP=1")
	return flags
}

func (d *database) save(process *plane) []byte {
	GinkgoHelper()
	Expect(process.Stop()).To(BeZero())
	return []byte(d.run("", "pg_dump", urlOf(process), "--no-owner", "--no-privileges"))
}

func (d *database) version(process *plane) string {
	GinkgoHelper()
	return strings.TrimSpace(d.run("SELECT max(version) FROM kds_schema", "psql", urlOf(process), "--no-psqlrc", "--tuples-only"))
}
