package envoyproto

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func scalar(n *yaml.Node, field protoreflect.FieldDescriptor) (protoreflect.Value, error) {
	if n.Kind != yaml.ScalarNode || isNull(n) {
		return protoreflect.Value{}, fmt.Errorf("must be a single value, not %s", describe(n))
	}
	switch text := n.Value; field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BytesKind:
		return parseBytes(text)
	case protoreflect.BoolKind:
		return parseBool(text)
	case protoreflect.EnumKind:
		return parseEnum(text, field.Enum().Values())
	case protoreflect.FloatKind:
		number, err := parseNumber(text)
		return protoreflect.ValueOfFloat32(float32(number)), err
	case protoreflect.DoubleKind:
		number, err := parseNumber(text)
		return protoreflect.ValueOfFloat64(number), err
	default:
		return parseInteger(text, field.Kind())
	}
}

func parseBytes(text string) (protoreflect.Value, error) {
	text = strings.NewReplacer("\n", "", " ", "", "-", "+", "_", "/").Replace(text)
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return protoreflect.Value{}, errors.New("is not valid base64")
	}
	return protoreflect.ValueOfBytes(data), nil
}

func parseBool(text string) (protoreflect.Value, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return protoreflect.ValueOfBool(true), nil
	case "false", "no", "n", "off":
		return protoreflect.ValueOfBool(false), nil
	default:
		return protoreflect.Value{}, errors.New("must be true or false")
	}
}

func parseEnum(text string, values protoreflect.EnumValueDescriptors) (protoreflect.Value, error) {
	names := make([]string, values.Len())
	for i := range names {
		value := values.Get(i)
		if names[i] = string(value.Name()); strings.EqualFold(names[i], text) || text == strconv.Itoa(int(value.Number())) {
			return protoreflect.ValueOfEnum(value.Number()), nil
		}
	}
	return protoreflect.Value{}, fmt.Errorf("unsupported value %.40q%s", text, hint(text, names))
}

func parseNumber(text string) (float64, error) {
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return float64(whole), nil
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New("must be a number")
	}
	return number, nil
}

// parseInteger reads 0x10 and 010 as Envoy's YAML does, and 1e3 as its JSON does.
func parseInteger(text string, kind protoreflect.Kind) (protoreflect.Value, error) {
	if number, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") && number == math.Trunc(number) {
		text = strconv.FormatFloat(number, 'f', 0, 64)
	}
	explain := func(err error, limits string) error {
		if err == nil {
			return nil
		}
		return errors.New("must be an integer" + limits)
	}
	switch kind {
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		value, err := strconv.ParseUint(text, 0, 32)
		return protoreflect.ValueOfUint32(uint32(value)), explain(err, " from 0 to 4294967295")
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		value, err := strconv.ParseUint(text, 0, 64)
		return protoreflect.ValueOfUint64(value), explain(err, " of 64 bits that is not negative")
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		value, err := strconv.ParseInt(text, 0, 32)
		return protoreflect.ValueOfInt32(int32(value)), explain(err, " of 32 bits")
	default:
		value, err := strconv.ParseInt(text, 0, 64)
		return protoreflect.ValueOfInt64(value), explain(err, " of 64 bits")
	}
}
