package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/loop"
	"github.com/kds-mesh/kds/store"
)

// versionAnnotation has the revision that a synced copy shows.
const versionAnnotation = "kds/revision"

// spot is where an object is in the cluster.
type spot struct {
	typ api.Type
	client.ObjectKey
}

// mirror shows a zone's synced copies, and what it has derived, as custom resources. Nothing reads them back. One goroutine runs it.
type mirror struct {
	*view
	edited *backlog[spot]

	state store.Snapshot
	// shown has the keys that belong at each spot. There are several only if meshes share a name.
	shown map[spot]map[api.Key]bool
	due   map[spot]bool
}

func newMirror(v *view) *mirror {
	return &mirror{view: v, edited: newBacklog[spot](), shown: map[spot]map[api.Key]bool{}, due: map[spot]bool{}}
}

// isShown is false on the global, whose cluster would get every proxy of every zone.
func (c *Cluster) isShown(r *api.Resource) bool {
	return r != nil && c.isZone() && (r.Source.Peer != "" || isDerived(r)) && !r.HoldsSecret()
}

func (c *Cluster) placeOfCopy(r *api.Resource) client.ObjectKey {
	switch d := c.types.Get(r.Type); {
	case isDerived(r), !d.Namespaced:
		return slotOf(r.Key).place(d)
	default:
		return client.ObjectKey{Namespace: c.Kubernetes.SystemNamespace, Name: r.Name}
	}
}

func versionOf(r *api.Resource) string { return fmt.Sprint(r.Version) }

func (m *mirror) subscribe(ctx context.Context) error {
	var failures []error
	for _, d := range m.kinds.custom {
		failures = append(failures, watch(ctx, m.view, newObject(d.Type), func(old, current *object) {
			m.edited.add(spot{d.Type, client.ObjectKeyFromObject(cmp.Or(current, old))})
		}))
	}
	return errors.Join(failures...)
}

func (m *mirror) run(ctx context.Context) {
	for ctx.Err() == nil {
		m.follow()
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
		case <-m.state.Next():
		case <-m.edited.ready:
		}
	}
}

func (m *mirror) follow() {
	before := m.state
	m.state = m.Store.Snapshot()
	for old, current := range store.Diff(before, m.state, m.kinds.customTypes()...) {
		if m.isShown(old) {
			at := spot{old.Type, m.placeOfCopy(old)}
			if delete(m.shown[at], old.Key); len(m.shown[at]) == 0 {
				delete(m.shown, at)
			}
			m.due[at] = true
		}
		if m.isShown(current) {
			at := spot{current.Type, m.placeOfCopy(current)}
			if m.shown[at] == nil {
				m.shown[at] = map[api.Key]bool{}
			}
			m.shown[at][current.Key], m.due[at] = true, true
		}
	}
}

func (m *mirror) showAll(ctx context.Context) error {
	var calls round
	for at := range m.due {
		switch err := m.show(ctx, at); {
		// The cache was behind, and its event is to come. Or the namespace is being deleted.
		case err == nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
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

func (m *mirror) show(ctx context.Context, at spot) error {
	var stored *api.Resource
	for key := range m.shown[at] {
		if stored == nil || key.Compare(stored.Key) < 0 {
			stored = m.state.Get(key)
		}
	}
	present := newObject(at.typ)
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
