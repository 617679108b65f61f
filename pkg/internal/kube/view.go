package kube

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/internal/loop"
)

const (
	retryDelay = time.Second
	// callTimeout bounds a call to an API server that does not answer.
	callTimeout = 15 * time.Second
)

// view is the cluster as one term of the leader has listed and watched it. What it returns must not be changed.
type view struct {
	*Cluster
	cache cache.Cache
}

func (c *Cluster) newView() (v *view, err error) {
	withProxy, err := labels.Parse(proxyLabel)
	if err != nil {
		return nil, err
	}
	ours := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", c.Kubernetes.WebhookName)}
	v = &view{Cluster: c}
	v.cache, err = cache.New(c.config, cache.Options{
		Scheme: c.kinds.scheme, Mapper: c.kinds.mapper, SyncPeriod: new(time.Duration(0)), ReaderFailOnMissingInformer: true,
		DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true), NewInformer: newInformer,
		DefaultWatchErrorHandler: func(ctx context.Context, _ *toolscache.Reflector, err error) {
			// A watch that has expired or was closed is listed again at once.
			if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) && !errors.Is(err, io.EOF) {
				c.fail(ctx, "watch the cluster", err)
			}
		},
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}: {Label: withProxy},
			&corev1.Secret{}: {
				Namespaces: map[string]cache.Config{c.Kubernetes.SystemNamespace: {}},
				Field:      fields.OneTermNotEqualSelector("type", "helm.sh/release.v1"), // which are large
			},
			&admissionregistrationv1.ValidatingWebhookConfiguration{}: ours,
			&admissionregistrationv1.MutatingWebhookConfiguration{}:   ours,
		},
	})
	return v, err
}

// newInformer begins with the newest state. Client-go would take the first list from an API server's cache, which may
// be any age, and the intake would then write older versions over those in the store.
func newInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	plain := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: plain.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.ResourceVersion == "0" {
				options.ResourceVersion = ""
			}
			return plain.ListWithContext(ctx, options)
		},
	}, kind, resync, indexers)
}

// noteEdits adds each custom resource that changes to some backlogs.
func (v *view) noteEdits(ctx context.Context, backlogs ...*backlog[spot]) error {
	var failures []error
	for _, d := range v.kinds.custom {
		failures = append(failures, watch(ctx, v, newObject(d.Type), func(old, current *object) {
			for _, edited := range backlogs {
				edited.add(spot{d.Type, client.ObjectKeyFromObject(cmp.Or(current, old))})
			}
		}))
	}
	return errors.Join(failures...)
}

// watch calls handle with the old and the new version of each object of a kind that changes. One that does not exist is nil.
func watch[T client.Object](ctx context.Context, v *view, kind T, handle func(old, current T)) error {
	informer, err := v.cache.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	var none T
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { handle(none, added.(T)) },
		UpdateFunc: func(old, current any) { handle(old.(T), current.(T)) },
		DeleteFunc: func(deleted any) {
			if missed, isMissed := deleted.(toolscache.DeletedFinalStateUnknown); isMissed {
				deleted = missed.Obj
			}
			handle(deleted.(T), none)
		},
	})
	return err
}

// lookUp fills in an object, and tells one that is not there from one that cannot be read.
func lookUp(ctx context.Context, from client.Reader, key client.ObjectKey, into client.Object) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = from.Get(ctx, key, into)
	return err == nil, client.IgnoreNotFound(err)
}

// round is one call for each of many objects.
type round struct {
	failure error
}

// goesOn is true after the refusal of one object, which must not hold up the others, and false once the API server is out of reach.
func (r *round) goesOn(err error) bool {
	if err != nil {
		r.failure = err
	}
	_, isAnswer := errors.AsType[*apierrors.StatusError](err)
	return err == nil || isAnswer && !apierrors.IsTooManyRequests(err)
}

// backlog is what a loop has yet to look at. It is safe for concurrent use.
type backlog[T comparable] struct {
	// ready has a value after an add.
	ready chan struct{}

	mu    sync.Mutex
	items map[T]bool
}

func newBacklog[T comparable]() *backlog[T] {
	return &backlog[T]{ready: make(chan struct{}, 1), items: map[T]bool{}}
}

func (b *backlog[T]) add(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items[item] = true
	loop.Wake(b.ready)
}

// moveTo empties the backlog into a set.
func (b *backlog[T]) moveTo(set map[T]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.Copy(set, b.items)
	b.items = map[T]bool{}
}
