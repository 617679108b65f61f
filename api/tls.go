package api

// TLSVersions bounds the versions of TLS that a proxy agrees to.
type TLSVersions struct {
	Min string `json:"min,omitempty" enum:"TLSAuto,TLS10,TLS11,TLS12,TLS13" default:"TLSAuto"`
	Max string `json:"max,omitempty" enum:"TLSAuto,TLS10,TLS11,TLS12,TLS13" default:"TLSAuto"`
}

func checkTLSVersions(f field, versions *TLSVersions) {
	// As text the versions sort in order, and TLSAuto after them all.
	if versions != nil && versions.Min != "TLSAuto" && versions.Max != "" && versions.Min > versions.Max {
		f.at("min").invalidf("must not be later than max")
	}
}
