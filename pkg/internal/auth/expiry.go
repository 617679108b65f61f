package auth

import (
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kds-mesh/kds/api/rest"
)

// FirstExpiryInUse returns when the first token of a role expires that a stream is open with, or zero.
func (k *Keyring) FirstExpiryInUse(role rest.Role) (first time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, token := range k.watched {
		if token.Role == role && (first.IsZero() || token.Expires.Before(first)) {
			first = token.Expires
		}
	}
	return first
}

// ExpiryOf returns when a token says that it expires, or zero. It verifies nothing.
func ExpiryOf(secret string) time.Time {
	var content claims
	if _, _, err := jwt.NewParser().ParseUnverified(secret, &content); err != nil || content.ExpiresAt == nil {
		return time.Time{}
	}
	return content.ExpiresAt.Time
}
