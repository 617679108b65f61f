package plain

import (
	"time"

	"github.com/kds-mesh/kds/api"
)

// HealthCheck probes each endpoint of a cluster. One of TCP, HTTP and GRPC is set.
type HealthCheck struct {
	Interval              time.Duration `json:"interval"`
	Timeout               time.Duration `json:"timeout"`
	NoTrafficInterval     time.Duration `json:"noTrafficInterval"`
	InitialJitter         time.Duration `json:"initialJitter,omitempty"`
	IntervalJitter        time.Duration `json:"intervalJitter,omitempty"`
	IntervalJitterPercent uint32        `json:"intervalJitterPercent,omitempty"`
	UnhealthyThreshold    uint32        `json:"unhealthyThreshold"`
	HealthyThreshold      uint32        `json:"healthyThreshold"`
	ReuseConnection       bool          `json:"reuseConnection,omitempty"`
	EventLogPath          string        `json:"eventLogPath,omitempty"`
	LogEveryFailure       bool          `json:"logEveryFailure,omitempty"`

	TCP  *TCPProbe  `json:"tcp,omitempty"`
	HTTP *HTTPProbe `json:"http,omitempty"`
	GRPC *GRPCProbe `json:"grpc,omitempty"`
}

// TCPProbe connects, sends some bytes, and expects others in order.
type TCPProbe struct {
	Send    string   `json:"send,omitempty"`
	Receive []string `json:"receive,omitempty"`
}

// HTTPProbe sends a GET and expects one of Statuses, or else 200.
type HTTPProbe struct {
	HTTP2    bool        `json:"http2,omitempty"`
	Host     string      `json:"host"`
	Path     string      `json:"path"`
	Headers  HeaderEdits `json:"headers,omitzero"`
	Statuses []int32     `json:"statuses,omitempty"`
}

// GRPCProbe asks gRPC's health service.
type GRPCProbe struct {
	Authority string `json:"authority"`
	Service   string `json:"service,omitempty"`
}

// Health is how a cluster finds its bad endpoints, and what it does when there are too many.
type Health struct {
	Check    *HealthCheck          `json:"check,omitempty"`
	Outliers *api.OutlierDetection `json:"outliers,omitempty"`
	// PanicBelow is a percentage of healthy endpoints, 50 if nil. Below it traffic
	// goes to all endpoints or, with FailOnPanic, to none.
	PanicBelow  *float64 `json:"panicBelow,omitempty"`
	FailOnPanic bool     `json:"failOnPanic,omitempty"`
}
