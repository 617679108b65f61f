package pin

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/identity"
	"github.com/kds-mesh/kds/store"
)

// maxDeleted is how many deleted resources keep their last version.
const maxDeleted = 1000

// A record of either kind holds the zone's revision that replaced a version, and then that version.
const (
	replacedPrefix = "pin/replaced/"
	deletedPrefix  = "pin/deleted/"
	revisionSize   = 8
)

var (
	errPartOfMutualTLS = errors.New("it is part of a mesh's mTLS, which all zones must change together")
	errNotPinnable     = errors.New("only policies, external and multi-zone services, telemetry backends and Secrets can be pinned")
)

// checkType leaves out what describes another zone, which changes all the time and must stay true.
func checkType(d *api.Descriptor) error {
	switch d.Type {
	case api.MeshType, api.MeshPhaseType:
		return errPartOfMutualTLS
	case api.MeshExternalServiceType, api.MeshMultiZoneServiceType, api.MeshOpenTelemetryBackendType, api.SecretType:
		return nil
	}
	if !d.IsPolicy() {
		return errNotPinnable
	}
	return nil
}

func checkPinnable(state store.Reader, key api.Key) error {
	if key.Type != api.SecretType {
		return checkType(state.Types().Get(key.Type))
	}
	sources := identity.Sources(state.Get(api.Key{Type: api.MeshType, Name: key.Mesh}))
	if identity.ComesWithMesh(key) || identity.IsShown(state, key) || slices.ContainsFunc(sources, func(s meshca.Source) bool { return s.Secret == key.Name }) {
		return errPartOfMutualTLS
	}
	return nil
}

func keep(tx store.Tx, prefix string, r *api.Resource) {
	packed, _ := history.Pack(r) // it has been stored, so it encodes
	tx.SetRecord(prefix+history.Path(r.Key), append(binary.BigEndian.AppendUint64(nil, uint64(tx.Revision())), packed...))
}

// keepReplaced takes nil for a creation, before which there was no version.
func keepReplaced(tx store.Tx, before, after *api.Resource) {
	switch {
	case before == nil:
		tx.SetRecord(deletedPrefix+history.Path(after.Key), nil)
	case checkPinnable(tx, after.Key) == nil:
		keep(tx, replacedPrefix, before)
	default:
		tx.SetRecord(replacedPrefix+history.Path(after.Key), nil)
	}
}

// keepDeleted sees to it, as history does, that a deleted secret is gone.
func keepDeleted(tx store.Tx, r *api.Resource) (isKept bool) {
	tx.SetRecord(replacedPrefix+history.Path(r.Key), nil)
	history.ForgetSecrets(tx, r.Key)
	if isKept = checkPinnable(tx, r.Key) == nil && !r.HoldsSecret(); isKept {
		keep(tx, deletedPrefix, r)
	}
	return isKept
}

func boundDeleted(tx store.Tx) {
	type kept struct {
		name     string
		revision uint64
	}
	var all []kept
	for name, record := range tx.Records(deletedPrefix, "") {
		all = append(all, kept{name, binary.BigEndian.Uint64(record)})
	}
	if len(all) <= maxDeleted {
		return
	}
	slices.SortFunc(all, func(a, b kept) int { return cmp.Compare(b.revision, a.revision) })
	for _, oldest := range all[maxDeleted:] {
		tx.SetRecord(oldest.name, nil)
	}
}

func decodeKept(state store.Reader, typ api.Type, record []byte) *api.Resource {
	if len(record) < revisionSize {
		return nil
	}
	r, err := history.Unpack(state.Types(), typ, record[revisionSize:])
	if err != nil {
		return nil
	}
	return r
}

// previous returns the version that the global's last write or deletion replaced in this zone, or nil.
func previous(state store.Reader, key api.Key) *api.Resource {
	path := history.Path(key)
	return cmp.Or(decodeKept(state, key.Type, state.Record(replacedPrefix+path)), decodeKept(state, key.Type, state.Record(deletedPrefix+path)))
}

// deleted yields the last versions of what the global has deleted of a type in a mesh.
func deleted(state store.Reader, typ api.Type, mesh string) iter.Seq[*api.Resource] {
	return func(yield func(*api.Resource) bool) {
		for _, record := range state.Records(deletedPrefix+history.Path(api.Key{Type: typ, Mesh: mesh}), "") {
			if r := decodeKept(state, typ, record); r != nil && !yield(r) {
				return
			}
		}
	}
}
