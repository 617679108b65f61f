package kumadp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/pkg/internal/xds"
)

const (
	defaultAdminPort = 9901
	maxNameLength    = 253
	maxRequestSize   = 2 << 20
	readTimeout      = 10 * time.Second
	jsonType         = "application/json"
)

type bootstrapRequest struct {
	Mesh      string   `json:"mesh"`
	Name      string   `json:"name"`
	ProxyType string   `json:"proxyType"`
	Token     string   `json:"dataplaneToken"`
	Resource  string   `json:"dataplaneResource"`
	Features  []string `json:"features"`
	SocketDir string   `json:"workdir"`
	// TransparentProxy is set by kuma-dp's flag, apart from the resource's field.
	TransparentProxy *struct{} `json:"dataplaneConfig"`
}

type bootstrapResponse struct {
	Bootstrap []byte `json:"bootstrap"`
	Sidecar   struct {
		Networking struct {
			Address string `json:"address"`
		} `json:"networking"`
	} `json:"kumaSidecarConfiguration"`
}

// refusal is an answer other than 200. kuma-dp asks again after a 5xx or a 404 without text, and exits with the text of any other.
type refusal struct {
	status int
	text   string
}

// ServeHTTP answers POST /bootstrap. It writes nothing, but refuses now what the stream would be refused, while kuma-dp can still show why.
func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	response, refused := h.answer(w, r)
	switch {
	case refused != nil:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(refused.status)
		_, _ = w.Write([]byte(refused.text)) // the caller has gone
	case strings.Contains(r.Header.Get("Accept"), jsonType):
		w.Header().Set("Content-Type", jsonType)
		_ = json.NewEncoder(w).Encode(response) //nolint:errchkjson // likewise
	default:
		w.Header().Set("Content-Type", "text/x-yaml")
		_, _ = w.Write(response.Bootstrap) // likewise
	}
}

func (h *Host) answer(w http.ResponseWriter, r *http.Request) (*bootstrapResponse, *refusal) {
	// Both fail only on a closed connection.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
	var request bootstrapRequest
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestSize)).Decode(&request)
	if err != nil {
		return nil, &refusal{http.StatusBadRequest, fmt.Sprintf("the body must be kuma-dp's request, as JSON of at most %d MiB", maxRequestSize>>20)}
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	request.Token = strings.TrimSpace(request.Token)
	key, known := api.ProxyKey(cmp.Or(request.ProxyType, "dataplane"), request.Mesh, request.Name)
	switch {
	case !known:
		return nil, &refusal{http.StatusUnprocessableEntity, "proxyType must be dataplane, ingress or egress"}
	case key.Name == "" || key.Type == api.DataplaneType && key.Mesh == "" || max(len(key.Name), len(key.Mesh)) > maxNameLength:
		return nil, &refusal{http.StatusUnprocessableEntity, "a proxy needs a name, and a Dataplane a mesh, of at most 253 bytes"}
	case request.Token == "" && !h.Insecure:
		return nil, &refusal{http.StatusUnprocessableEntity, "a token is needed: pass one from `kumactl generate dataplane-token` in --dataplane-token-file"}
	case h.Store.Snapshot().Cursor().Revision == 0:
		return nil, &refusal{http.StatusServiceUnavailable, "the zone has not yet heard from its global"}
	}
	proxy, refused := h.proxyOf(r.Context(), xds.Caller{Proxy: key, Token: request.Token, Address: r.RemoteAddr}, request)
	if refused != nil {
		return nil, refused
	}
	response, err := h.bootstrap(r, request, proxy)
	if err != nil {
		return nil, &refusal{http.StatusUnprocessableEntity, "no bootstrap can be made: " + err.Error()}
	}
	return response, nil
}

// proxyOf returns the resource that the caller will run as.
func (h *Host) proxyOf(ctx context.Context, caller xds.Caller, request bootstrapRequest) (*api.Resource, *refusal) {
	_, a, err := h.examine(ctx, caller, request.Resource)
	if _, invalid := errors.AsType[invalidError](err); invalid {
		return nil, &refusal{http.StatusUnprocessableEntity, err.Error()}
	}
	if err != nil {
		h.Audit.Record(ctx, auth.EventDenied, auth.Actor{Address: caller.Address},
			slog.String("request", "POST /bootstrap as "+caller.Proxy.String()), slog.String("reason", err.Error()))
		return nil, &refusal{http.StatusUnauthorized, err.Error()}
	}
	if request.TransparentProxy != nil {
		return nil, &refusal{http.StatusUnprocessableEntity, "kds zones do not proxy transparently: " +
			"drop --transparent-proxy and list what the application calls under networking.outbound, or keep the proxy in a Kuma zone"}
	}
	if a.carried == nil {
		if stored := h.Store.Snapshot().Get(caller.Proxy); stored != nil && stored.Source.Peer == "" {
			return stored, nil
		}
		return nil, &refusal{status: http.StatusNotFound}
	}
	err = h.Writer.Rehearse(ctx, a.carried, writes.Options{Authorize: a.allows})
	if _, invalid := errors.AsType[*writes.RefusedError](err); invalid {
		return nil, &refusal{http.StatusUnprocessableEntity, err.Error()}
	}
	if err != nil {
		return nil, &refusal{http.StatusServiceUnavailable, "the zone cannot write to its store"}
	}
	return a.carried, nil
}

// bootstrap sends Envoy to the address that kuma-dp has dialled.
func (h *Host) bootstrap(r *http.Request, request bootstrapRequest, proxy *api.Resource) (*bootstrapResponse, error) {
	zone, defaultPort := url.URL{Host: r.Host}, "80"
	if !h.Insecure {
		defaultPort = "443"
	}
	port, err := strconv.ParseUint(cmp.Or(zone.Port(), defaultPort), 10, 16)
	if err != nil {
		return nil, errors.New("the Host header has no valid port")
	}
	networking := networkingOf(proxy)
	bootstrap := envoy.Bootstrap{
		Proxy: proxy.Key, ZoneHost: zone.Hostname(), ZonePort: uint16(port), Transport: envoy.StateOfTheWorld,
		Admin:  netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(cmp.Or(networking.GetAdmin().GetPort(), defaultAdminPort))),
		KumaDP: &envoy.KumaDP{Resource: request.Resource, SocketDir: request.SocketDir},
	}
	if slices.Contains(request.Features, "feature-delta-grpc") {
		bootstrap.Transport = envoy.Delta
	}
	if !h.Insecure {
		bootstrap.Credentials = &envoy.Credentials{CA: string(h.CA), Token: request.Token}
	}
	response := &bootstrapResponse{}
	response.Sidecar.Networking.Address = networking.GetAddress()
	response.Bootstrap, err = bootstrap.JSON()
	return response, err
}

// networking is what the three kinds of proxy have in common.
type networking interface {
	GetAddress() string
	GetAdmin() *meshpb.Networking_Admin
}

func networkingOf(proxy *api.Resource) networking {
	switch spec := proxy.Spec.(type) {
	case *meshpb.ZoneIngress:
		return spec.GetNetworking()
	case *meshpb.ZoneEgress:
		return spec.GetNetworking()
	default:
		return spec.(*meshpb.Dataplane).GetNetworking()
	}
}
