package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
)

const (
	// proxyLabel marks a Pod that has a proxy. Its value is the word of an api.ProxyKind.
	proxyLabel          = "kds/proxy"
	serviceAccountLabel = "k8s.kuma.io/service-account"

	// The application keeps its port, so the proxy listens on one of these for it.
	firstInboundPort, inboundPorts = 20000, 10000
	// identityPort is that of an inbound which only carries the tags of a Pod that no Service selects. Nothing listens on it.
	identityPort = 49151
)

// proxyTypeOf is "" for a Pod without a proxy.
func proxyTypeOf(pod *corev1.Pod) api.Type {
	for _, kind := range api.ProxyKinds() {
		if pod != nil && kind.Word == pod.Labels[proxyLabel] {
			return kind.Type
		}
	}
	return ""
}

// isOfPod tells the proxy of a Pod from that of another by the same name, and from one that a user has written.
func isOfPod(proxy *api.Resource, uid string) bool {
	return isDerived(proxy) && proxy.Labels[api.PodLabel] == uid
}

func isRunning(pod *corev1.Pod) bool {
	return pod.Status.PodIP != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// readPod takes the Services that select the Pod, by name.
func (c *Cluster) readPod(pod *corev1.Pod, namespace *corev1.Namespace, services []*corev1.Service) intent {
	read := intent{source: pod}
	settings, err := c.settingsOf(pod)
	if err != nil {
		read.faultf("%v", err)
		return read
	}
	r := c.derive(proxyTypeOf(pod), pod, meshOf(pod, namespace))
	r.Labels[api.PodLabel] = string(pod.UID)
	read.resource = r
	admin := &meshpb.Networking_Admin{Port: settings.adminPort}
	switch {
	case r.Type == api.DataplaneType:
		services = slices.DeleteFunc(slices.DeleteFunc(services, isIgnored), func(s *corev1.Service) bool {
			mesh := meshOf(s, namespace)
			if mesh != r.Mesh {
				read.warnf("it is in mesh %s, so it gets no callers of the Service %s, which is in mesh %s", r.Mesh, s.Name, mesh)
			}
			return mesh != r.Mesh
		})
		r.Spec = &meshpb.Dataplane{Networking: &meshpb.Networking{Address: pod.Status.PodIP, Admin: admin, Inbound: inboundsOf(pod, settings, services), Outbound: settings.outbounds}}
	case len(containerPorts(pod)) == 0:
		read.faultf("spec.containers: an ingress or egress needs a port")
	case r.Type == api.ZoneIngressType:
		listener := &meshpb.ZoneIngress_Listener{Address: pod.Status.PodIP, Port: uint32(containerPorts(pod)[0].ContainerPort), Admin: admin}
		if address, port := publicAddress(settings, services); address == "" || port == 0 {
			read.warnf("other zones cannot reach this ingress until its Service has the address of a load balancer, or it has the annotation %s", publicAddressAnnotation)
		} else if isReady(pod) {
			listener.AdvertisedAddress, listener.AdvertisedPort = address, port
		}
		r.Spec = &meshpb.ZoneIngress{Networking: listener}
	case pod.DeletionTimestamp != nil:
		return intent{} // an egress has no form that gets no callers
	default:
		r.Spec = &meshpb.ZoneEgress{Networking: &meshpb.ZoneEgress_Listener{Address: pod.Status.PodIP, Port: uint32(containerPorts(pod)[0].ContainerPort), Admin: admin}}
	}
	read.validate(c.types)
	return read
}

func publicAddress(settings podSettings, services []*corev1.Service) (address string, port uint32) {
	address, port = settings.publicAddress, settings.publicPort
	for _, service := range services {
		for _, balancer := range service.Status.LoadBalancer.Ingress {
			address = cmp.Or(address, balancer.IP, balancer.Hostname)
		}
		for _, own := range service.Spec.Ports {
			if service.Spec.Type == corev1.ServiceTypeNodePort {
				port = cmp.Or(port, uint32(own.NodePort))
			}
			port = cmp.Or(port, uint32(own.Port))
		}
	}
	return address, port
}

// inboundsOf makes one for each port of each Service, with Kuma's tags. Those of one port of the application share a listener.
func inboundsOf(pod *corev1.Pod, settings podSettings, services []*corev1.Service) (inbounds []*meshpb.Inbound) {
	common, state := plainLabels(pod), meshpb.Inbound_NotReady
	account := cmp.Or(pod.Spec.ServiceAccountName, "default")
	common[api.NamespaceLabel], common[serviceAccountLabel] = pod.Namespace, account
	if isReady(pod) {
		state = meshpb.Inbound_Ready
	}
	for _, service := range services {
		for _, port := range service.Spec.Ports {
			target, found := targetOf(pod, port)
			if !found {
				continue
			}
			tags := maps.Clone(common)
			tags[serviceNameTag], tags[servicePortTag], tags[meshpb.ProtocolTag] = service.Name, strconv.Itoa(int(port.Port)), protocolOf(service, port)
			tags[meshpb.ServiceTag] = fmt.Sprintf("%s_%s_svc_%d", service.Name, service.Namespace, port.Port)
			inbounds = append(inbounds, &meshpb.Inbound{
				Name: cmp.Or(target.Name, strconv.Itoa(int(target.ContainerPort))), ServicePort: uint32(target.ContainerPort), ServiceAddress: settings.appAddress,
				Tags: tags, State: state,
			})
		}
	}
	if len(inbounds) == 0 {
		common[meshpb.ServiceTag] = fmt.Sprintf("%s_%s_svc", account, pod.Namespace)
		return []*meshpb.Inbound{{Port: identityPort, Tags: common, State: meshpb.Inbound_Ignored}}
	}
	placeInbounds(inbounds, pod, settings)
	return inbounds
}

func targetOf(pod *corev1.Pod, port corev1.ServicePort) (target corev1.ContainerPort, found bool) {
	byName := port.TargetPort.Type == intstr.String
	for _, declared := range containerPorts(pod) {
		if byName && declared.Name == port.TargetPort.StrVal || !byName && declared.ContainerPort == port.TargetPort.IntVal {
			return declared, isTCP(port.Protocol)
		}
	}
	return corev1.ContainerPort{ContainerPort: port.TargetPort.IntVal}, !byName && isTCP(port.Protocol)
}

// placeInbounds derives the proxy's port from the application's, so that it stays as Services come and go.
// Declared ports choose first for the same reason.
func placeInbounds(inbounds []*meshpb.Inbound, pod *corev1.Pod, settings podSettings) {
	taken, placed := settings.otherPorts(pod), map[uint32]uint32{}
	var order []uint32
	for _, declared := range containerPorts(pod) {
		order = append(order, uint32(declared.ContainerPort))
	}
	for _, inbound := range inbounds {
		order, taken[inbound.GetServicePort()] = append(order, inbound.GetServicePort()), true
	}
	for _, outbound := range settings.outbounds {
		taken[outbound.GetPort()] = true
	}
	for _, own := range order {
		for offset := uint32(0); offset < inboundPorts && placed[own] == 0; offset++ {
			if port := firstInboundPort + (own+offset)%inboundPorts; !taken[port] {
				placed[own], taken[port] = port, true
			}
		}
	}
	for _, inbound := range inbounds {
		inbound.Port = placed[inbound.GetServicePort()]
	}
}
