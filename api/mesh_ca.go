package api

import (
	"encoding/base64"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/internal/naming"
)

func checkMutualTLS(f field, mesh string, mtls *meshpb.MutualTLS) {
	if len(mtls.GetBackends()) > 1 {
		f.at("backends").invalidf("may hold only one backend")
	}
	checkBackends(f, "enabledBackend", mtls.GetEnabledBackend(), mtls.GetBackends(), func(f field, ca *meshpb.CertificateAuthority) {
		checkOneOf(f.at("type"), ca.GetType(), []string{meshca.Builtin, meshca.Provided})
		switch {
		case ca.GetType() == meshca.Builtin:
			checkBuiltinCA(f, mesh, ca)
		case ca.GetType() == meshca.Provided && !mtls.GetSkipValidation():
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
	case !meshca.IsLifetime(lifetime):
		f.invalidf("must be a duration like 12h or 30d")
	case meshca.Lifetime(lifetime, 0) == 0:
		f.ignored("it is less than a second, so the default holds")
	}
}

func checkBuiltinCA(f field, mesh string, ca *meshpb.CertificateAuthority) {
	if cert, _ := meshca.BuiltinSecrets(mesh, ca.GetName()); naming.IsSubdomain(mesh) && (len(cert) > 253 || !naming.IsSubdomain(cert)) {
		f.at("name").leniently().invalidf("becomes part of a Secret's name, so it should be short, and of lower-case letters, digits and hyphens")
	}
	conf := ca.GetConf().GetFields()["caCert"].GetStructValue()
	warnOfOtherFields(f.at("conf"), ca.GetConf(), "caCert")
	warnOfOtherFields(f.at("conf").at("caCert"), conf, "RSAbits", "expiration")
	if bits, _ := meshca.BuiltinSettings(ca.GetConf(), 2048, 0); bits < 1024 || bits > 8192 {
		f.at("conf").at("caCert").at("RSAbits").invalidf("must be from 1024 to 8192")
	}
	checkLifetime(f.at("conf").at("caCert").at("expiration"), confText(conf, "expiration"))
}

func checkCASource(f field, ca *meshpb.CertificateAuthority, part string) {
	value, source := ca.GetConf().GetFields()[part], meshca.ProvidedSource(ca.GetConf(), part)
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
