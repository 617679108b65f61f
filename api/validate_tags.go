package api

import (
	"math"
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
// check of each selfChecking value in it. Min and max also bound an IntOrString
// as a decimal number. These tags count only here:
//
//	above:"0s"       a Duration or IntOrString must be greater than this
//	nonempty:"true"  a string, map or list, and each element, must not be empty
//	lenient:"true"   what the value's own check finds is only a warning
func checkTagged(f field, spec Spec) { checkValue(f, reflect.ValueOf(spec), reflect.StructField{}) }

func checkValue(f field, value reflect.Value, member reflect.StructField) {
	if value.Kind() == reflect.Pointer {
		if !value.IsNil() {
			checkValue(f, value.Elem(), member)
		}
		return
	}
	checkOwnRules(f, value, member.Tag)
	switch {
	case value.Type() == reflect.TypeFor[IntOrString]():
		number, _ := reflect.TypeAssert[IntOrString](value)
		checkDecimal(f, number, member.Tag)
	case value.Type() == reflect.TypeFor[Duration]():
		checkDurationAbove(f, Duration(value.String()), Duration(member.Tag.Get("above")))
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

func checkOwnRules(f field, value reflect.Value, tag reflect.StructTag) {
	if tag.Get("nonempty") != "" && value.Kind() != reflect.Struct && value.Len() == 0 {
		f.invalidf("must not be empty")
	}
	if checker, ok := reflect.TypeAssert[selfChecking](value); ok {
		f.lenient = tag.Get("lenient") != ""
		checker.check(f)
	}
}

// checkDurationAbove leaves a malformed or negative duration to its own check.
func checkDurationAbove(f field, value, bound Duration) {
	switch length := value.Or(-1); {
	case bound == "", length < 0, length > bound.Or(0):
	case bound.Or(0) == 0:
		f.invalidf("must be greater than zero")
	default:
		f.invalidf("must be greater than %s", bound)
	}
}

func checkDecimal(f field, value IntOrString, tag reflect.StructTag) {
	low, above, high := tag.Get("min"), tag.Get("above"), tag.Get("max")
	if low+above+high == "" {
		return
	}
	number, err := value.Float()
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		f.invalidf("must be a number; quote a fraction, like \"12.5\"")
		return
	}
	if bound, err := strconv.ParseFloat(low, 64); err == nil && number < bound {
		f.invalidf("must be at least %s", low)
	}
	if bound, err := strconv.ParseFloat(above, 64); err == nil && number <= bound {
		f.invalidf("must be greater than %s", above)
	}
	if bound, err := strconv.ParseFloat(high, 64); err == nil && number > bound {
		f.invalidf("must be at most %s", high)
	}
}

func checkMembers(f field, value reflect.Value) {
	for member, content := range value.Fields() {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		switch {
		case member.Anonymous && content.Kind() == reflect.Struct:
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
