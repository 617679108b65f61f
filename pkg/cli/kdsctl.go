package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/internal/buildinfo"
	"github.com/kds-mesh/kds/pkg/internal/ca"
)

const defaultAPI = "http://127.0.0.1:5681"

// ctl holds what all commands of kdsctl share.
type ctl struct {
	types *api.Types
	// target is what flags and the environment say; the context fills in the rest.
	target       apiContext
	contextName  string
	contextsFile string
	timeout      time.Duration
}

func newKdsctl() *cobra.Command {
	c := &ctl{types: api.NewTypes()}
	root := newRoot("kdsctl", "Manage the resources, zones, proxies and tokens of kds",
		c.applyCommand(), c.validateCommand(), c.getCommand(), c.deleteCommand(), c.importCommand(),
		c.statusCommand(), c.waitCommand(), c.rolloutCommand(), c.pinCommand(),
		c.diffCommand(), c.renderCommand(), c.explainCommand(), c.checkCommand(),
		c.backupCommand(), c.restoreCommand(),
		c.zoneCommand(), c.proxyCommand(), c.mtlsCommand(), c.tokenCommand(), c.caCommand(), c.contextCommand(), c.versionCommand(), newDemoCommand())
	flags := root.PersistentFlags()
	flags.StringVar(&c.target.API, "api", "", "`URL` of a global's or a zone's API (default that of the context, or "+defaultAPI+")")
	flags.StringVar(&c.target.Token, "token", "", "user `token`; other users of this machine can see a flag, but not KDS_TOKEN")
	flags.StringVar(&c.target.CAFile, "ca-file", "", "`file` with the CA that verifies the API")
	flags.StringVar(&c.contextName, "context", "", "`name` of the context to use instead of the current one")
	flags.StringVar(&c.contextsFile, "contexts-file", "", "`file` of the contexts (default kds/contexts.yaml in the user's config directory)")
	flags.DurationVar(&c.timeout, "timeout", 30*time.Second, "how long to wait for the API, or for a change to be live")
	_ = root.RegisterFlagCompletionFunc("context", c.completeContexts) // the flag exists
	return root
}

func (c *ctl) connect(cmd *cobra.Command) (*client.Client, error) {
	target := c.target
	contexts, err := c.loadContexts()
	if err != nil {
		return nil, err
	}
	saved, err := contexts.pick(c.contextName)
	if err != nil {
		return nil, err
	}
	// A context's token goes to that context's address only.
	if target.API == "" || target.API == saved.API {
		target = apiContext{API: cmp.Or(saved.API, defaultAPI), Token: cmp.Or(target.Token, saved.Token), CAFile: target.CAFile, CA: saved.CA}
	}
	options := client.Options{Token: target.Token, OnStale: sync.OnceFunc(func() {
		note(cmd, "warning: %s is out of touch with its database, so its answers may be out of date", target.API)
	})}
	if target.CAFile != "" {
		options.RootCAs, err = ca.ReadPool(target.CAFile)
	} else if target.CA != "" {
		options.RootCAs, err = ca.Pool([]byte(target.CA))
	}
	if err != nil {
		return nil, err
	}
	return client.New(target.API, options)
}

// action is the body of a command that calls the API.
type action func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error

// online runs an action with a client, within the timeout.
func (c *ctl) online(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if c.timeout <= 0 {
			return errors.New("--timeout must be more than 0; `kdsctl status` answers without waiting")
		}
		server, err := c.connect(cmd)
		if err != nil {
			return err
		}
		defer server.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
		defer cancel()
		if err := run(ctx, cmd, server, args); !errors.Is(err, context.DeadlineExceeded) {
			return withConnectionHint(err)
		}
		return fmt.Errorf("no answer within --timeout %s, so a write may or may not have been made: %w", c.timeout, context.DeadlineExceeded)
	}
}

func withConnectionHint(err error) error {
	if _, isUntrusted := errors.AsType[x509.UnknownAuthorityError](err); isUntrusted {
		return fmt.Errorf("%w; pass --ca-file, with what `kdsctl ca` prints on the server's machine, or with the CA of its --tls-cert-file", err)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w; check that kds-global or kds-zone runs with this --api-addr, or name another with --api", err)
	}
	return err
}

type versions struct {
	Client string `json:"client"`
	Server string `json:"server,omitempty"`
}

func (c *ctl) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version of kdsctl, and of the server if it answers", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		found := versions{Client: "kdsctl " + buildinfo.Version()}
		c.timeout = min(c.timeout, 3*time.Second)
		err := c.online(func(ctx context.Context, _ *cobra.Command, server *client.Client, _ []string) error {
			index, err := server.Index(ctx)
			if err == nil {
				found.Server = index.Product + " " + index.Version
			}
			return err
		})(cmd, args)
		if err != nil {
			note(cmd, "no server: %v", err)
		}
		return show(cmd, out, found, func(t *table) {
			if t.add("client:", found.Client); found.Server != "" {
				t.add("server:", found.Server)
			}
		})
	}
	return cmd
}
