package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"

	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

const (
	// Envoy tells of nothing by itself, so these say how often it is asked while a
	// cluster warms, and while it may still read a file that nothing names.
	warmingCheck, drainingCheck = 50 * time.Millisecond, time.Second
	// unreadWait bounds how long a verdict waits for Envoy to be given a reason to read the files.
	unreadWait = time.Second
)

var errCopied = errors.New("all files are written")

// exchange is one stream to the zone.
type exchange struct {
	stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	// node is nil once it has been sent.
	node  *corev3.Node
	files *files
	// reader is nil if no Envoy runs.
	reader     *Envoy
	subscribed map[envoy.Reference]bool
	// pending has the responses that await their verdict. The zone sends one of a type at a time.
	pending [envoyproto.TypeCount]*response
}

type response struct {
	typ     envoy.Type
	nonce   string
	changed map[string]*resource
	removed []string
	// replaced is what the files held before, with nil for those that are new. It is nil until they are written.
	replaced map[string]*resource
	written  time.Time
	nack     string
}

func (e *exchange) run(ctx context.Context) error {
	responses, failure := make(chan *discoveryv3.DeltaDiscoveryResponse), make(chan error, 1)
	go func() {
		for {
			received, err := e.stream.Recv()
			if err != nil {
				failure <- err
				return
			}
			select {
			case responses <- received:
			case <-ctx.Done():
			}
		}
	}()
	err := e.begin()
	var again <-chan time.Time
	for err == nil {
		select {
		case err = <-failure:
			return err
		case received := <-responses:
			e.take(received)
		case <-again:
		}
		var wait time.Duration
		if wait, err = e.advance(ctx); wait == 0 {
			again = nil
		} else {
			again = time.After(wait)
		}
	}
	return err
}

func (e *exchange) send(request *discoveryv3.DeltaDiscoveryRequest) error {
	request.Node, e.node = e.node, nil
	if err := e.stream.Send(request); !errors.Is(err, io.EOF) {
		return err
	}
	return nil // Recv has the reason
}

// begin tells the zone what the files hold from an earlier stream.
func (e *exchange) begin() error {
	for t := range envoyproto.TypeCount {
		request := &discoveryv3.DeltaDiscoveryRequest{TypeUrl: t.URL(), InitialResourceVersions: map[string]string{}}
		for name, r := range e.files.resources[t] {
			if request.InitialResourceVersions[name] = r.version; !t.IsWildcard() {
				request.ResourceNamesSubscribe, e.subscribed[envoy.Reference{Type: t, Name: name}] = append(request.ResourceNamesSubscribe, name), true
			}
		}
		if err := e.send(request); err != nil {
			return err
		}
	}
	return nil
}

func (e *exchange) take(received *discoveryv3.DeltaDiscoveryResponse) {
	t, known := envoyproto.TypeOf(received.GetTypeUrl())
	if !known {
		return
	}
	r := &response{typ: t, nonce: received.GetNonce(), changed: map[string]*resource{}, removed: received.GetRemovedResources()}
	for _, sent := range received.GetResources() {
		if converted, err := e.files.convert(sent); err != nil {
			r.nack = err.Error()
		} else if t.IsWildcard() || e.subscribed[envoy.Reference{Type: t, Name: sent.GetName()}] {
			r.changed[sent.GetName()] = converted
		}
	}
	e.pending[t] = r
}

// advance does all that can be done now. It returns when to look again, or 0.
func (e *exchange) advance(ctx context.Context) (time.Duration, error) {
	if err := e.subscribe(); err != nil {
		return 0, err
	}
	// What is named comes before what names it.
	for _, t := range []envoy.Type{envoyproto.Endpoints, envoyproto.Secret, envoyproto.Route, envoyproto.Extension, cds, lds} {
		if r := e.pending[t]; r != nil && r.nack == "" && r.replaced == nil && len(e.missing(r)) == 0 {
			if err := e.install(ctx, r); err != nil {
				return 0, err
			}
		}
	}
	isWaiting, err := e.answer(ctx)
	if isWaiting || err != nil {
		return warmingCheck, err
	}
	if isDraining, err := e.unsubscribe(ctx); !isDraining {
		return 0, err
	}
	return drainingCheck, nil
}

// missing returns what a response names and has no file yet.
func (e *exchange) missing(r *response) []envoy.Reference {
	var missing []envoy.Reference
	for _, changed := range r.changed {
		for _, need := range changed.needs {
			if e.files.get(need) == nil {
				missing = append(missing, need)
			}
		}
	}
	return missing
}

func (e *exchange) subscribe() error {
	var names [envoyproto.TypeCount][]string
	for _, r := range e.pending {
		if r == nil || r.nack != "" {
			continue
		}
		wanted := map[envoy.Reference]bool{}
		for _, need := range e.missing(r) {
			if !e.subscribed[need] {
				wanted[need] = true
			}
		}
		if count := len(e.subscribed) + len(wanted); count > e.files.limit && len(wanted) > 0 {
			r.nack = fmt.Sprintf("Envoy would have to watch %d files, and this machine allows %d: raise fs.inotify.max_user_instances, or use another transport", count, e.files.limit)
			continue
		}
		for need := range wanted {
			names[need.Type], e.subscribed[need] = append(names[need.Type], need.Name), true
		}
	}
	for t := range envoyproto.TypeCount {
		if len(names[t]) > 0 {
			if err := e.send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: t.URL(), ResourceNamesSubscribe: names[t]}); err != nil {
				return err
			}
		}
	}
	return nil
}

// answer gives the verdicts that are known, and reports whether any other waits on Envoy or on time.
func (e *exchange) answer(ctx context.Context) (isWaiting bool, err error) {
	for t, r := range e.pending {
		if r == nil || r.nack == "" && r.replaced == nil {
			continue
		}
		if r.typ == lds && e.reader == nil && r.nack == "" {
			return false, errCopied
		}
		isEarly, err := e.isEarly(ctx, r)
		if err != nil {
			return false, err
		}
		if isWaiting = isWaiting || isEarly; isEarly {
			continue
		}
		request := &discoveryv3.DeltaDiscoveryRequest{TypeUrl: r.typ.URL(), ResponseNonce: r.nonce}
		if r.nack != "" && e.reader == nil {
			return false, errors.New(r.nack)
		} else if r.nack != "" {
			request.ErrorDetail = &statuspb.Status{Code: int32(codes.Internal), Message: r.nack}
		}
		e.pending[t] = nil
		if err := e.send(request); err != nil {
			return false, err
		}
	}
	return isWaiting, nil
}

// isEarly reports whether it is too soon to acknowledge a response that is written.
func (e *exchange) isEarly(ctx context.Context, r *response) (bool, error) {
	switch {
	case r.nack != "" || e.reader == nil || r.typ == lds:
		return false, nil
	case r.typ == cds:
		stats, err := e.reader.stats(ctx)
		return stats.warming, err
	case !slices.Contains(slices.Collect(maps.Values(r.replaced)), nil) || time.Since(r.written) > unreadWait:
		return false, nil
	}
	// Envoy reads a new file only once what names it is written. That may need more of this type, which the zone holds back meanwhile.
	hasOwner := false
	for _, other := range e.pending {
		if other == nil || other.replaced != nil || other.nack != "" {
			continue
		}
		if hasOwner = true; slices.ContainsFunc(e.missing(other), func(need envoy.Reference) bool { return need.Type == r.typ }) {
			return false, nil
		}
	}
	return hasOwner, nil
}

// unsubscribe gives up the files that nothing names and Envoy no longer reads. It reports whether it still reads any such.
func (e *exchange) unsubscribe(ctx context.Context) (isDraining bool, err error) {
	unnamed := maps.Clone(e.subscribed)
	for t := range envoyproto.TypeCount {
		owners := slices.Collect(maps.Values(e.files.resources[t]))
		if e.pending[t] != nil {
			owners = slices.AppendSeq(owners, maps.Values(e.pending[t].changed))
		}
		for _, owner := range owners {
			for _, need := range owner.needs {
				delete(unnamed, need)
			}
		}
	}
	if len(unnamed) == 0 || e.reader == nil {
		return false, nil
	}
	stats, err := e.reader.stats(ctx)
	if err != nil {
		return false, err
	}
	for ref := range unnamed {
		if r := e.files.get(ref); r != nil && stats.versions[r.version] {
			continue
		}
		delete(e.subscribed, ref)
		if err := errors.Join(e.files.remove(ref), e.send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: ref.Type.URL(), ResourceNamesUnsubscribe: []string{ref.Name}})); err != nil {
			return false, err
		}
	}
	return true, nil // what has gone may have named others
}
