package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reminderDelay is well within the hour after which an API server drops an Event.
const reminderDelay = 30 * time.Minute

// notice is what an Event has said of which object, and when.
type notice struct {
	text string
	at   time.Time
}

// tell reports on a Secret, a Service or a Pod, which have no conditions of ours, once for each thing that there is to say.
// A refusal is looked at again and again, and so stays to be seen.
func (in *intake) tell(ctx context.Context, c *change) {
	said := strings.Join(slices.Concat(c.faults, c.warnings), "; ")
	if c.source == nil || said == "" {
		delete(in.told, c.slot)
		return
	}
	latest := notice{string(c.source.GetUID()) + said, time.Now()}
	if last := in.told[c.slot]; last.text == latest.text && latest.at.Sub(last.at) < reminderDelay {
		return
	}
	in.told[c.slot] = latest
	kind, _ := in.client.GroupVersionKindFor(c.source) // the scheme has all three
	reason, now := "Ignored", metav1.Now()
	if len(c.faults) > 0 {
		reason = "Refused"
	}
	in.Logger.Warn("an object of the cluster is not taken as it is", "kind", kind.Kind, "namespace", c.source.GetNamespace(), "name", c.source.GetName(), "reason", said)
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "kds-", Namespace: c.source.GetNamespace()},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: kind.Kind, Namespace: c.source.GetNamespace(), Name: c.source.GetName(), UID: c.source.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf("%.1000s", said),
		Source: corev1.EventSource{Component: "kds"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	// The log has it too, so the intake neither waits for a slow API server nor piles up calls.
	select {
	case in.events <- event:
	default:
	}
}

func (in *intake) sendEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-in.events:
			call, cancel := context.WithTimeout(ctx, callTimeout)
			if err := in.client.Create(call, event); err != nil && ctx.Err() == nil {
				in.failures.Inc()
				in.Logger.Warn("cannot record an Event", "error", err)
			}
			cancel()
		}
	}
}
