package masked

import (
	"regexp"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/mux"
)

const (
	jsonText = `"(?:[^"\\]|\\.)*"`
	header   = `"key": ?"(?:` + envoyproto.CredentialHeaders + `)"`
)

// Envoy prints the members of an extension in a TypedStruct in any order, so a header's value may come first.
var (
	credentialText   = regexp.MustCompile(`(?i)("(?:` + envoyproto.CredentialTexts + `)": ?|` + header + `,\s*"value": ?)` + jsonText)
	valueOfHeader    = regexp.MustCompile(`(?i)("value": ?)` + jsonText + `(,\s*` + header + `)`)
	credentialSource = regexp.MustCompile(`(?i)("(?:` + envoyproto.CredentialSources + `)": ?\{\s*)"inline_?\w+": ?` + jsonText)
)

// AdminOutput is Keys, and also takes out of a dump the tokens and passwords that Envoy does not mark as sensitive.
func AdminOutput(output mux.AdminOutput, text []byte) []byte {
	if text = Keys(text); output != mux.ConfigDump {
		return text
	}
	text = credentialText.ReplaceAll(text, []byte(`$1"[redacted]"`))
	text = valueOfHeader.ReplaceAll(text, []byte(`$1"[redacted]"$2`))
	return credentialSource.ReplaceAll(text, []byte(`$1"inline_string": "[redacted]"`))
}
