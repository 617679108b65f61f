package xds

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// The records of the archive: the history of each proxy, and each distinct resource once.
const (
	historyRecordPrefix  = "xds/history/"
	resourceRecordPrefix = "xds/resource/"
)

func historyRecord(key api.Key) string {
	return historyRecordPrefix + string(key.Type) + "/" + key.Mesh + "/" + key.Name
}

// proxyOfRecord is the reverse of historyRecord.
func proxyOfRecord(name string) api.Key {
	typ, rest, _ := strings.Cut(strings.TrimPrefix(name, historyRecordPrefix), "/")
	mesh, proxy, _ := strings.Cut(rest, "/")
	return api.Key{Type: api.Type(typ), Mesh: mesh, Name: proxy}
}

// storedHistory is the record of one history.
type storedHistory struct {
	// Versions has, by type, those of the good config with nothing between them.
	Versions []string  `json:"versions,omitempty"`
	Setbacks []setback `json:"setbacks,omitempty"`
	Envoy    string    `json:"envoy"`
	Workload workload  `json:"workload"`
}

func (h storedHistory) versions() iter.Seq2[xdsType, string] {
	return func(yield func(xdsType, string) bool) {
		for t, joined := range h.Versions {
			for at := 0; at < len(joined); at += envoy.VersionLength {
				if !yield(xdsType(t), joined[at:min(at+envoy.VersionLength, len(joined))]) {
					return
				}
			}
		}
	}
}

type archived struct {
	history
	// envoy is the version that gave the verdicts.
	envoy string
	// workload is whose history it is.
	workload workload
}

// record is nil for an entry without a config.
func (e archived) record() []byte {
	if e.good == nil {
		return nil
	}
	stored := storedHistory{Setbacks: e.setbacks, Envoy: e.envoy, Workload: e.workload}
	for _, resources := range e.good {
		versions := make([]string, 0, len(resources))
		for _, resource := range resources {
			versions = append(versions, resource.Version)
		}
		slices.Sort(versions)
		stored.Versions = append(stored.Versions, strings.Join(versions, ""))
	}
	record, _ := json.Marshal(stored) //nolint:errchkjson // strings and numbers always encode
	return record
}
