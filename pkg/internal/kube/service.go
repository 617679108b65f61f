package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/labelset"
)

const (
	// deriver is the value of api.ManagedByLabel on what is made of a Service or a Pod.
	deriver = "k8s-controller"

	ignoreAnnotation = "kuma.io/ignore"
	// protocolAnnotation follows the number of a port.
	protocolAnnotation = ".service.kuma.io/protocol"

	serviceNameTag = "k8s.kuma.io/service-name"
	servicePortTag = "k8s.kuma.io/service-port"
)

// derive begins the resource that a Service or a Pod stands for.
func (c *Cluster) derive(typ api.Type, from client.Object, mesh string) *api.Resource {
	r := c.claim(&api.Resource{Key: api.Key{Type: typ, Name: slotFor(typ, from).name}, Labels: plainLabels(from)})
	if c.types.Get(typ).MeshScoped {
		r.Mesh = mesh
	}
	r.Labels[api.NamespaceLabel], r.Labels[api.DisplayNameLabel], r.Labels[api.ManagedByLabel] = from.GetNamespace(), from.GetName(), deriver
	return r
}

// plainLabels leaves out those with a meaning in the mesh, or a Pod could claim another's identity.
func plainLabels(o client.Object) map[string]string {
	plain := map[string]string{}
	for key, value := range o.GetLabels() {
		domain, _, hasDomain := strings.Cut("."+key, "/")
		if value != "" && (!hasDomain || !strings.HasSuffix(domain, ".kuma.io") && !strings.HasSuffix(domain, ".kds")) {
			plain[key] = value
		}
	}
	return plain
}

func isIgnored(service *corev1.Service) bool { return service.Annotations[ignoreAnnotation] == "true" }

// hasSelector is false of the type ExternalName, whose selector Kubernetes ignores.
func hasSelector(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

func selects(service *corev1.Service, pod *corev1.Pod) bool {
	return hasSelector(service) && labelset.HasAll(pod.Labels, service.Spec.Selector)
}

func isTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }

// protocolOf takes a protocol that the proxies do not know for TCP.
func protocolOf(service *corev1.Service, port corev1.ServicePort) string {
	named := service.Annotations[fmt.Sprint(port.Port, protocolAnnotation)]
	if port.AppProtocol != nil {
		named = *port.AppProtocol
	}
	named = cmp.Or(map[string]string{"kubernetes.io/h2c": "http2", "kubernetes.io/ws": "http"}[named], strings.ToLower(named))
	if slices.Contains([]string{"http", "http2", "grpc", "kafka"}, named) {
		return named
	}
	return "tcp"
}

// readService selects the inbounds that readPod makes for the Service.
func (c *Cluster) readService(service *corev1.Service, namespace *corev1.Namespace) intent {
	read := intent{source: service}
	spec := &api.MeshService{Selector: api.ServiceSelector{DataplaneTags: map[string]string{serviceNameTag: service.Name, api.NamespaceLabel: service.Namespace}}}
	for _, port := range service.Spec.Ports {
		if !isTCP(port.Protocol) {
			read.warnf("port %d is left out of the mesh, which carries no %s", port.Port, port.Protocol)
			continue
		}
		target := &api.IntOrString{Int: port.TargetPort.IntVal}
		if port.TargetPort.Type == intstr.String {
			target = &api.IntOrString{Text: port.TargetPort.StrVal}
		}
		spec.Ports = append(spec.Ports, api.ServicePort{Name: port.Name, Port: uint32(port.Port), TargetPort: target, AppProtocol: protocolOf(service, port)})
	}
	if !hasSelector(service) {
		read.warnf("it has no selector or is an ExternalName, so it becomes no MeshService; for a host outside the mesh, write a MeshExternalService")
	} else if len(spec.Ports) > 0 {
		read.resource = c.derive(api.MeshServiceType, service, meshOf(service, namespace))
		read.resource.Spec = spec
	}
	read.validate(c.types)
	return read
}
