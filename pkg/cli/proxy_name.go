package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
)

const anyKind = "any"

// proxyFlags say which proxy a NAME means.
type proxyFlags struct {
	mesh string
	kind *choice
}

func addProxyFlags(cmd *cobra.Command) *proxyFlags {
	words := []string{anyKind}
	for _, kind := range api.ProxyKinds() {
		words = append(words, kind.Word)
	}
	f := &proxyFlags{kind: addChoice(cmd, "type", "", "type of the proxy, if several go by its name", words...)}
	cmd.Flags().StringVarP(&f.mesh, "mesh", "m", api.DefaultMesh, "`mesh` of the Dataplane")
	return f
}

// keys returns those that a name may mean.
func (f *proxyFlags) keys(name string) []api.Key {
	var keys []api.Key
	for _, kind := range api.ProxyKinds() {
		if f.kind.value == anyKind || f.kind.value == kind.Word {
			key, _ := api.ProxyKey(kind.Word, f.mesh, name)
			keys = append(keys, key)
		}
	}
	return keys
}

// get returns the one proxy that is stored under a name.
func (f *proxyFlags) get(ctx context.Context, server *client.Client, name string) (*api.Resource, error) {
	var found *api.Resource
	var absent error
	for _, key := range f.keys(name) {
		switch proxy, err := server.Get(ctx, key); {
		case client.HasStatus(err, http.StatusNotFound):
			absent = cmp.Or(absent, err)
		case err != nil:
			return nil, err
		case found != nil:
			return nil, fmt.Errorf("there are both %s and %s; pick one with --type", found.Key, key)
		default:
			found = proxy
		}
	}
	if found == nil {
		return nil, absent
	}
	return found, nil
}

// findProxies also takes a name without its hash suffix, as on the global.
func (c *ctl) findProxies(ctx context.Context, cmd *cobra.Command, server *client.Client, f *proxyFlags, zone, name string) ([]*api.Resource, error) {
	var found []*api.Resource
	var absent error
	for _, key := range f.keys(name) {
		s := &selection{mesh: f.mesh}
		if zone != "" {
			s.labels = []string{api.ZoneLabel + "=" + zone}
		}
		if some, _, err := c.find(ctx, cmd, server, s, []string{string(key.Type), name}); err != nil {
			absent = cmp.Or(absent, err)
		} else {
			found = append(found, some...)
		}
	}
	if len(found) == 0 {
		return nil, cmp.Or(absent, errors.New("there is no such proxy"))
	}
	return found, nil
}
