package formats_test

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// fixture is a zip of the two stores and of all else as JSON. Old fixtures stay as they are, so its fields do too.
type fixture struct {
	Global, East struct {
		Store   []byte  `json:"-"`
		Answers answers `json:"answers"`
	}
	// EastJoin and WestJoin are join strings. User was signed before a rotation of the key, and Proxy is web's token in east.
	EastJoin, WestJoin, User, RevokedUser, Proxy string
}

const factsFile, globalFile, eastFile = "facts.json", "global", "east"

func readFixture(path string) (f fixture) {
	GinkgoHelper()
	archive, err := zip.OpenReader(path)
	Expect(err).NotTo(HaveOccurred())
	read := func(name string) []byte {
		content, err := fs.ReadFile(archive, name)
		Expect(err).NotTo(HaveOccurred())
		return content
	}
	Expect(json.Unmarshal(read(factsFile), &f)).To(Succeed())
	f.Global.Store, f.East.Store = read(globalFile), read(eastFile)
	Expect(archive.Close()).To(Succeed())
	return f
}

// write never replaces a file.
func (f fixture) write(path string) {
	GinkgoHelper()
	facts, err := json.Marshal(f)
	Expect(err).NotTo(HaveOccurred())
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	Expect(err).NotTo(HaveOccurred())
	archive := zip.NewWriter(file)
	for name, content := range map[string][]byte{factsFile: facts, globalFile: f.Global.Store, eastFile: f.East.Store} {
		entry, err := archive.Create(name)
		Expect(err).NotTo(HaveOccurred())
		Expect(entry.Write(content)).To(Equal(len(content)))
	}
	Expect(archive.Close()).To(Succeed())
	Expect(file.Close()).To(Succeed())
}
