package store

import (
	"iter"
	"slices"

	"github.com/kds-mesh/kds/api"
)

// Diff yields the old and the new version of each resource of the given types
// that differs between two snapshots of one store. A version that does not exist
// is nil, and a nil before is the empty store. It follows the change feed if it
// can, and lists both snapshots if not.
func Diff(before, after Snapshot, types ...api.Type) iter.Seq2[*api.Resource, *api.Resource] {
	return func(yield func(old, current *api.Resource) bool) {
		for key := range changedKeys(before, after, types) {
			var old *api.Resource
			if before != nil {
				old = before.Get(key)
			}
			if current := after.Get(key); current != old && !yield(old, current) {
				return
			}
		}
	}
}

func changedKeys(before, after Snapshot, types []api.Type) iter.Seq[api.Key] {
	if before != nil {
		if changes, complete := after.Changes(before.Cursor().Revision); complete {
			return func(yield func(api.Key) bool) {
				for change := range changes {
					if slices.Contains(types, change.Resource.Type) && !yield(change.Resource.Key) {
						return
					}
				}
			}
		}
	}
	var keys []api.Key
	for _, typ := range types {
		for r := range after.List(typ, "") {
			keys = append(keys, r.Key)
		}
		if before == nil {
			continue
		}
		for r := range before.List(typ, "") {
			if after.Get(r.Key) == nil {
				keys = append(keys, r.Key)
			}
		}
	}
	return slices.Values(keys)
}
