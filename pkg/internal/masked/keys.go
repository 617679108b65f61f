package masked

import "regexp"

// pemKey ends at a quote at the latest, so that a key that is cut short leaves the JSON around it whole.
var pemKey = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----(?:[^"\\-]|\\[^"]|-[^"\\-])*(?:-----END [A-Z0-9 ]*-----)?`)

// Keys takes the private keys out of what Envoy says. Envoy itself hides only those in the fields meant for one.
func Keys(text []byte) []byte {
	return pemKey.ReplaceAllLiteral(text, []byte("[a PRIVATE KEY, redacted]"))
}
