package reconcile

import (
	"fmt"
	"hash/fnv"
)

const (
	maxNameLength = 253
	// This leaves room for the dash and the suffix.
	maxDisplayNameLength = maxNameLength - 17
	// Kubernetes spells generated names without vowels and look-alike digits.
	suffixAlphabet = "bcdfghjklmnpqrstvwxz2456789"
)

// HashedName returns the name under which a resource is synced: its display
// name and a suffix that keeps apart equal names of different origin. Zone and
// namespace are empty where the resource has none.
func HashedName(mesh, name, zone, namespace string) string {
	hash := fnv.New64a()
	hash.Write([]byte(mesh + name + zone + namespace))
	suffix := fmt.Appendf(nil, "%016x", hash.Sum64())
	for i, digit := range suffix {
		suffix[i] = suffixAlphabet[int(digit)%len(suffixAlphabet)]
	}
	return name[:min(len(name), maxDisplayNameLength)] + "-" + string(suffix)
}
