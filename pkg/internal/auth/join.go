package auth

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

const joinPrefix = "kdsjoin1_"

// Join is all that a zone needs to reach its global. As text it is a secret.
type Join struct {
	Zone string `json:"zone"`
	// Global is a grpcs:// URL, or several with commas.
	Global string `json:"global"`
	Token  string `json:"token"`
	// Pin is that of the global's own CA. It is empty if the global has a
	// certificate of the user's, which is checked by name against CA, or else
	// against the system's roots.
	Pin string `json:"pin,omitempty"`
	CA  string `json:"ca,omitempty"`
}

// Encode returns the join string.
func (j Join) Encode() string {
	encoded, _ := json.Marshal(j) //nolint:errchkjson // strings always encode
	return joinPrefix + base64.RawURLEncoding.EncodeToString(encoded)
}

// LooksLikeJoin reports whether a text holds a join string, and so must not be shown.
func LooksLikeJoin(text string) bool { return strings.Contains(text, joinPrefix) }

// ParseJoin reads a join string. Mail and terminals wrap long lines, so white
// space does not count. Its errors quote nothing.
func ParseJoin(text string) (Join, error) {
	body, ok := strings.CutPrefix(strings.Join(strings.Fields(text), ""), joinPrefix)
	if !ok {
		return Join{}, errors.New("it is no join string, which starts with " + joinPrefix + "; `kdsctl token create zone NAME` prints one")
	}
	var join Join
	decoded, err := base64.RawURLEncoding.DecodeString(body)
	if err != nil || json.Unmarshal(decoded, &join) != nil || join.Zone == "" || join.Token == "" {
		return Join{}, errors.New("the join string is damaged or cut short")
	}
	return join, nil
}
