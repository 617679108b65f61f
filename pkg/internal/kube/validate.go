package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/pkg/internal/kube/crd"
	"github.com/kds-mesh/kds/pkg/internal/rollout"
	"github.com/kds-mesh/kds/pkg/internal/writes"
)

// validate judges a custom resource by a rehearsal of its write. The webhook's configuration exempts the process itself, and Kubernetes' clean-up.
func (c *Cluster) validate(ctx context.Context, request admission.Request) admission.Response {
	d := c.types.Get(api.Type(request.Kind.Kind))
	if d == nil || !crd.Covers(d) {
		return admission.Errored(http.StatusBadRequest, fmt.Errorf("kds has no type %.80q", request.Kind.Kind))
	}
	old, current := newObject(d.Type), newObject(d.Type)
	for into, text := range map[*object][]byte{old: request.OldObject.Raw, current: request.Object.Raw} {
		if len(text) > 0 {
			if err := json.Unmarshal(text, into); err != nil {
				return admission.Errored(http.StatusBadRequest, err)
			}
		}
	}
	switch {
	case old.isCopy():
		return admission.Denied(explainCopy(old))
	case current.isCopy():
		return admission.Denied("metadata.labels." + copyLabel + ": only kds sets it, on its read-only copies")
	case request.Operation == admissionv1.Delete:
		return c.validateDeletion(ctx, c.readObject(d, old))
	case request.Operation == admissionv1.Update && isSameContent(old, current): // such as the removal of a finalizer
		return admission.Allowed("")
	default:
		return c.validateWrite(ctx, c.readObject(d, current))
	}
}

func isSameContent(a, b *object) bool {
	return a.Mesh == b.Mesh && bytes.Equal(a.Spec, b.Spec) && maps.Equal(a.Labels, b.Labels)
}

func explainCopy(o *object) string {
	switch of := o.Labels[copyLabel]; of {
	case "Pod":
		return "it is read-only: it follows the Pod of its name"
	case "Service":
		return "it is read-only: it follows the Service of its name, unless that has the annotation " + ignoreAnnotation + `: "true"`
	case string(api.OriginGlobal):
		return "it is a read-only copy; change it on the global, or in an incident use `kdsctl pin` in this zone"
	default:
		return "it is a read-only copy; change it in zone " + of
	}
}

func (c *Cluster) validateDeletion(ctx context.Context, read intent) admission.Response {
	if read.resource == nil || !isOwned(c.Store.Snapshot().Get(read.resource.Key)) {
		return admission.Allowed("")
	}
	options := writeOptions(rollout.Request{})
	options.Delete = []api.Key{read.resource.Key}
	_, err := c.rehearse(ctx, nil, options)
	return answer(err, nil)
}

func (c *Cluster) validateWrite(ctx context.Context, read intent) admission.Response {
	if len(read.faults) > 0 {
		return admission.Denied(strings.Join(read.faults, "\n")).WithWarnings(read.warnings...)
	}
	if existing := c.Store.Snapshot().Get(read.resource.Key); existing != nil && !isOwned(existing) {
		read.warnf("%s was not written through Kubernetes, which owns it from now on", existing.Key)
	}
	resources, annotations := []*api.Resource{read.resource}, read.source.GetAnnotations()
	options := writeOptions(rollout.Request{Plan: annotations[rolloutAnnotation]})
	rehearsal, err := c.rehearse(ctx, resources, options)
	if staging, ok := errors.AsType[*rollout.RefusalError](err); ok && staging.AbortedIn != 0 {
		if annotations[retryAnnotation] != strconv.FormatUint(uint64(staging.AbortedIn), 10) {
			return admission.Denied(explainAbort(staging.AbortedIn))
		}
		options.Rollout.Retry = true
		rehearsal, err = c.rehearse(ctx, resources, options)
	}
	if err == nil {
		for _, warning := range rehearsal.Results[0].Warnings {
			read.warnf("%s", warning)
		}
	}
	return answer(err, read.warnings)
}

// rehearse asks again after a refusal, since what the object needs may have come just before it and not be stored yet.
func (c *Cluster) rehearse(ctx context.Context, resources []*api.Resource, options writes.Options) (writes.Rehearsal, error) {
	rehearsal, err := c.Writer.RehearseApply(ctx, resources, options)
	if _, isRefused := errors.AsType[*writes.RefusedError](err); isRefused && loop.Rest(ctx, 3*lull) {
		return c.Writer.RehearseApply(ctx, resources, options)
	}
	return rehearsal, err
}

// answer admits what only lacks its mesh, which tools that apply in their own order send later.
func answer(err error, warnings []string) admission.Response {
	refusal, isRefused := errors.AsType[*writes.RefusedError](err)
	if err != nil && !isRefused {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	var faults []string
	if isRefused {
		for _, finding := range refusal.Findings {
			if finding.Cause == writes.NotFound {
				warnings = append(warnings, finding.String()+"; it is not accepted until then")
			} else {
				faults = append(faults, finding.String())
			}
		}
	}
	if len(faults) > 0 {
		return admission.Denied(strings.Join(faults, "\n"))
	}
	return admission.Allowed("").WithWarnings(slices.Compact(warnings)...)
}
