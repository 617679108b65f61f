package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/jsontext"
	"github.com/kds-mesh/kds/internal/policyrole"
)

// The annotations that stand for --rollout and --retry. The second has the number of the aborted rollout, so that it works once.
const (
	rolloutAnnotation = "kds/rollout"
	retryAnnotation   = "kds/retry"
)

// intent is what the cluster says that a slot should hold.
type intent struct {
	// source is nil if it should hold nothing.
	source client.Object
	// resource is nil then too, and if there are faults.
	resource         *api.Resource
	faults, warnings []string
}

func (i *intent) faultf(format string, args ...any) {
	i.resource, i.faults = nil, append(i.faults, fmt.Sprintf(format, args...))
}

func (i *intent) warnf(format string, args ...any) {
	i.warnings = append(i.warnings, fmt.Sprintf(format, args...))
}

// validate adds the faults of the resource, if there is one.
func (i *intent) validate(types *api.Types) {
	if r := i.resource; r != nil {
		for _, problem := range types.Get(r.Type).Validate(r).Of(api.Invalid) {
			i.faultf("%s", problem)
		}
	}
}

// readObject reads a custom resource as kdsctl reads its file.
func (c *Cluster) readObject(d *api.Descriptor, o *object) intent {
	read := intent{source: o}
	if d.Namespaced && o.Namespace != c.Kubernetes.SystemNamespace && !c.takesFromAnyNamespace(d) {
		read.faultf("metadata.namespace: must be %s: here a %s is not a matter of one namespace", c.Kubernetes.SystemNamespace, d.Type)
		return read
	}
	plain := newObject(d.Type)
	plain.ObjectMeta, plain.Mesh, plain.Spec = metav1.ObjectMeta{Name: o.Name, Namespace: o.Namespace, Labels: ownLabels(o.Labels)}, o.Mesh, o.Spec
	if d.IsPolicy() {
		plain.Labels[api.PolicyRoleLabel] = api.RoleSystem // the true one follows from the spec
	}
	text, err := json.Marshal(plain)
	reader := manifest.NewReader(c.types, manifest.Options{})
	if err == nil {
		err = reader.Read(o.Name, bytes.NewReader(jsontext.WithoutHTMLEscapes(text)))
	}
	if err != nil {
		read.faultf("%v", err)
	}
	for _, diagnostic := range reader.Diagnostics() {
		if diagnostic.Severity == api.Invalid {
			read.faultf("%s", diagnostic.Problem)
		} else {
			read.warnf("%s", diagnostic.Problem)
		}
	}
	if len(read.faults) == 0 {
		read.resource = c.claim(reader.Documents()[0].Resource)
		c.giveRole(&read, d, o.Labels[api.PolicyRoleLabel])
	}
	return read
}

// takesFromAnyNamespace is false for what reaches beyond the proxies and services of its namespace.
func (c *Cluster) takesFromAnyNamespace(d *api.Descriptor) bool {
	return c.isZone() && (d.IsPolicy() && d.Type != api.EnvoyConfigType || d.Type == api.MeshServiceType || d.Type == api.WorkloadType)
}

// ownLabels leaves out the label by which the intake knows what it has derived.
func ownLabels(labels map[string]string) map[string]string {
	own := map[string]string{}
	maps.Copy(own, labels)
	if own[api.ManagedByLabel] == deriver {
		delete(own, api.ManagedByLabel)
	}
	delete(own, api.PodLabel)
	return own
}

// claim marks a resource as the cluster's.
func (c *Cluster) claim(r *api.Resource) *api.Resource {
	r = r.Clone()
	r.Labels[api.OwnerLabel] = api.OwnerKubernetes
	if c.isZone() && c.types.Get(r.Type).Flow.Has(api.FlowUp) {
		r.Labels[api.EnvLabel] = "kubernetes"
	}
	return r
}

func (c *Cluster) giveRole(read *intent, d *api.Descriptor, claimed string) {
	if !d.IsPolicy() {
		return
	}
	role, fault := roleOf(read.resource, c.Kubernetes.SystemNamespace)
	if fault != "" {
		read.faultf("%s", fault)
		return
	}
	if claimed != "" && claimed != role {
		read.warnf("metadata.labels.%s: has no effect: the role follows from the namespace and the spec, and is %s", api.PolicyRoleLabel, role)
	}
	read.resource.Labels[api.PolicyRoleLabel] = role
	if field := fileWrittenBy(read.resource.Spec.(api.Policy)); field != "" && role == api.RoleProducer {
		read.faultf("%s: must be /dev/stdout or /dev/stderr: a producer's policy would write this file on the machines of all its callers", field)
	}
	read.validate(c.types)
}

// fileWrittenBy returns the first field under "to" that names a file, or "".
func fileWrittenBy(policy api.Policy) string {
	isFile := func(path string) bool { return path != "/dev/stdout" && path != "/dev/stderr" }
	switch policy := policy.(type) {
	case *api.MeshAccessLog:
		for i, to := range policy.To {
			if j := slices.IndexFunc(to.Default.Backends, func(sink api.LogSink) bool { return sink.File != nil && isFile(sink.File.Path) }); j >= 0 {
				return fmt.Sprintf("spec.to[%d].default.backends[%d].file.path", i, j)
			}
		}
	case *api.MeshHealthCheck:
		for i, to := range policy.To {
			if path := to.Default.EventLogPath; path != nil && isFile(*path) {
				return fmt.Sprintf("spec.to[%d].default.eventLogPath", i)
			}
		}
	}
	return ""
}

// roleOf says whose proxies a policy may configure: all, the callers of its namespace's services, or its namespace's own.
func roleOf(r *api.Resource, systemNamespace string) (role, fault string) {
	policy := r.Spec.(api.Policy)
	switch to := policy.Destinations(); {
	case r.Namespace() == systemNamespace:
		return api.RoleSystem, ""
	case len(to) == 0:
		return api.RoleWorkloadOwner, ""
	case policyrole.ConfiguresInbounds(policy):
		return "", "spec.to: outside the namespace " + systemNamespace + ", must not be set together with from or rules; write two policies"
	case policyrole.IsProducer(r):
		return api.RoleProducer, ""
	case slices.ContainsFunc(to, func(ref api.TargetRef) bool { return policyrole.Produces(r, ref) }):
		return "", "spec.to: names services of the policy's own namespace, which configures all their callers, and also others; write two policies"
	default:
		return api.RoleConsumer, ""
	}
}

// secretTypeOf is "" for a Secret that is not meant for kds.
func secretTypeOf(secret *corev1.Secret) api.Type {
	return map[corev1.SecretType]api.Type{"system.kuma.io/secret": api.SecretType, "system.kuma.io/global-secret": api.GlobalSecretType}[secret.Type]
}

func (c *Cluster) readSecret(secret *corev1.Secret) intent {
	r := &api.Resource{Key: api.Key{Type: secretTypeOf(secret), Name: secret.Name}, Labels: ownLabels(secret.Labels)}
	if r.Type == api.SecretType {
		r.Mesh = meshOf(secret)
	}
	value, isSet := secret.Data["value"]
	r.Spec = &systempb.Secret{Data: wrapperspb.Bytes(value)}
	read := intent{source: secret, resource: c.claim(r)}
	if !isSet {
		read.faultf("data.value: is required")
	} else if len(secret.Data) > 1 {
		read.warnf("data: only the key value is read")
	}
	read.validate(c.types)
	return read
}

// meshOf takes the first object that names one.
func meshOf(objects ...client.Object) string {
	for _, o := range objects {
		if mesh := o.GetLabels()[api.MeshLabel]; mesh != "" {
			return mesh
		}
	}
	return api.DefaultMesh
}
