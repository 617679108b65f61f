package demo

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
)

func route(version string) string {
	return `type: MeshHTTPRoute
name: backend
spec:
  to:
    - targetRef: {kind: MeshService, name: backend}
      rules:
        - matches: [{path: {type: PathPrefix, value: /}}]
          default:
            backendRefs:
              - {kind: MeshServiceSubset, name: backend, tags: {version: ` + version + `}}
`
}

func backendDataplane(version string, inbound, application netip.AddrPort) string {
	return fmt.Sprintf(`{type: Dataplane, name: backend-%[1]s, networking: {address: 127.0.0.1, inbound: [
		{name: http, port: %d, servicePort: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: %[1]s}}]}}`,
		version, inbound.Port(), application.Port())
}

func frontendDataplane(z *site, inbound netip.AddrPort) string {
	return fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, inbound: [{port: %d, tags: {kuma.io/service: web}}], outbound: [
		{port: %d, tags: {kuma.io/service: backend}},
		{port: %d, backendRef: {kind: MeshService, labels: {kuma.io/display-name: backend, kuma.io/zone: %s}, port: 80}},
		{port: %d, backendRef: {kind: MeshMultiZoneService, name: backend, port: 80}}]}}`,
		inbound.Port(), z.frontend.Port(), z.across.Port(), z.other, z.anywhere.Port())
}

func zoneIngress(address netip.AddrPort) string {
	return fmt.Sprintf(`{type: ZoneIngress, name: ingress, networking: {address: 127.0.0.1, port: %d, advertisedAddress: 127.0.0.1, advertisedPort: %[1]d}}`, address.Port())
}

const (
	mesh = `{type: Mesh, name: default, mtls: {enabledBackend: ca, backends: [{name: ca, type: builtin}]}, routing: {localityAwareLoadBalancing: true}}`

	permission = `{type: MeshTrafficPermission, name: web, spec: {from: [{targetRef: {kind: MeshService, name: web}, default: {action: Allow}}]}}`

	meshService = `{type: MeshService, name: backend, spec: {selector: {dataplaneTags: {kuma.io/service: backend, version: v2}},
		ports: [{port: 80, targetPort: http, appProtocol: http}]}}`

	multiZoneService = `{type: MeshMultiZoneService, name: backend, spec: {selector: {meshService: {matchLabels: {kuma.io/display-name: backend}}},
		ports: [{port: 80, appProtocol: http}]}}`
)

func parse(text string) (*api.Resource, error) {
	reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
	if err := reader.Read("demo", strings.NewReader(text)); err != nil || len(reader.Documents()) != 1 {
		return nil, fmt.Errorf("the demo's own resource is invalid: %v", reader.Diagnostics())
	}
	return reader.Documents()[0].Resource, nil
}

func apply(ctx context.Context, server *client.Client, text string) error {
	resource, err := parse(text)
	if err != nil {
		return err
	}
	_, err = server.Apply(ctx, []*api.Resource{resource}, client.ApplyOptions{})
	return err
}

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") + "\n"
}
