package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/loopback"
	"github.com/kds-mesh/kds/pkg/internal/auth"
)

// access is what a route needs of its caller.
type access int

const (
	admin access = iota
	writer
	reader
	public
)

// caller is who made a request.
type caller struct {
	rest.Grant
	actor auth.Actor
	// url is the request's, made absolute.
	url *url.URL
	// seesStale is set on a replica that could not catch up with its database for this request.
	seesStale bool
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

func (c caller) has(needed access) bool {
	switch c.Role {
	case rest.RoleAdmin:
		return true
	case rest.RoleWriter:
		return needed >= writer
	case rest.RoleReadOnly:
		return needed >= reader
	default:
		return needed == public
	}
}

// ServeHTTP lets a request through to its route only if its caller may use it.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// This comes before the token is checked, which another replica may have issued or revoked.
	isStale := s.IsStale != nil && s.IsStale(r)
	if isStale {
		w.Header().Set(rest.StaleHeader, "true")
	}
	_, pattern := s.mux.Handler(r)
	needed := s.access[pattern]
	if pattern == "" {
		needed = reader // to be told that there is no such route
	}
	who, refusal := s.authenticate(r, needed)
	who.seesStale = isStale
	ctx := context.WithValue(r.Context(), callerKey{}, who)
	if refusal == nil && !who.has(needed) {
		refusal = failure(http.StatusForbidden, "a token of the role %s may not %s %s", who.Role, r.Method, r.URL.Path)
	}
	switch _, queryErr := url.ParseQuery(r.URL.RawQuery); {
	case refusal != nil:
		writeError(w, s.deny(ctx, r.Method, refusal))
	case pattern == "":
		writeError(w, s.noRoute(w, r))
	case queryErr != nil:
		// Routes would drop what they cannot read, and a selector that has lost a term selects more.
		writeError(w, failure(http.StatusBadRequest, "the query cannot be read: %v", queryErr))
	default:
		s.mux.ServeHTTP(w, r.WithContext(ctx))
	}
}

func (s *server) authenticate(r *http.Request, needed access) (caller, *rest.Error) {
	who := caller{actor: auth.Actor{Address: r.RemoteAddr}, url: &url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: r.URL.RawQuery}}
	if r.TLS != nil {
		who.url.Scheme = "https"
	}
	fromHere := loopback.IsAddress(r.RemoteAddr)
	credentials := r.Header.Get("Authorization")
	switch {
	case isCrossOrigin(r):
		return who, failure(http.StatusForbidden, "requests from the pages of another origin are refused")
	case needed == public && !fromHere:
		return who, nil
	case r.TLS == nil && !fromHere:
		return who, failure(http.StatusForbidden, "from another machine the API takes only https")
	case credentials != "":
		return s.verifyToken(who, credentials)
	case needed == public && isProbe(r):
		return who, nil
	case fromHere && !loopback.IsAddress(r.Host):
		// A web page can point a name of its own at 127.0.0.1.
		return who, failure(http.StatusForbidden, "without a token, the Host header must be localhost or a loopback address")
	case needed == public:
		return who, nil
	case fromHere && s.TrustLoopback && !isForwarded(r):
		who.Grant, who.actor.Name = rest.Grant{Name: "localhost", Role: rest.RoleAdmin}, "localhost"
		return who, nil
	default:
		return who, failure(http.StatusUnauthorized, "a token is needed; an admin makes one with `kdsctl token create user`")
	}
}

func (s *server) verifyToken(who caller, credentials string) (caller, *rest.Error) {
	scheme, secret, _ := strings.Cut(credentials, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return who, failure(http.StatusUnauthorized, "the Authorization header must be: Bearer TOKEN")
	}
	token, err := s.Keyring.Verify(strings.TrimSpace(secret))
	if err != nil {
		return who, failure(http.StatusUnauthorized, "%v", err)
	}
	who.Grant, who.actor.Name, who.actor.TokenID = token.Grant, token.Name, token.ID
	return who, nil
}

// isProbe is true for the routes that tell nothing, and that probes call under a pod's address.
func isProbe(r *http.Request) bool { return r.URL.Path == "/ready" || r.URL.Path == "/healthy" }

func isCrossOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || parsed.Host != r.Host)
}

// isForwarded is true for a request that a proxy on this machine brought from elsewhere.
func isForwarded(r *http.Request) bool {
	return slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip", "Via"},
		func(header string) bool { return r.Header.Get(header) != "" })
}

// deny audits a refusal for want of rights.
func (s *server) deny(ctx context.Context, method string, refusal *rest.Error) *rest.Error {
	who := callerOf(ctx)
	s.Audit.Record(ctx, auth.EventDenied, who.actor,
		slog.String("request", fmt.Sprintf("%.20s %.600s", method, who.url.Path)), slog.String("reason", fmt.Sprintf("%.1000s", refusal.Detail)))
	return refusal
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) *rest.Error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return failure(http.StatusNotFound, "there is no route %.300q; /openapi.json lists them", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return failure(http.StatusMethodNotAllowed, "this route takes only %s", strings.Join(allowed, ", "))
}

func writeError(w http.ResponseWriter, answer *rest.Error) {
	if answer.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, answer.Status, answer)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) //nolint:errchkjson // the API's own types always encode, so the caller has gone
}
