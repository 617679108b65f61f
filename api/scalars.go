package api

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/kds-mesh/kds/api/internal/shape"
)

// Duration is a length of time as its author wrote it, such as "1m30s". The
// empty string means unset.
type Duration string

// Or returns the duration, or fallback if it is unset or malformed.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fallback
	}
	return parsed
}

func (d Duration) check(f field) {
	switch parsed, err := time.ParseDuration(string(d)); {
	case err != nil:
		// Never lenient: no peer could decode it.
		f.report(Invalid, fmt.Sprintf("%.80q is not a duration; write it like 500ms, 5s or 1h30m", string(d)))
	case parsed < 0:
		f.invalidf("must not be negative")
	}
}

// IntOrString is a number or a text: a port or its name, a whole percentage or
// a decimal one. Text wins if it is set.
type IntOrString struct {
	Int  int32
	Text string
}

// String gives the value as text.
func (v IntOrString) String() string {
	if v.Text != "" {
		return v.Text
	}
	return strconv.Itoa(int(v.Int))
}

// Float reads the value as a decimal number.
func (v IntOrString) Float() (float64, error) { return strconv.ParseFloat(v.String(), 64) }

// MarshalJSON writes a JSON string or number.
func (v IntOrString) MarshalJSON() ([]byte, error) {
	if v.Text != "" {
		return json.Marshal(v.Text)
	}
	return json.Marshal(v.Int)
}

// UnmarshalJSON reads a JSON string or number.
func (v *IntOrString) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, &v.Text)
	}
	return json.Unmarshal(data, &v.Int)
}

// ShapeKind tells the decoder which values to accept.
func (IntOrString) ShapeKind() shape.Kind { return shape.IntegerOrString }

func checkPercentage(f field, value *IntOrString) {
	if value == nil {
		return
	}
	if percent, err := value.Float(); err != nil || !(percent >= 0 && percent <= 100) {
		f.invalidf("must be a percentage from 0 to 100; quote a fraction, like \"12.5\"")
	}
}
