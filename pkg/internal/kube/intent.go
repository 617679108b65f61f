package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/kube/crd"
)

// injectionLabel is "enabled" on a namespace whose Pods and Services join the mesh, and "disabled" on a Pod that does not.
const injectionLabel = "kuma.io/sidecar-injection"

func isInMesh(namespace *corev1.Namespace) bool {
	return namespace != nil && namespace.Labels[injectionLabel] == "enabled"
}

// intentOf takes what the store holds in the slot, or nil. A custom resource goes before a Service or a Pod of its name.
func (c *Cluster) intentOf(ctx context.Context, from client.Reader, s slot, held *api.Resource) (intent, error) {
	d := c.types.Get(s.typ)
	if !crd.Covers(d) {
		secret := &corev1.Secret{}
		if found, err := lookUp(ctx, from, client.ObjectKey{Namespace: c.Kubernetes.SystemNamespace, Name: s.name}, secret); !found || secretTypeOf(secret) != s.typ {
			return intent{}, err
		}
		return c.readSecret(secret), nil
	}
	written, place := newObject(s.typ), s.place(d)
	found, err := lookUp(ctx, from, place, written)
	_, isProxy := api.ProxyKindOf(s.typ)
	switch {
	case found && !written.isCopy():
		written.TypeMeta = newObject(s.typ).TypeMeta
		return c.readObject(d, written), nil
	case err != nil || !c.isZone() || !isProxy && s.typ != api.MeshServiceType:
		return intent{}, err
	}
	// The namespace may come later than what is in it, and is then looked at again.
	namespace := &corev1.Namespace{}
	if _, err := lookUp(ctx, from, client.ObjectKey{Name: place.Namespace}, namespace); err != nil {
		return intent{}, err
	}
	if isProxy {
		return c.podIntent(ctx, from, s, namespace, held)
	}
	return c.serviceIntent(ctx, from, place, namespace, held)
}

// serviceIntent keeps the service of a namespace that has left the mesh for as long as it selects a proxy.
func (c *Cluster) serviceIntent(ctx context.Context, from client.Reader, place client.ObjectKey, namespace *corev1.Namespace, held *api.Resource) (intent, error) {
	service := &corev1.Service{}
	if found, err := lookUp(ctx, from, place, service); !found || isIgnored(service) || held == nil && !isInMesh(namespace) {
		return intent{}, err
	}
	if !isInMesh(namespace) {
		if pods, err := podsIn(ctx, from, place.Namespace); !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return selects(service, pod) }) {
			return intent{}, err
		}
	}
	return c.readService(service, namespace), nil
}

// podIntent lets a Pod join only where its namespace may, and stay until it ends.
func (c *Cluster) podIntent(ctx context.Context, from client.Reader, s slot, namespace *corev1.Namespace, held *api.Resource) (intent, error) {
	pod, place := &corev1.Pod{}, s.place(c.types.Get(s.typ))
	if found, err := lookUp(ctx, from, place, pod); !found || proxyTypeOf(pod) != s.typ || !isRunning(pod) {
		return intent{}, err
	}
	if !isOfPod(held, string(pod.UID)) {
		if err := c.mayJoin(pod, namespace); err != nil {
			refused := intent{source: pod}
			refused.faultf("%v", err)
			return refused, nil
		}
	}
	services, err := servicesIn(ctx, from, place.Namespace)
	if err != nil {
		return intent{}, err
	}
	return c.readPod(pod, namespace, slices.DeleteFunc(services, func(service *corev1.Service) bool { return !selects(service, pod) })), nil
}

func (c *Cluster) mayJoin(pod *corev1.Pod, namespace *corev1.Namespace) error {
	switch isSidecar := proxyTypeOf(pod) == api.DataplaneType; {
	case isSidecar && !isInMesh(namespace):
		return errors.New("its namespace lacks the label " + injectionLabel + ": enabled")
	case !isSidecar && pod.Namespace != c.Kubernetes.SystemNamespace:
		return errors.New("an ingress or egress must be in the namespace " + c.Kubernetes.SystemNamespace)
	default:
		return nil
	}
}

func servicesIn(ctx context.Context, from client.Reader, namespace string) (services []*corev1.Service, err error) {
	var list corev1.ServiceList
	err = from.List(ctx, &list, client.InNamespace(namespace))
	for i := range list.Items {
		services = append(services, &list.Items[i])
	}
	slices.SortFunc(services, func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	return services, err
}

func podsIn(ctx context.Context, from client.Reader, namespace string) (pods []*corev1.Pod, err error) {
	var list corev1.PodList
	err = from.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{proxyLabel})
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, err
}

// subscribe has each change in the cluster mark the slots whose intent it may alter.
func (in *intake) subscribe(ctx context.Context) error {
	failures := []error{watch(ctx, in.view, &corev1.Secret{}, func(old, current *corev1.Secret) {
		for _, secret := range []*corev1.Secret{old, current} {
			if secret != nil && secretTypeOf(secret) != "" {
				in.authored.add(slot{secretTypeOf(secret), secret.Name})
			}
		}
	})}
	for _, d := range in.kinds.custom {
		failures = append(failures, watch(ctx, in.view, newObject(d.Type), func(old, current *object) {
			isAuthored := old != nil && !old.isCopy() || current != nil && !current.isCopy()
			if isAuthored && (old == nil || current == nil || !sameIntent(old, current)) {
				in.authored.add(slotFor(d.Type, cmp.Or(current, old)))
			}
		}))
	}
	if in.isZone() {
		failures = append(failures,
			watch(ctx, in.view, &corev1.Pod{}, in.podChanged), watch(ctx, in.view, &corev1.Service{}, in.serviceChanged),
			watch(ctx, in.view, &corev1.Namespace{}, func(old, current *corev1.Namespace) {
				if old == nil || current == nil || !maps.Equal(old.Labels, current.Labels) {
					in.neighbours.add(neighbourhood{namespace: cmp.Or(current, old).Name})
				}
			}))
	}
	return errors.Join(failures...)
}

func sameIntent(a, b *object) bool {
	return a.UID == b.UID && a.Generation == b.Generation && maps.Equal(a.Labels, b.Labels) &&
		a.Annotations[rolloutAnnotation] == b.Annotations[rolloutAnnotation] && a.Annotations[retryAnnotation] == b.Annotations[retryAnnotation]
}

// neighbourhood is the Pods that a Service selects, the Services that select a Pod, or with neither all of a namespace.
// The intake looks them up, since a handler may run before the other kinds are listed.
type neighbourhood struct {
	namespace string
	service   *corev1.Service
	pod       *corev1.Pod
}

func (in *intake) podChanged(old, current *corev1.Pod) {
	for _, pod := range []*corev1.Pod{old, current} {
		if typ := proxyTypeOf(pod); typ != "" {
			in.derived.add(slotFor(typ, pod))
		}
	}
	if current == nil {
		in.neighbours.add(neighbourhood{namespace: old.Namespace, pod: old})
	}
}

func (in *intake) serviceChanged(old, current *corev1.Service) {
	for _, service := range []*corev1.Service{old, current} {
		if service != nil {
			in.derived.add(slotFor(api.MeshServiceType, service))
			in.neighbours.add(neighbourhood{namespace: service.Namespace, service: service})
		}
	}
}

// mark adds the slots of a neighbourhood to a set.
func (in *intake) mark(ctx context.Context, n neighbourhood, slots map[slot]bool) error {
	var pods []*corev1.Pod
	var services []*corev1.Service
	var podsErr, servicesErr error
	if n.pod == nil {
		pods, podsErr = podsIn(ctx, in.cache, n.namespace)
	}
	if n.service == nil {
		services, servicesErr = servicesIn(ctx, in.cache, n.namespace)
	}
	for _, pod := range pods {
		if typ := proxyTypeOf(pod); typ != "" && (n.service == nil || selects(n.service, pod)) {
			slots[slotFor(typ, pod)] = true
		}
	}
	for _, service := range services {
		if n.pod == nil || selects(service, n.pod) {
			slots[slotFor(api.MeshServiceType, service)] = true
		}
	}
	return errors.Join(podsErr, servicesErr)
}
