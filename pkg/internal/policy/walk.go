package policy

import (
	"iter"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/api"
)

// ValuesIn yields each value of a type within a resource's spec, with its path. A protobuf spec has none.
func ValuesIn[T any](r *api.Resource) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		if _, isProtobuf := r.Spec.(proto.Message); !isProtobuf {
			yieldValues("spec", reflect.ValueOf(r.Spec), yield)
		}
	}
}

func yieldValues[T any](path string, value reflect.Value, yield func(string, T) bool) (more bool) {
	more = true
	switch found, ok := reflect.TypeAssert[T](value); {
	case ok:
		return yield(path, found)
	case value.Kind() == reflect.Pointer && !value.IsNil():
		return yieldValues(path, value.Elem(), yield)
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
		for i := 0; more && i < value.Len(); i++ {
			more = yieldValues(path+"["+strconv.Itoa(i)+"]", value.Index(i), yield)
		}
	case value.Kind() == reflect.Struct:
		for i := 0; more && i < value.NumField(); i++ {
			member := value.Type().Field(i)
			if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" {
				more = yieldValues(path+"."+name, value.Field(i), yield)
			} else if member.Anonymous && member.IsExported() {
				more = yieldValues(path, value.Field(i), yield)
			}
		}
	}
	return more
}
