package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/internal/suggest"
)

// The annotations of a Pod.
const (
	outboundsAnnotation     = "kds/outbounds"
	appAddressAnnotation    = "kds/app-address"
	readyPortAnnotation     = "kds/ready-port"
	adminAddressAnnotation  = "kds/admin-address"
	adminPortAnnotation     = "kuma.io/envoy-admin-port"
	publicAddressAnnotation = "kuma.io/ingress-public-address"
	publicPortAnnotation    = "kuma.io/ingress-public-port"
)

const outboundForm = "LOCAL_PORT=[KIND/]NAME[.NAMESPACE][@ZONE][:PORT]"

var outboundPattern = regexp.MustCompile(`^(\d+)=(?:(\w+)/)?([a-z0-9][-.a-z0-9]*)(?:@([a-z0-9][-.a-z0-9]*))?(?::(\d+))?$`)

// podSettings are what a Pod's annotations say.
type podSettings struct {
	outbounds []*meshpb.Outbound
	// appAddress is "" for the Pod's own, and publicAddress unless it is given.
	appAddress, adminAddress, publicAddress string
	adminPort, readyPort, publicPort        uint32
	warnings                                []string
}

func (c *Cluster) settingsOf(pod *corev1.Pod) (podSettings, error) {
	s := podSettings{adminAddress: "127.0.0.1", adminPort: 9901, readyPort: 9902}
	port := func(into *uint32) func(string) error {
		return func(text string) (err error) { *into, err = parsePort(text); return err }
	}
	address := func(into *string) func(string) error {
		return func(text string) (err error) { *into = text; _, err = netip.ParseAddr(text); return err }
	}
	readers := map[string]func(string) error{
		outboundsAnnotation: func(text string) (err error) {
			s.outbounds, err = parseOutbounds(text, pod.Namespace, c.Writer.Zone)
			return err
		},
		appAddressAnnotation: address(&s.appAddress), adminAddressAnnotation: address(&s.adminAddress),
		adminPortAnnotation: port(&s.adminPort), readyPortAnnotation: port(&s.readyPort), publicPortAnnotation: port(&s.publicPort),
		publicAddressAnnotation: func(text string) error { s.publicAddress = text; return nil },
	}
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if read := readers[key]; read != nil {
			if err := read(pod.Annotations[key]); err != nil {
				faults = append(faults, fmt.Errorf("metadata.annotations.%s: %w", key, err))
			}
		} else if strings.HasPrefix(key, "kds/") || strings.Contains(key, "kuma.io/") {
			s.warnings = append(s.warnings, fmt.Sprintf("the annotation %s has no effect in kds%s", key, suggest.Hint(key, slices.Collect(maps.Keys(readers)))))
		}
	}
	taken := s.otherPorts(pod)
	for _, outbound := range s.outbounds {
		if taken[outbound.GetPort()] {
			faults = append(faults, fmt.Errorf("metadata.annotations.%s: port %d is taken by a container, the proxy or another outbound", outboundsAnnotation, outbound.GetPort()))
		}
		taken[outbound.GetPort()] = true
	}
	if len(faults) > 0 {
		return podSettings{}, errors.Join(faults...)
	}
	return s, nil
}

// otherPorts are those that are in use apart from inbounds and outbounds.
func (s podSettings) otherPorts(pod *corev1.Pod) map[uint32]bool {
	taken := map[uint32]bool{s.adminPort: true, s.readyPort: true}
	for _, port := range containerPorts(pod) {
		taken[uint32(port.ContainerPort)] = true
	}
	return taken
}

func containerPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		ports = append(ports, container.Ports...)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool { return !isTCP(port.Protocol) })
}

func parsePort(text string) (uint32, error) {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%.20q is not a port, from 1 to 65535", text)
	}
	return uint32(number), nil
}

func parseOutbounds(text, namespace, zone string) (outbounds []*meshpb.Outbound, err error) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		outbound, err := parseOutbound(entry, namespace, zone)
		if err != nil {
			return nil, fmt.Errorf("%.100q: %w", entry, err)
		}
		outbounds = append(outbounds, outbound)
	}
	return outbounds, nil
}

// parseOutbound refers by labels, which also find what another zone or the global has written.
func parseOutbound(entry, ownNamespace, ownZone string) (*meshpb.Outbound, error) {
	parts := outboundPattern.FindStringSubmatch(entry)
	if parts == nil {
		return nil, errors.New("must be " + outboundForm + ", such as 10001=backend:80")
	}
	kind, name, zone, port := api.Kind(cmp.Or(parts[2], string(api.KindMeshService))), parts[3], parts[4], parts[5]
	ref := &meshpb.Outbound_BackendRef{Kind: string(kind), Labels: map[string]string{api.DisplayNameLabel: name}}
	switch kind {
	case api.KindMeshService:
		name, namespace, _ := strings.Cut(name, ".")
		if zone == "" {
			zone, namespace = ownZone, cmp.Or(namespace, ownNamespace)
		}
		ref.Labels[api.DisplayNameLabel], ref.Labels[api.NamespaceLabel] = name, namespace
	case api.KindMeshMultiZoneService, api.KindMeshExternalService:
	default:
		return nil, fmt.Errorf("the kind must be %s, %s or %s", api.KindMeshService, api.KindMeshMultiZoneService, api.KindMeshExternalService)
	}
	ref.Labels[api.ZoneLabel] = zone
	maps.DeleteFunc(ref.Labels, func(_, value string) bool { return value == "" })
	local, err := parsePort(parts[1])
	switch {
	case err != nil:
	case port != "":
		ref.Port, err = parsePort(port)
	case kind != api.KindMeshExternalService:
		err = errors.New("needs the service's port, such as :80")
	}
	return &meshpb.Outbound{Port: local, BackendRef: ref}, err
}
