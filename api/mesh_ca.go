package api

import (
	"cmp"
	"encoding/base64"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api/meshpb"
)

// The types of a mesh's CA.
const (
	CATypeBuiltin  = "builtin"
	CATypeProvided = "provided"
)

// A certificate's lifetime may also be given in days, weeks and years.
var (
	lifetimePattern = regexp.MustCompile(`^(0|([0-9]+(y|w|d|h|m|s|ms))+)$`)
	lifetimePart    = regexp.MustCompile(`([0-9]+)(ms|[ywdhms])`)
)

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

// BuiltinCASecrets names the Secrets that hold a builtin CA, as Kuma does.
func BuiltinCASecrets(mesh, backend string) (cert, key string) {
	return mesh + ".ca-builtin-cert-" + backend, mesh + ".ca-builtin-key-" + backend
}

// BuiltinCASettings returns the size of a builtin CA's key and its lifetime, or the given defaults.
func BuiltinCASettings(backend *meshpb.CertificateAuthority, bits int, lifetime time.Duration) (int, time.Duration) {
	conf := backend.GetConf().GetFields()["caCert"].GetStructValue()
	quoted, _ := strconv.Atoi(confText(conf, "RSAbits"))
	return cmp.Or(int(conf.GetFields()["RSAbits"].GetNumberValue()), quoted, bits), Lifetime(confText(conf, "expiration"), lifetime)
}

// CASource says where a CA's certificate or key is. One field is set.
type CASource struct {
	Secret, File string
	Inline       []byte
}

// ProvidedCASource returns where the part "cert" or "key" of a provided CA is.
func ProvidedCASource(backend *meshpb.CertificateAuthority, part string) CASource {
	value := backend.GetConf().GetFields()[part]
	conf := value.GetStructValue()
	return CASource{Secret: confText(conf, "secret"), File: confText(conf, "file"), Inline: []byte(inlineSource(value).inlineText())}
}

func checkMutualTLS(f field, mesh string, mtls *meshpb.MutualTLS) {
	if len(mtls.GetBackends()) > 1 {
		f.at("backends").invalidf("may hold only one backend")
	}
	checkBackends(f, "enabledBackend", mtls.GetEnabledBackend(), mtls.GetBackends(), func(f field, ca *meshpb.CertificateAuthority) {
		checkOneOf(f.at("type"), ca.GetType(), []string{CATypeBuiltin, CATypeProvided})
		switch {
		case ca.GetType() == CATypeBuiltin:
			checkBuiltinCA(f, mesh, ca)
		case ca.GetType() == CATypeProvided && !mtls.GetSkipValidation():
			warnOfOtherFields(f.at("conf"), ca.GetConf(), "cert", "key")
			checkCASource(f.at("conf").at("cert"), ca, "cert")
			checkCASource(f.at("conf").at("key"), ca, "key")
		}
		checkLifetime(f.at("dpCert").at("rotation").at("expiration"), ca.GetDpCert().GetRotation().GetExpiration())
		if ca.GetDpCert().GetRequestTimeout() != nil {
			f.at("dpCert").at("requestTimeout").ignored("they sign certificates themselves")
		}
		if ca.GetRootChain().GetRequestTimeout() != nil {
			f.at("rootChain").at("requestTimeout").ignored("they hold the CA themselves")
		}
	})
}

func checkLifetime(f field, lifetime string) {
	switch {
	case lifetime == "":
	case !lifetimePattern.MatchString(lifetime):
		f.invalidf("must be a duration like 12h or 30d")
	case Lifetime(lifetime, 0) == 0:
		f.ignored("it is less than a second, so the default holds")
	}
}

func checkBuiltinCA(f field, mesh string, ca *meshpb.CertificateAuthority) {
	if cert, _ := BuiltinCASecrets(mesh, ca.GetName()); subdomainPattern.MatchString(mesh) && (len(cert) > 253 || !subdomainPattern.MatchString(cert)) {
		f.at("name").leniently().invalidf("becomes part of a Secret's name, so it should be short, and of lower-case letters, digits and hyphens")
	}
	conf := ca.GetConf().GetFields()["caCert"].GetStructValue()
	warnOfOtherFields(f.at("conf"), ca.GetConf(), "caCert")
	warnOfOtherFields(f.at("conf").at("caCert"), conf, "RSAbits", "expiration")
	if bits, _ := BuiltinCASettings(ca, 2048, 0); bits < 1024 || bits > 8192 {
		f.at("conf").at("caCert").at("RSAbits").invalidf("must be from 1024 to 8192")
	}
	checkLifetime(f.at("conf").at("caCert").at("expiration"), confText(conf, "expiration"))
}

func checkCASource(f field, ca *meshpb.CertificateAuthority, part string) {
	value, source := ca.GetConf().GetFields()[part], ProvidedCASource(ca, part)
	_, err := base64.StdEncoding.DecodeString(confText(value.GetStructValue(), "inline"))
	switch {
	case value == nil:
		f.invalidf("is required for a provided CA")
	case count(source.Secret != "", source.File != "", len(source.Inline) > 0) != 1:
		f.invalidf("must set exactly one of secret, file, inline and inlineString")
	case err != nil:
		f.at("inline").invalidf("must be base64; for PEM text use inlineString")
	}
}

// warnOfOtherFields is for a backend's conf, which has no schema to catch a misspelling.
func warnOfOtherFields(f field, conf *structpb.Struct, known ...string) {
	for _, name := range slices.Sorted(maps.Keys(conf.GetFields())) {
		if !slices.Contains(known, name) {
			f.at(name).warnf("has no effect: this type of CA has no such setting")
		}
	}
}
