package mirror

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/kds-mesh/kds/internal/atomicfile"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

const (
	cds = envoyproto.Cluster
	lds = envoyproto.Listener
)

var namedFilePattern = regexp.MustCompile(`^(eds|sds|rds|ecds)-\w*-[0-9a-f]{16}\.json$`)

// resource is one as it stands in a file.
type resource struct {
	version string
	json    []byte
	needs   []envoy.Reference
}

// files is the content of the folder.
type files struct {
	folder    envoy.Folder
	resources [envoyproto.TypeCount]map[string]*resource
	// versions are those of the files of the wildcard types.
	versions [envoyproto.TypeCount]string
	// limit is the most subscriptions that Envoy can watch.
	limit int
}

func newFiles(folder envoy.Folder) *files {
	f := &files{folder: folder, limit: math.MaxInt}
	for t := range f.resources {
		f.resources[t] = map[string]*resource{}
	}
	// Each subscription takes an inotify instance, or two while its cluster changes. Envoy aborts if it gets none.
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances") // only Linux has the limit
	if instances, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		f.limit = instances / 2
	}
	return f
}

func (f *files) get(ref envoy.Reference) *resource { return f.resources[ref.Type][ref.Name] }

func (f *files) convert(sent *discoveryv3.Resource) (*resource, error) {
	payload, needs := envoy.Relocate(sent.GetResource(), f.folder.Source)
	text, err := protojson.Marshal(payload)
	if err != nil {
		return nil, fmt.Errorf("%s has no form in JSON: %w", sent.GetName(), err)
	}
	return &resource{version: sent.GetVersion(), json: text, needs: needs}, nil
}

// writeOne writes the file of a resource that is asked for by name.
func (f *files) writeOne(ref envoy.Reference, r *resource) error {
	err := atomicfile.Write(f.folder.Path(ref), envoy.JSONResponse{Version: r.version, TypeURL: ref.Type.URL(), Resources: [][]byte{r.json}}.Encode())
	if err == nil {
		f.resources[ref.Type][ref.Name] = r
	}
	return err
}

// writeAll writes the file of a wildcard type, under a version that it never had.
func (f *files) writeAll(t envoy.Type) error {
	f.versions[t] = rand.Text()
	response := envoy.JSONResponse{Version: f.versions[t], TypeURL: t.URL()}
	for _, name := range slices.Sorted(maps.Keys(f.resources[t])) {
		response.Resources = append(response.Resources, f.resources[t][name].json)
	}
	return atomicfile.Write(f.folder.Path(envoy.Reference{Type: t}), response.Encode())
}

func (f *files) remove(ref envoy.Reference) error {
	delete(f.resources[ref.Type], ref.Name)
	if err := os.Remove(f.folder.Path(ref)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// removeStrays deletes what an earlier copy left in the folder, which may be a key.
func (f *files) removeStrays() error {
	own := map[string]bool{}
	for t := range envoyproto.TypeCount {
		for name := range f.resources[t] {
			own[f.folder.Path(envoy.Reference{Type: t, Name: name})] = true
		}
	}
	entries, err := os.ReadDir(string(f.folder))
	for _, entry := range entries {
		if path := filepath.Join(string(f.folder), entry.Name()); namedFilePattern.MatchString(entry.Name()) && !own[path] {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
