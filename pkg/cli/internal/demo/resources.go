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
		{port: %d, servicePort: %d, tags: {kuma.io/service: backend, kuma.io/protocol: http, version: %[1]s}}]}}`,
		version, inbound.Port(), application.Port())
}

func frontendDataplane(outbound netip.AddrPort) string {
	return fmt.Sprintf(`{type: Dataplane, name: web, networking: {address: 127.0.0.1, outbound: [{port: %d, tags: {kuma.io/service: backend}}]}}`, outbound.Port())
}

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
