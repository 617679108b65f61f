package envoy

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"strings"
)

// fingerprint is equal only for plain values that are equal.
type fingerprint [sha256.Size]byte

// fingerprinter reads values by reflection, so that a new field of theirs cannot be forgotten.
type fingerprinter struct {
	buffer []byte
}

// fingerprintOf also covers a prefix.
func fingerprintOf[T any](f *fingerprinter, prefix []byte, value *T) fingerprint {
	f.buffer = appendValue(append(f.buffer[:0], prefix...), reflect.ValueOf(value).Elem())
	return sha256.Sum256(f.buffer)
}

func appendValue(to []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			to = appendValue(to, v.Field(i))
		}
		return to
	case kind == reflect.String:
		return append(binary.AppendUvarint(to, uint64(v.Len())), v.String()...)
	case v.CanInt():
		return binary.AppendVarint(to, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(to, v.Uint())
	case v.CanFloat():
		return binary.AppendUvarint(to, math.Float64bits(v.Float()))
	case v.IsZero():
		return append(to, 0)
	case kind == reflect.Bool:
		return append(to, 1)
	case kind == reflect.Pointer:
		return appendValue(append(to, 1), v.Elem())
	default:
		return appendCollection(binary.AppendUvarint(append(to, 1), uint64(v.Len())), v)
	}
}

// appendCollection takes a slice, or a map whose keys are strings. A test holds plain's types to that.
func appendCollection(to []byte, v reflect.Value) []byte {
	switch {
	case v.Kind() == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			to = appendValue(appendValue(to, key), v.MapIndex(key))
		}
	case v.Type().Elem().Kind() == reflect.Uint8:
		to = append(to, v.Bytes()...)
	default:
		for i := range v.Len() {
			to = appendValue(to, v.Index(i))
		}
	}
	return to
}
