package masked

import (
	"encoding/base64"
	"regexp"
)

// pemKey ends at a quote at the latest, so that a key that is cut short leaves the JSON around it whole.
var pemKey = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----(?:[^"\\-]|\\[^"]|-[^"\\-])*(?:-----END [A-Z0-9 ]*-----)?`)

var inlineBytes = regexp.MustCompile(`inline_bytes": ?"([A-Za-z0-9+/=]+)"`)

// Keys takes the private keys out of what Envoy says. Envoy itself hides only those in the fields meant for one.
func Keys(text []byte) []byte {
	redacted := []byte("[a PRIVATE KEY, redacted]")
	return inlineBytes.ReplaceAllFunc(pemKey.ReplaceAllLiteral(text, redacted), func(member []byte) []byte {
		content, _ := base64.StdEncoding.AppendDecode(nil, inlineBytes.FindSubmatch(member)[1]) // as far as it decodes
		if !pemKey.Match(content) {
			return member
		}
		return append(base64.StdEncoding.AppendEncode([]byte(`inline_bytes": "`), pemKey.ReplaceAllLiteral(content, redacted)), '"')
	})
}
