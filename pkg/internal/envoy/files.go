package envoy

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/kds-mesh/kds/internal/envoyproto"
)

// Folder is the absolute path of the files from which a proxy reads its configuration.
type Folder string

// Path is that of a resource's file or, without a name, of all clusters or listeners.
// Names are the user's text, so only a harmless likeness of one gets into it.
func (f Folder) Path(ref envoyproto.Reference) string {
	file := strings.ToLower(ref.Type.String())
	if !ref.Type.IsWildcard() {
		likeness := strings.Map(func(r rune) rune {
			if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
				return r
			}
			return '_'
		}, ref.Name)
		hash := sha256.Sum256([]byte(ref.Name))
		file += fmt.Sprintf("-%.60s-%x", likeness, hash[:8])
	}
	return filepath.Join(string(f), file+".json")
}

// Source is the Locator of the transport Files.
func (f Folder) Source(ref envoyproto.Reference) *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ResourceApiVersion:    corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_PathConfigSource{PathConfigSource: &corev3.PathConfigSource{Path: f.Path(ref)}},
	}
}
