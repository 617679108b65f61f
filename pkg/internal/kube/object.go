package kube

import (
	"encoding/json"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/kube/crd"
)

// copyLabel marks a custom resource that the mirror writes. Its value says what it is a copy of.
const copyLabel = "kds/copy"

// object is a custom resource of any kind. Package manifest reads its spec.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Mesh              string          `json:"mesh,omitempty"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            objectStatus    `json:"status,omitzero"`
}

type objectStatus struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	// Revision is the process's, for kdsctl. A merge patch needs the zeros.
	Revision   api.Revision       `json:"revision"`
	Conditions []metav1.Condition `json:"conditions"`
}

// UnmarshalJSON takes a status that it cannot read for none. The definition admits more than these types do, and one such object would fail the list of its kind.
func (s *objectStatus) UnmarshalJSON(text []byte) error {
	type plain objectStatus
	if json.Unmarshal(text, (*plain)(s)) != nil {
		*s = objectStatus{}
	}
	return nil
}

type objectList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []object `json:"items"`
}

func groupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: crd.Group, Version: crd.Version}
}

func newObject(typ api.Type) *object {
	return &object{TypeMeta: metav1.TypeMeta{APIVersion: groupVersion().String(), Kind: string(typ)}}
}

func (o *object) isCopy() bool { return o.Labels[copyLabel] != "" }

func (o *object) clone() *object {
	clone := *o
	o.DeepCopyInto(&clone.ObjectMeta)
	clone.Spec, clone.Status.Conditions = slices.Clone(o.Spec), slices.Clone(o.Status.Conditions)
	return &clone
}

// DeepCopyObject implements runtime.Object.
func (o *object) DeepCopyObject() runtime.Object { return o.clone() }

// DeepCopyObject implements runtime.Object.
func (l *objectList) DeepCopyObject() runtime.Object {
	clone := &objectList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		clone.Items = append(clone.Items, *l.Items[i].clone())
	}
	return clone
}

// slot is a key less its mesh, which an object can change by a label.
type slot struct {
	typ  api.Type
	name string
}

func slotOf(key api.Key) slot { return slot{key.Type, key.Name} }

func slotFor(typ api.Type, o client.Object) slot {
	return spot{typ, client.ObjectKeyFromObject(o)}.slot()
}

// slot gives a namespaced object the name <name>.<namespace>.
func (s spot) slot() slot {
	if s.Namespace == "" {
		return slot{s.typ, s.Name}
	}
	return slot{s.typ, s.Name + "." + s.Namespace}
}

// place is the reverse of spot.slot. A namespace has no dot.
func (s slot) place(d *api.Descriptor) client.ObjectKey {
	dot := strings.LastIndexByte(s.name, '.')
	if !d.Namespaced || dot < 0 {
		return client.ObjectKey{Name: s.name}
	}
	return client.ObjectKey{Name: s.name[:dot], Namespace: s.name[dot+1:]}
}

// spot is where a custom resource is in the cluster.
type spot struct {
	typ api.Type
	client.ObjectKey
}

// kinds are all that the process reads or writes. The mapper is fixed, so that none of it needs discovery.
type kinds struct {
	custom []*api.Descriptor
	scheme *runtime.Scheme
	mapper *meta.DefaultRESTMapper
}

func newKinds(types *api.Types) kinds {
	k := kinds{scheme: runtime.NewScheme(), mapper: meta.NewDefaultRESTMapper(nil)}
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, authenticationv1.AddToScheme, admissionregistrationv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(k.scheme))
	for _, kind := range []string{"Pod", "Service", "Secret", "SecretList", "Event"} { // the cache of one namespace asks about lists
		k.mapper.Add(corev1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	k.mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	k.mapper.Add(authenticationv1.SchemeGroupVersion.WithKind("TokenReview"), meta.RESTScopeRoot)
	k.mapper.Add(admissionregistrationv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), meta.RESTScopeRoot)
	k.mapper.Add(admissionregistrationv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"), meta.RESTScopeRoot)
	group := groupVersion()
	metav1.AddToGroupVersion(k.scheme, group)
	for _, d := range types.All() {
		if !crd.Covers(d) {
			continue
		}
		kind, scope := string(d.Type), meta.RESTScopeRoot
		if d.Namespaced {
			scope = meta.RESTScopeNamespace
		}
		k.custom = append(k.custom, d)
		k.scheme.AddKnownTypeWithName(group.WithKind(kind), &object{})
		k.scheme.AddKnownTypeWithName(group.WithKind(kind+"List"), &objectList{})
		k.mapper.AddSpecific(group.WithKind(kind), group.WithResource(d.Plural), group.WithResource(strings.ToLower(kind)), scope)
	}
	return k
}

func (k kinds) customTypes() (types []api.Type) {
	for _, d := range k.custom {
		types = append(types, d.Type)
	}
	return types
}
