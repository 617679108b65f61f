package api

import (
	"iter"
	"reflect"
	"strings"
)

// Unresolved is a reference that leads nowhere.
type Unresolved struct {
	// Field is a path in the Universal form.
	Field  string `json:"field"`
	Reason string `json:"reason"`
}

// ValuesIn yields each value of a type within a resource's spec, with its path. A protobuf spec has none.
func ValuesIn[T any](r *Resource) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		if !isProtobuf(r.Spec) {
			yieldValues(field{path: "spec"}, reflect.ValueOf(r.Spec), yield)
		}
	}
}

func yieldValues[T any](f field, value reflect.Value, yield func(string, T) bool) (more bool) {
	more = true
	switch found, ok := reflect.TypeAssert[T](value); {
	case ok:
		return yield(f.path, found)
	case value.Kind() == reflect.Pointer && !value.IsNil():
		return yieldValues(f, value.Elem(), yield)
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
		for i := 0; more && i < value.Len(); i++ {
			more = yieldValues(f.index(i), value.Index(i), yield)
		}
	case value.Kind() == reflect.Struct:
		for i := 0; more && i < value.NumField(); i++ {
			member := value.Type().Field(i)
			if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" {
				more = yieldValues(f.at(name), value.Field(i), yield)
			} else if member.Anonymous && member.IsExported() {
				more = yieldValues(f, value.Field(i), yield)
			}
		}
	}
	return more
}
