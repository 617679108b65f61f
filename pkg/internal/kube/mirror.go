package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
)

// mirror shows a zone's synced copies, and what it has derived, as custom resources. Nothing reads them back. One goroutine runs it.
type mirror struct {
	*view
	copies *copies
	edited *backlog[spot]
	due    map[spot]bool
}

func newMirror(v *view) *mirror {
	return &mirror{view: v, copies: newCopies(v.Cluster), edited: newBacklog[spot](), due: map[spot]bool{}}
}

func (m *mirror) run(ctx context.Context) {
	for ctx.Err() == nil {
		m.copies.follow(m.due)
		m.edited.moveTo(m.due)
		if err := m.showAll(ctx); err != nil {
			m.fail(ctx, "show a resource in the cluster", err)
			loop.Rest(ctx, retryDelay)
			continue
		}
		// The copies are for people, so a burst of changes may well be one write.
		loop.Rest(ctx, 200*time.Millisecond)
		select {
		case <-ctx.Done():
		case <-m.copies.state.Next():
		case <-m.edited.ready:
		}
	}
}

func (m *mirror) showAll(ctx context.Context) error {
	var calls round
	for at := range m.due {
		switch err := m.show(ctx, at); {
		// The cache was behind, and its event is to come. Or the namespace is being deleted.
		case err == nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), isTooLarge(err):
			m.Logger.Warn("the cluster does not take the copy of a resource, so only kdsctl shows it", "type", at.typ, "name", at.Name, "error", err)
		case calls.goesOn(err):
			continue
		default:
			return err
		}
		delete(m.due, at)
	}
	return calls.failure
}

// isTooLarge also knows the limit of etcd, which is below the API server's and comes as an internal error.
func isTooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "etcdserver: request is too large") || strings.Contains(err.Error(), "message larger than max")
}

func (m *mirror) show(ctx context.Context, at spot) error {
	stored, present := m.copies.at(at), newObject(at.typ)
	found, err := lookUp(ctx, m.cache, at.ObjectKey, present)
	if err != nil || found && !present.isCopy() || !found && stored == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if stored == nil {
		doomed := newObject(at.typ)
		doomed.Name, doomed.Namespace = at.Name, at.Namespace
		return m.client.Delete(ctx, doomed, client.Preconditions{ResourceVersion: &present.ResourceVersion})
	}
	wanted, err := m.copyOf(stored, at)
	if err != nil || found && looksAlike(present, wanted) {
		return err
	}
	wanted.ResourceVersion = present.ResourceVersion
	// The typed client would give an object the first kind that its Go type is registered under.
	var untyped unstructured.Unstructured
	text, err := json.Marshal(wanted)
	if err := errors.Join(err, untyped.UnmarshalJSON(text)); err != nil {
		return err
	}
	if found {
		return m.client.Update(ctx, &untyped)
	}
	return m.client.Create(ctx, &untyped)
}

func looksAlike(a, b *object) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && a.Mesh == b.Mesh && jsonpatch.Equal(a.Spec, b.Spec)
}

func (m *mirror) copyOf(stored *api.Resource, at spot) (*object, error) {
	text, err := m.types.Get(stored.Type).MarshalKubernetes(stored)
	if err != nil {
		return nil, err
	}
	o := newObject(stored.Type)
	if err := json.Unmarshal(text, o); err != nil {
		return nil, err
	}
	o.Name, o.Namespace, o.Labels, o.Annotations = at.Name, at.Namespace, stored.Clone().Labels, map[string]string{}
	for key, value := range o.Labels {
		if len(validation.IsValidLabelValue(value)) > 0 { // as a long display name is
			o.Annotations[key] = value
			delete(o.Labels, key)
		}
	}
	// These two would make Argo CD and Helm take the copy for one of their own.
	delete(o.Labels, "app.kubernetes.io/instance")
	delete(o.Labels, "app.kubernetes.io/managed-by")
	switch {
	case stored.Source.Peer != "":
		o.Labels[copyLabel], o.Annotations[versionAnnotation] = cmp.Or(stored.Zone(), string(api.OriginGlobal)), versionOf(stored)
	case stored.Type == api.MeshServiceType:
		o.Labels[copyLabel] = "Service"
	default:
		o.Labels[copyLabel] = "Pod"
	}
	return o, nil
}
