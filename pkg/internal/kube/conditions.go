package kube

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kds-mesh/kds/api/rest"
)

// The conditions. The last two are what Flux and other users of kstatus go by, and are there only while they are true.
const (
	acceptedCondition    = "Accepted"
	liveCondition        = "Live"
	reconcilingCondition = "Reconciling"
	stalledCondition     = "Stalled"
)

// statusOf takes the zero row for a refusal. Explain is asked only about a state that does not pass by itself.
func statusOf(before objectStatus, v verdict, row rest.MatrixRow, explain func() string) objectStatus {
	accepted := metav1.Condition{Type: acceptedCondition, Status: metav1.ConditionTrue, Reason: "Stored", Message: v.message}
	live := metav1.Condition{Type: liveCondition, Status: metav1.ConditionFalse}
	wasLive := before.ObservedGeneration == v.generation && before.Revision == row.Revision && meta.IsStatusConditionTrue(before.Conditions, liveCondition)
	switch {
	case v.refusal != "":
		accepted.Status, accepted.Reason = metav1.ConditionFalse, v.refusal
		live.Reason, live.Message = v.refusal, v.message
	// Or each start of a Pod, and each lost link, would rewrite every object.
	case row.State.IsDone(), wasLive && (row.State == rest.Pending || row.State == rest.Offline):
		live.Status, live.Reason = metav1.ConditionTrue, "Synced"
	default:
		live.Reason = strings.ToUpper(string(row.State[:1])) + string(row.State[1:])
		if row.State != rest.Pending {
			live.Message = explain()
		}
		if row.State == rest.Unknown {
			live.Status = metav1.ConditionUnknown
		}
	}
	conditions := []metav1.Condition{accepted, live}
	if live.Status == metav1.ConditionFalse {
		why := metav1.Condition{Type: reconcilingCondition, Status: metav1.ConditionTrue, Reason: live.Reason, Message: live.Message}
		if v.refusal != "" || row.State == rest.Rejected || row.State == rest.Pinned {
			why.Type = stalledCondition
		}
		conditions = append(conditions, why)
	}
	status := objectStatus{ObservedGeneration: v.generation, Revision: row.Revision}
	status.Conditions = slices.DeleteFunc(slices.Clone(before.Conditions), func(c metav1.Condition) bool { return meta.FindStatusCondition(conditions, c.Type) == nil })
	for _, condition := range conditions {
		condition.ObservedGeneration, condition.Message = v.generation, fmt.Sprintf("%.4000s", condition.Message)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}

// describe takes the worst zone, and the number of zones in its state.
func describe(zone rest.ZoneProgress, alike int) string {
	parts := []string{"zone " + zone.Zone}
	if alike > 1 {
		parts[0] += fmt.Sprintf(" (and %d more)", alike-1)
	}
	if parts = append(parts, zone.Reason); len(zone.Behind) > 0 {
		proxy := zone.Behind[0]
		parts = append(parts, strings.TrimSpace(proxy.Name+" "+string(proxy.State)), proxy.Reason)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
