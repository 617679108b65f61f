// Package meshca reads the settings of a mesh's CA, most of which are in the free-form conf of its backend.
package meshca

import (
	"cmp"
	"encoding/base64"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
)

// The types of a mesh's CA.
const (
	Builtin  = "builtin"
	Provided = "provided"
)

// A certificate's lifetime may also be given in days, weeks and years.
var (
	lifetimePattern = regexp.MustCompile(`^(0|([0-9]+(y|w|d|h|m|s|ms))+)$`)
	lifetimePart    = regexp.MustCompile(`([0-9]+)(ms|[ywdhms])`)
)

// IsLifetime reports whether all of a text is a lifetime.
func IsLifetime(text string) bool { return lifetimePattern.MatchString(text) }

// Lifetime reads a certificate's lifetime, such as 12h or 30d. For none, or less than a second, it returns the fallback.
func Lifetime(text string, fallback time.Duration) time.Duration {
	const day = 24 * time.Hour
	units := map[string]time.Duration{"y": 365 * day, "w": 7 * day, "d": day, "h": time.Hour, "m": time.Minute, "s": time.Second, "ms": time.Millisecond}
	var total float64
	for _, part := range lifetimePart.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseFloat(part[1], 64)
		total += number * float64(units[part[2]])
	}
	if total < float64(time.Second) {
		return fallback
	}
	return time.Duration(math.Min(total, float64(200*units["y"])))
}

// BuiltinSecrets names the Secrets that hold a builtin CA, as Kuma does.
func BuiltinSecrets(mesh, backend string) (cert, key string) {
	return mesh + ".ca-builtin-cert-" + backend, mesh + ".ca-builtin-key-" + backend
}

// BuiltinSettings returns the size of a builtin CA's key and its lifetime, or the given defaults.
func BuiltinSettings(conf *structpb.Struct, bits int, lifetime time.Duration) (int, time.Duration) {
	cert := conf.GetFields()["caCert"].GetStructValue()
	quoted, _ := strconv.Atoi(textOf(cert, "RSAbits"))
	return cmp.Or(int(cert.GetFields()["RSAbits"].GetNumberValue()), quoted, bits), Lifetime(textOf(cert, "expiration"), lifetime)
}

// Source says where a CA's certificate or key is. One field is set.
type Source struct {
	Secret, File string
	Inline       []byte
}

// ProvidedSource returns where the part "cert" or "key" of a provided CA is.
func ProvidedSource(conf *structpb.Struct, part string) Source {
	source := conf.GetFields()[part].GetStructValue()
	encoded := textOf(source, "inline")
	inline, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		inline = []byte(encoded)
	}
	inline = append(inline, textOf(source, "inlineString")+textOf(source, "inline_string")...)
	return Source{Secret: textOf(source, "secret"), File: textOf(source, "file"), Inline: inline}
}

// IsKeySecret is true of the names under which a mesh's own keys are kept.
func IsKeySecret(name string) bool {
	return strings.Contains(name, ".ca-builtin-key-") || strings.HasPrefix(name, "dataplane-token-signing-key")
}

func textOf(conf *structpb.Struct, name string) string {
	return conf.GetFields()[name].GetStringValue()
}
