package api

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api/internal/shape"
	"github.com/kds-mesh/kds/internal/suggest"
)

// selfChecking is a type that is valid or not wherever it stands.
type selfChecking interface {
	check(f field)
}

// checkTagged enforces the enum, min and max tags of a JSON spec, and runs the
// check of each selfChecking value in it.
func checkTagged(f field, spec Spec) { checkValue(f, reflect.ValueOf(spec), reflect.StructField{}) }

func checkValue(f field, value reflect.Value, member reflect.StructField) {
	if value.Kind() == reflect.Pointer {
		if !value.IsNil() {
			checkValue(f, value.Elem(), member)
		}
		return
	}
	if checker, ok := reflect.TypeAssert[selfChecking](value); ok {
		checker.check(f)
	}
	switch {
	case value.Kind() == reflect.Struct:
		checkMembers(f, value)
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		for i := range value.Len() {
			checkValue(f.index(i), value.Index(i), member)
		}
	case value.Kind() == reflect.String:
		if allowed := shape.EnumOf(member); allowed != nil {
			checkOneOf(f, value.String(), allowed)
		}
	case value.CanInt():
		checkInteger(f, value.Int(), member)
	case value.CanUint():
		checkInteger(f, int64(min(value.Uint(), 1<<63-1)), member)
	}
}

func checkMembers(f field, value reflect.Value) {
	for member, content := range value.Fields() {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		switch {
		case member.Anonymous:
			checkMembers(f, content)
		case !member.IsExported(), options != "" && content.IsZero():
		default:
			checkValue(f.at(name), content, member)
		}
	}
}

func checkInteger(f field, value int64, member reflect.StructField) {
	if allowed := shape.EnumOf(member); allowed != nil && !slices.Contains(allowed, strconv.FormatInt(value, 10)) {
		f.invalidf("must be one of %s", strings.Join(allowed, ", "))
	}
	if low, err := strconv.ParseInt(member.Tag.Get("min"), 10, 64); err == nil && value < low {
		f.invalidf("must be at least %d", low)
	}
	if high, err := strconv.ParseInt(member.Tag.Get("max"), 10, 64); err == nil && value > high {
		f.invalidf("must be at most %d", high)
	}
}

func checkOneOf(f field, value string, allowed []string) {
	switch {
	case value == "":
		f.invalidf("is required; expected one of %s", strings.Join(allowed, ", "))
	case !slices.Contains(allowed, value):
		f.invalidf("unsupported value %.80q%s", value, suggest.Hint(value, allowed))
	}
}
