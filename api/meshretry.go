package api

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"

	"github.com/kds-mesh/kds/internal/suggest"
)

// MeshRetryType is the type of [MeshRetry].
const MeshRetryType Type = "MeshRetry"

// MeshRetry makes a proxy try again when a connection or a request fails.
type MeshRetry struct {
	TargetRef *TargetRef       `json:"targetRef,omitempty"`
	To        []Entry[Retries] `json:"to,omitzero"`
}

// Retries are the settings of a MeshRetry, by the destination's protocol.
type Retries struct {
	TCP  *TCPRetries  `json:"tcp,omitempty"`
	HTTP *HTTPRetries `json:"http,omitempty"`
	GRPC *GRPCRetries `json:"grpc,omitempty"`
}

// TCPRetries repeats attempts to connect.
type TCPRetries struct {
	MaxConnectAttempt *uint32 `json:"maxConnectAttempt,omitempty" min:"1"`
}

// RetrySchedule says how often and how soon a request is repeated.
type RetrySchedule struct {
	NumRetries         *uint32             `json:"numRetries,omitempty"`
	PerTryTimeout      Duration            `json:"perTryTimeout,omitempty" lenient:"true"`
	BackOff            *BackOff            `json:"backOff,omitempty"`
	RateLimitedBackOff *RateLimitedBackOff `json:"rateLimitedBackOff,omitempty"`
}

// HTTPRetries repeats HTTP requests.
type HTTPRetries struct {
	RetrySchedule
	RetryOn                  []HTTPRetryCondition `json:"retryOn,omitzero"`
	RetriableResponseHeaders []HeaderMatch        `json:"retriableResponseHeaders,omitzero" lenient:"true"`
	RetriableRequestHeaders  []HeaderMatch        `json:"retriableRequestHeaders,omitzero" lenient:"true"`
	HostSelection            []HostExclusion      `json:"hostSelection,omitzero"`
	HostSelectionMaxAttempts *int64               `json:"hostSelectionMaxAttempts,omitempty"`
}

// HTTPRetryCondition is a kind of failure, a status code, or a method to which retries are limited.
type HTTPRetryCondition string

// GRPCRetries repeats gRPC calls.
type GRPCRetries struct {
	RetrySchedule
	RetryOn []string `json:"retryOn,omitzero" enum:"Canceled,DeadlineExceeded,Internal,ResourceExhausted,Unavailable"`
}

// BackOff is a wait between tries that grows exponentially.
type BackOff struct {
	BaseInterval Duration `json:"baseInterval,omitempty" lenient:"true"`
	MaxInterval  Duration `json:"maxInterval,omitempty" lenient:"true"`
}

// RateLimitedBackOff is a wait that the server sets in a header.
type RateLimitedBackOff struct {
	ResetHeaders []ResetHeader `json:"resetHeaders,omitzero"`
	MaxInterval  Duration      `json:"maxInterval,omitempty" above:"0s"`
}

// ResetHeader is a response header that says when to try again.
type ResetHeader struct {
	Name   HeaderName `json:"name"`
	Format string     `json:"format" enum:"Seconds,UnixTimestamp"`
}

// HostExclusion keeps a retry away from some endpoints.
type HostExclusion struct {
	Predicate string            `json:"predicate" enum:"OmitPreviousHosts,OmitHostsWithTags,OmitPreviousPriorities"`
	Tags      map[string]string `json:"tags,omitzero"`
	// UpdateFrequency is the number of tries after which OmitPreviousPriorities moves on.
	UpdateFrequency *int32 `json:"updateFrequency,omitempty" default:"2"`
}

// IsSpec implements [Spec].
func (*MeshRetry) IsSpec() {}

// Target implements [Policy].
func (p *MeshRetry) Target() *TargetRef { return p.TargetRef }

// Destinations implements [Policy].
func (p *MeshRetry) Destinations() []TargetRef { return targetsOf(p.To) }

func meshRetryDescriptor() *Descriptor {
	return policyDescriptor(MeshRetryType, "meshretries", "mr", func() Spec { return &MeshRetry{} }, checkMeshRetry).
		applied("they apply it to sidecars")
}

func checkMeshRetry(root field, r *Resource) {
	policy, to := r.Spec.(*MeshRetry), root.at("spec").at("to")
	checkTarget(root, r, false, ifSystem(r, KindMeshGateway, KindMeshHTTPRoute)...)
	destinations := meshAndServices(KindMeshHTTPRoute)
	if top := policy.TargetRef.OrMesh().Kind; top == KindMeshGateway || top == KindMeshHTTPRoute {
		destinations = []Kind{KindMesh, KindMeshExternalService}
	}
	checkEntries(to, policy.To, destinations...)
	checkDefaults(to, policy.To, func(f field, retries Retries) {
		checkAnySet(f, "tcp, http or grpc", retries != Retries{})
	})
}

func (r TCPRetries) check(f field) { checkAnySet(f, "maxConnectAttempt", r.MaxConnectAttempt != nil) }

func (r GRPCRetries) check(f field) {
	checkAnySet(f, "at least one setting", r.RetrySchedule != RetrySchedule{}, r.RetryOn != nil)
}

func (r HTTPRetries) check(f field) {
	r.HostSelectionMaxAttempts = nil // means nothing alone
	checkAnySet(f, "at least one setting", !reflect.ValueOf(r).IsZero())
	priorities := seen{}
	for i, exclusion := range r.HostSelection {
		switch f := f.at("hostSelection").index(i); exclusion.Predicate {
		case "OmitHostsWithTags":
			if exclusion.Tags == nil {
				f.at("tags").invalidf("is required with predicate %s", exclusion.Predicate)
			}
		case "OmitPreviousPriorities":
			priorities.once(f.at("predicate"), exclusion.Predicate)
			if exclusion.UpdateFrequency == nil || *exclusion.UpdateFrequency < 1 {
				f.at("updateFrequency").invalidf("must be at least 1")
			}
		}
	}
}

func (c HTTPRetryCondition) check(f field) {
	named := []string{
		"5xx", "GatewayError", "Reset", "Retriable4xx", "ConnectFailure", "EnvoyRatelimited", "RefusedStream", "Http3PostConnectFailure",
		"HttpMethodConnect", "HttpMethodDelete", "HttpMethodGet", "HttpMethodHead", "HttpMethodOptions", "HttpMethodPatch",
		"HttpMethodPost", "HttpMethodPut", "HttpMethodTrace",
	}
	switch code, err := strconv.Atoi(string(c)); {
	case err == nil && http.StatusText(code) == "":
		f.invalidf("%d is not an HTTP status code", code)
	case err != nil && !slices.Contains(named, string(c)):
		f.invalidf("%.80q is neither a status code nor a known condition%s", string(c), suggest.Hint(string(c), named))
	}
}

func (b BackOff) check(f field) {
	checkAnySet(f, "baseInterval or maxInterval", b != BackOff{})
	switch base, longest := b.BaseInterval.Or(-1), b.MaxInterval.Or(-1); {
	case base == 0:
		f.at("baseInterval").warnf("Envoy needs more than zero, so the default of 25ms applies")
	case longest == 0:
		f.at("maxInterval").warnf("Envoy needs more than zero, so the default of ten times baseInterval applies")
	case longest > 0 && base > longest:
		f.at("baseInterval").warnf("is longer than maxInterval, which applies instead")
	}
}

func (b RateLimitedBackOff) check(f field) { checkAnySet(f, "resetHeaders", b.ResetHeaders != nil) }
