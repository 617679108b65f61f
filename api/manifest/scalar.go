package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kds-mesh/kds/api/internal/shape"
	"github.com/kds-mesh/kds/internal/suggest"
)

// scalarJSON returns n as the JSON of a scalar shape. Its errors quote the
// value only where the shape cannot hold a secret.
func scalarJSON(n *node, s *shape.Shape) ([]byte, error) {
	switch n.kind {
	case stringNode:
		return textJSON(n, s)
	case numberNode, boolNode:
		return literalJSON(n, s)
	default:
		return nil, mismatch(n, s)
	}
}

func textJSON(n *node, s *shape.Shape) ([]byte, error) {
	switch s.Kind {
	case shape.String, shape.IntegerOrString:
		return stringJSON(n.text, s.Enum)
	case shape.Integer:
		return integerJSON(n.text, s)
	case shape.Number:
		return numberJSON(n.text)
	case shape.Boolean:
		return booleanJSON(n.text)
	case shape.Base64:
		return base64JSON(n.text)
	case shape.ProtoDuration:
		return durationJSON(n.text)
	case shape.Timestamp:
		return timestampJSON(n.text)
	default:
		return nil, mismatch(n, s)
	}
}

// literalJSON is for an unquoted number or boolean.
func literalJSON(n *node, s *shape.Shape) ([]byte, error) {
	switch isNumber := n.kind == numberNode; {
	case s.Kind == shape.String:
		return nil, fmt.Errorf("must be a string, not %s; put it in quotes", n.kind)
	case s.Kind == shape.IntegerOrString && isNumber && strings.Contains(n.text, "."):
		return nil, errors.New("must be an integer or a string; put a fraction in quotes")
	case s.Kind == shape.IntegerOrString && isNumber:
		return integerJSON(n.text, s)
	case s.Kind == shape.Boolean && !isNumber, isNumber && slices.Contains([]shape.Kind{shape.Integer, shape.Number, shape.Base64}, s.Kind):
		return textJSON(n, s)
	default:
		return nil, mismatch(n, s)
	}
}

func mismatch(n *node, s *shape.Shape) error {
	wanted := map[shape.Kind]string{
		shape.String: "a string", shape.Integer: "an integer", shape.Number: "a number", shape.Boolean: "true or false",
		shape.IntegerOrString: "an integer or a string", shape.Base64: "a string in base64",
		shape.ProtoDuration: "a duration like 5s", shape.Timestamp: "a time in RFC 3339",
		shape.List: "a list", shape.Map: "an object", shape.Object: "an object",
	}[s.Kind]
	if s.Kind == shape.List && n.kind == objectNode {
		return errors.New("must be a list, not an object; is a - missing?")
	}
	return fmt.Errorf("must be %s, not %s", wanted, n.kind)
}

func stringJSON(text string, enum []string) ([]byte, error) {
	if enum != nil && !slices.Contains(enum, text) {
		return nil, fmt.Errorf("unsupported value %.80q%s", text, suggest.Hint(text, enum))
	}
	return json.Marshal(text)
}

func integerJSON(text string, s *shape.Shape) ([]byte, error) {
	if len(text) > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9' {
		return nil, errors.New("must not start with 0, which some YAML readers take for octal")
	}
	value, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		float, err := strconv.ParseFloat(text, 64)
		if err != nil || float != math.Trunc(float) || math.Abs(float) > 1<<53 {
			return nil, fmt.Errorf("must be an integer, not %.80q", text)
		}
		value = int64(float)
	}
	if value < s.Min || value > s.Max {
		return nil, fmt.Errorf("%d is out of range: must be from %d to %d", value, s.Min, s.Max)
	}
	return strconv.AppendInt(nil, value, 10), nil
}

func numberJSON(text string) ([]byte, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(value, 0) || math.IsNaN(value) {
		return nil, errors.New("must be a decimal number")
	}
	return json.Marshal(value)
}

// freeNumberJSON loses no digit, since the reader of a free value may take it for
// text or for 64 bits. It reads 0x10 and 0660 as Envoy and Kuma do.
func freeNumberJSON(text string) []byte {
	if json.Valid([]byte(text)) {
		return []byte(text)
	}
	if value, err := strconv.ParseInt(text, 0, 64); err == nil {
		return strconv.AppendInt(nil, value, 10)
	}
	if literal, err := numberJSON(text); err == nil {
		return literal
	}
	return strconv.AppendQuote(nil, text)
}

func booleanJSON(text string) ([]byte, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return []byte("true"), nil
	case "false", "no", "off":
		return []byte("false"), nil
	default:
		return nil, fmt.Errorf("must be true or false, not %.80q", text)
	}
}

func base64JSON(text string) ([]byte, error) {
	// base64(1) wraps its lines, and either alphabet is in use.
	text = strings.NewReplacer("\n", "", " ", "", "-", "+", "_", "/").Replace(text)
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil, errors.New("is not valid base64")
	}
	return json.Marshal(data)
}

func durationJSON(text string) ([]byte, error) {
	duration, err := time.ParseDuration(text)
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a duration; write it like 500ms, 5s or 1h30m", text)
	}
	return protojson.Marshal(durationpb.New(duration))
}

func timestampJSON(text string) ([]byte, error) {
	if _, err := time.Parse(time.RFC3339, text); err != nil {
		return nil, fmt.Errorf("%.80q is not a time in RFC 3339", text)
	}
	return json.Marshal(text)
}
