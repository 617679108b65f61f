package mux

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

// maxBatchSize bounds what a peer can make this process hold in memory, in bytes.
const maxBatchSize = 1 << 30

type receiverStream interface {
	Send(*request) error
	Recv() (*response, error)
}

// receiver subscribes to a peer and stores what it sends.
type receiver struct {
	link     *link
	stream   receiverStream
	watchdog *watchdog
	// resources and insights are committed apart, each to its own store.
	resources, insights *inbox
	retired             map[api.Type]map[string]bool
	rejected            map[reconcile.ItemID]reconcile.Rejection
	introduced          bool
	// gathered fires when first answers have waited long enough.
	gathered    <-chan time.Time
	tracking    trackerCall
	hasReported bool
}

// inbox gathers the responses of one batch.
type inbox struct {
	types []api.Type
	batch reconcile.Batch
	// after is from the mark of the batch.
	after api.Revision
	size  int
	// owed are the responses in the batch that await a verdict.
	owed []*response

	// For a peer without batches: the types not yet answered, and those whose versions were not listed.
	awaited, unlisted []api.Type
	gathering         bool
}

func runReceiver(l *link, stream receiverStream) error {
	r := &receiver{
		link: l, stream: stream, watchdog: l.newWatchdog("the peer did not answer the subscriptions, finish a batch or read"),
		resources: &inbox{}, insights: &inbox{},
		retired: map[api.Type]map[string]bool{}, rejected: map[reconcile.ItemID]reconcile.Rejection{},
	}
	defer r.watchdog.rest()
	defer r.tracking.stop()
	responses := receiveAll(l, stream.Recv)
	if err := r.open(); err != nil {
		return l.sendError(err)
	}
	for {
		var err error
		select {
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		case message := <-responses:
			l.update(func(status *Status) { status.LastProgress = time.Now() })
			r.watchdog.feed()
			err = r.handle(message)
		case <-r.gathered:
			err = r.commitGathered()
		case watermark := <-r.tracking.watermarks:
			r.watchdog.arm()
			err = r.report(watermark)
		}
		if err != nil {
			return l.sendError(err)
		}
		if r.resources.isSettled() && r.insights.size == 0 {
			r.watchdog.rest()
		}
	}
}

// receiveAll reads a stream into a channel until it ends, which ends the link.
// The buffer holds a message for every type, so that two ends that both write
// their opening messages cannot block each other.
func receiveAll(l *link, receive func() (*response, error)) <-chan *response {
	messages := make(chan *response, 128)
	go func() {
		for {
			message, err := receive()
			if err != nil {
				l.fail(readError(err))
				return
			}
			select {
			case messages <- message:
			case <-l.ctx.Done():
				return
			}
		}
	}()
	return messages
}

// isSettled reports whether the peer owes nothing.
func (in *inbox) isSettled() bool { return in.size == 0 && !in.gathering }

func (r *receiver) inboxFor(d *api.Descriptor) *inbox {
	if d.Insight {
		return r.insights
	}
	return r.resources
}

func (r *receiver) storeOf(in *inbox) store.Store {
	if in == r.insights {
		return r.link.end.Store.Status()
	}
	return r.link.end.Store
}

func (r *receiver) handle(message *response) error {
	typ := api.Type(message.GetTypeUrl())
	if _, isRetired := r.retired[typ]; isRetired {
		return r.countRetired(message)
	}
	d := r.link.end.types().Get(typ)
	if !r.link.carries(d, r.link.end.receives) {
		return fmt.Errorf("the peer sent the type %.80q, which was not asked for", typ)
	}
	in := r.inboxFor(d)
	if err := in.add(message); err != nil {
		return err
	}
	r.link.end.metrics.carried(received, typ, len(message.GetResources())+len(message.GetRemovedResources()))
	if r.link.batches() {
		return r.takeBatchPart(in, message)
	}
	return r.takeResponse(in, message)
}

func (in *inbox) add(message *response) error {
	typ := api.Type(message.GetTypeUrl())
	in.size += envelopeSize + len(message.GetSystemVersionInfo())
	for _, resource := range message.GetResources() {
		item := &reconcile.Item{ID: reconcile.ItemID{Type: typ, Name: resource.GetName()}, Version: resource.GetVersion(), Payload: resource.GetResource()}
		in.batch.Items, in.size = append(in.batch.Items, item), in.size+itemSize(item)
	}
	for _, name := range message.GetRemovedResources() {
		in.batch.Removed, in.size = append(in.batch.Removed, reconcile.ItemID{Type: typ, Name: name}), in.size+len(name)+entryOverhead
	}
	if in.size > maxBatchSize {
		return fmt.Errorf("the peer's batch is larger than the limit of %d bytes", maxBatchSize)
	}
	return nil
}

func (r *receiver) takeBatchPart(in *inbox, message *response) error {
	if message.GetSystemVersionInfo() == "" {
		return nil
	}
	mark, err := decodeMark[batchMark](message.GetSystemVersionInfo())
	switch {
	case err != nil:
		return err
	case mark.More:
		in.batch.Ties = joinTies(in.batch.Ties, mark.Ties)
		return nil
	case mark.List:
		return r.subscribe(in, true)
	case in.gathering && !mark.First:
		return errors.New("the peer sent changes before its first answer")
	}
	in.batch.Cursor, in.batch.Digest, in.batch.Ties = mark.Cursor, mark.Digest, append(in.batch.Ties, mark.Ties...)
	in.batch.First, in.batch.InLineage, in.batch.Adopted, in.after = mark.First, mark.InLineage, mark.Adopted, mark.After
	in.owed = append(in.owed, message)
	return r.commit(in)
}

// send adds the node as far as the peer needs it: Kuma reads it from every subscription.
func (r *receiver) send(message *request) error {
	switch {
	case message.GetNode() != nil:
	case !r.introduced, !r.link.batches() && message.GetResponseNonce() == "":
		message.Node = r.link.end.node()
	case !r.link.batches():
		message.Node = &corev3.Node{Id: r.link.end.nodeID}
	}
	r.introduced = true
	return r.stream.Send(message)
}
