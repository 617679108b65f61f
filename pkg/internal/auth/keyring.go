// Package auth issues and checks the tokens of users, zones and proxies, says what each
// may do, and keeps the audit log.
//
// A token is a JWT signed with Ed25519. The keys and the list of issued tokens
// live in a record of the store, so they are in no resource and never sync.
package auth

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/store"
)

const recordName = "tokens"

// Why a token is refused. None quotes the token.
var (
	ErrMalformed = errors.New("the token is malformed, or was not issued here")
	ErrExpired   = errors.New("the token has expired")
	ErrRevoked   = errors.New("the token is revoked")
	ErrNoSuchID  = errors.New("no unexpired token has this id")
)

type claims struct {
	jwt.RegisteredClaims
	rest.Grant
}

// ledger is the record in the store. It is replaced, never changed.
type ledger struct {
	// Keys are oldest first; the last one signs.
	Keys   []signingKey `json:"keys"`
	Tokens []rest.Token `json:"tokens"`

	// revoked has an entry for each of Tokens.
	revoked map[string]bool
	// public has the key that verifies for each of Keys.
	public map[string]crypto.PublicKey
	// record is how it is stored.
	record []byte
}

type signingKey struct {
	ID   string `json:"id"`
	Seed []byte `json:"seed"`
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func newSigningKey() signingKey {
	key := signingKey{ID: newID(), Seed: make([]byte, ed25519.SeedSize)}
	_, _ = rand.Read(key.Seed) // never fails
	return key
}

// Keyring is safe for concurrent use.
type Keyring struct {
	store store.Store

	mu sync.Mutex
	// ledger is the one in force, and written the last that this process made, which spares decoding it.
	ledger, written ledger
	// watched maps the contexts of live streams to their tokens.
	watched map[*context.CancelCauseFunc]rest.Token
}

// OpenKeyring loads the keyring, or makes one at the first start.
func OpenKeyring(ctx context.Context, s store.Store) (*Keyring, error) {
	k := &Keyring{store: s, watched: map[*context.CancelCauseFunc]rest.Token{}}
	if stored := s.Snapshot().Record(recordName); stored != nil {
		_, err := k.decode(stored)
		return k, err
	}
	return k, k.change(ctx, func(l *ledger) error {
		if len(l.Keys) == 0 { // or another replica was first
			l.Keys = []signingKey{newSigningKey()}
		}
		return nil
	})
}

// isStoredAs compares by identity, since the store never changes a record in place.
func (l ledger) isStoredAs(record []byte) bool {
	return len(record) == len(l.record) && (len(record) == 0 || &record[0] == &l.record[0])
}

// decode needs mu. What it returns with an error admits nobody.
func (k *Keyring) decode(record []byte) (ledger, error) {
	for _, known := range []ledger{k.ledger, k.written} {
		if known.isStoredAs(record) {
			return known, nil
		}
	}
	l := ledger{record: record}
	if json.Unmarshal(record, &l) != nil {
		return ledger{}, errors.New("the store's signing keys are unreadable")
	}
	return l.indexed(), nil
}

// Refresh ends the streams that a change of the store has made invalid, such as a revocation through another replica.
func (k *Keyring) Refresh() { k.current() }

func (k *Keyring) current() ledger {
	k.mu.Lock()
	defer k.mu.Unlock()
	record := k.store.Snapshot().Record(recordName)
	if k.ledger.isStoredAs(record) {
		return k.ledger
	}
	k.ledger, _ = k.decode(record) // change reports the error
	for cancel, token := range k.watched {
		if time.Now().After(token.Expires) {
			(*cancel)(ErrExpired)
		} else if k.ledger.revokes(token.ID, token.Role) || !k.ledger.hasKey(token.Key) {
			(*cancel)(ErrRevoked)
		}
	}
	return k.ledger
}

// change makes an edit durable, and then ends the streams that it has made invalid.
func (k *Keyring) change(ctx context.Context, edit func(*ledger) error) error {
	defer k.Refresh()
	_, err := k.store.Update(ctx, func(tx store.Tx) error {
		k.mu.Lock()
		stored, err := k.decode(tx.Record(recordName))
		k.mu.Unlock()
		if err != nil {
			return err
		}
		next := ledger{Keys: slices.Clone(stored.Keys), Tokens: slices.Clone(stored.Tokens)}
		next.Tokens = slices.DeleteFunc(next.Tokens, func(t rest.Token) bool { return time.Now().After(t.Expires) })
		if err := edit(&next); err != nil {
			return err
		}
		isRevocation := slices.ContainsFunc(stored.Keys, func(key signingKey) bool { return !next.hasKey(key.ID) }) ||
			slices.ContainsFunc(next.Tokens, func(t rest.Token) bool { return t.Revoked && !stored.revoked[t.ID] })
		next.Tokens = slices.DeleteFunc(next.Tokens, func(t rest.Token) bool { return t.Revoked && t.Role == rest.RoleProxy })
		if next.record, err = json.Marshal(next); err != nil {
			return err
		}
		tx.SetRecord(recordName, next.record)
		if isRevocation {
			tx.Advance() // replicas notice that a database has lost a revision, but not a record
		}
		next = next.indexed()
		k.mu.Lock()
		defer k.mu.Unlock()
		k.written = next
		return nil
	})
	return err
}

func (l ledger) key(id string) ed25519.PrivateKey {
	for _, key := range l.Keys {
		if key.ID == id {
			return ed25519.NewKeyFromSeed(key.Seed)
		}
	}
	return nil
}

func (l ledger) hasKey(id string) bool {
	return slices.ContainsFunc(l.Keys, func(key signingKey) bool { return key.ID == id })
}

// indexed returns the ledger with its indexes made.
func (l ledger) indexed() ledger {
	l.public = make(map[string]crypto.PublicKey, len(l.Keys))
	for _, key := range l.Keys {
		l.public[key.ID] = l.key(key.ID).Public()
	}
	l.revoked = make(map[string]bool, len(l.Tokens))
	for _, token := range l.Tokens {
		l.revoked[token.ID] = token.Revoked
	}
	return l
}

// revokes takes a proxy's token as revoked unless it is listed. Proxies come and
// go, so a list of their revocations would grow without bound.
func (l ledger) revokes(id string, role rest.Role) bool {
	revoked, listed := l.revoked[id]
	return revoked || role == rest.RoleProxy && !listed
}

// Tokens lists the tokens that have not expired, oldest first.
func (k *Keyring) Tokens() []rest.Token {
	return slices.DeleteFunc(slices.Clone(k.current().Tokens), func(t rest.Token) bool { return time.Now().After(t.Expires) })
}

// Issue makes a token.
func (k *Keyring) Issue(ctx context.Context, grant rest.Grant, validFor time.Duration) (rest.IssuedToken, error) {
	// A JWT counts whole seconds, and a token is never shorter-lived than was asked.
	expires := time.Now().Add(validFor + time.Second - 1).Truncate(time.Second).UTC()
	issued := rest.IssuedToken{Token: rest.Token{ID: newID(), Grant: grant, Expires: expires}}
	err := k.change(ctx, func(l *ledger) (err error) {
		issued.Key = l.Keys[len(l.Keys)-1].ID
		token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims{jwt.RegisteredClaims{ID: issued.ID, ExpiresAt: jwt.NewNumericDate(expires)}, grant})
		token.Header["kid"] = issued.Key
		issued.Secret, err = token.SignedString(l.key(issued.Key))
		l.Tokens = append(l.Tokens, issued.Token)
		return err
	})
	return issued, err
}

// Revoke makes one token invalid.
func (k *Keyring) Revoke(ctx context.Context, id string) error {
	return k.change(ctx, func(l *ledger) error {
		i := slices.IndexFunc(l.Tokens, func(t rest.Token) bool { return t.ID == id })
		if i < 0 {
			return ErrNoSuchID
		}
		l.Tokens[i].Revoked = true
		return nil
	})
}

// Rotate signs further tokens with a new key. An old key stays for as long as a
// token of it is valid, unless revokeOld is set.
func (k *Keyring) Rotate(ctx context.Context, revokeOld bool) (rest.Rotation, error) {
	key := newSigningKey()
	rotation := rest.Rotation{Key: key.ID}
	err := k.change(ctx, func(l *ledger) error {
		needed := map[string]bool{}
		for i, token := range l.Tokens {
			if !token.Revoked && revokeOld {
				l.Tokens[i].Revoked = true
				rotation.Revoked++
			}
			needed[token.Key] = needed[token.Key] || !l.Tokens[i].Revoked
		}
		l.Keys = append(slices.DeleteFunc(l.Keys, func(old signingKey) bool { return !needed[old.ID] }), key)
		return nil
	})
	return rotation, err
}

// Verify returns what a valid token allows.
func (k *Keyring) Verify(secret string) (rest.Token, error) {
	state := k.current()
	var content claims
	var keyID string
	_, err := jwt.ParseWithClaims(secret, &content, func(token *jwt.Token) (any, error) {
		keyID, _ = token.Header["kid"].(string)
		if key := state.public[keyID]; key != nil {
			return key, nil
		}
		return nil, ErrMalformed
	}, jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithExpirationRequired())
	switch {
	case state.revoked[content.ID]:
		return rest.Token{}, ErrRevoked
	case errors.Is(err, jwt.ErrTokenExpired):
		return rest.Token{}, ErrExpired
	case err != nil:
		return rest.Token{}, ErrMalformed
	case state.revokes(content.ID, content.Role):
		return rest.Token{}, ErrRevoked
	}
	return rest.Token{ID: content.ID, Grant: content.Grant, Key: keyID, Expires: content.ExpiresAt.Time}, nil
}

// VerifyZone checks the token of a zone. The context that it returns ends with
// ctx, or when the token expires or is revoked.
func (k *Keyring) VerifyZone(ctx context.Context, secret, zone string) (context.Context, error) {
	token, err := k.Verify(secret)
	switch {
	case err != nil:
		return nil, err
	case token.Role != rest.RoleZone:
		return nil, errors.New("the token is a user's, not a zone's")
	case token.Name != zone:
		return nil, fmt.Errorf("the token is for zone %s, not %s", token.Name, zone)
	}
	return k.watch(ctx, token), nil
}

// VerifyProxy is VerifyZone for the token of a proxy.
func (k *Keyring) VerifyProxy(ctx context.Context, secret string, proxy api.Key) (context.Context, error) {
	if secret == "" {
		return nil, errors.New("a token is needed; `kdsctl proxy bootstrap` prints a bootstrap that has one")
	}
	token, err := k.Verify(secret)
	switch owner, isProxy := token.Proxy(); {
	case err != nil:
		return nil, err
	case !isProxy:
		return nil, fmt.Errorf("the token has the role %s, and is not a proxy's", token.Role)
	case owner != proxy:
		return nil, fmt.Errorf("the token is for %s, not %s", owner, proxy)
	}
	return k.watch(ctx, token), nil
}

func (k *Keyring) watch(ctx context.Context, token rest.Token) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	expiry := time.AfterFunc(time.Until(token.Expires), func() { cancel(ErrExpired) })
	k.mu.Lock()
	defer k.mu.Unlock()
	k.watched[&cancel] = token
	if k.ledger.revokes(token.ID, token.Role) || !k.ledger.hasKey(token.Key) {
		cancel(ErrRevoked) // since Verify
	}
	context.AfterFunc(ctx, func() {
		expiry.Stop()
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.watched, &cancel)
	})
	return ctx
}
