package cli

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
)

func (c *ctl) tokenCommand() *cobra.Command {
	return group("token", "Create, list and revoke tokens",
		group("create", "Create a token", c.zoneTokenCommand(), c.proxyTokenCommand(), c.userTokenCommand()),
		c.tokenListCommand(), c.tokenRotateCommand(),
		&cobra.Command{
			Use: "revoke ID", Short: "Revoke a token, which ends the streams of the zone or proxy that uses it", Args: cobra.ExactArgs(1),
			RunE: c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
				const longestID = 32
				if len(args[0]) > longestID {
					return fmt.Errorf("that is longer than an id, so it was not sent; `%s token list` shows the ids", cmd.Root().Name())
				}
				err := server.RevokeToken(ctx, args[0])
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "token/%s revoked\n", args[0])
				}
				return err
			}),
		})
}

// createToken prints the secret alone on stdout, so that it can be redirected into a file.
func createToken(ctx context.Context, cmd *cobra.Command, server *client.Client, request rest.TokenRequest) error {
	issued, err := server.CreateToken(ctx, request)
	if err != nil {
		return err
	}
	note(cmd, "token %s for %s (%s) is valid until %s", issued.ID, issued.Name, issued.Role, issued.Expires.Format(time.RFC3339))
	_, err = fmt.Fprintln(cmd.OutOrStdout(), issued.Secret)
	return err
}

func (c *ctl) zoneTokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "zone NAME", Short: "Print the join string of a zone: its token, and the global's address and CA", Args: cobra.ExactArgs(1)}
	validFor := addValidForFlag(cmd, 365*day)
	global := cmd.Flags().StringSlice("global", nil, "`URL` that the zone is to dial, grpcs://HOST:PORT, or one for each replica (default what the global advertises)")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		return createToken(ctx, cmd, server, rest.TokenRequest{Grant: rest.Grant{Name: args[0], Role: rest.RoleZone}, ValidFor: validFor.String(), Global: strings.Join(*global, ",")})
	})
	return cmd
}

func (c *ctl) proxyTokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "proxy NAME", Short: "Print the token with which one proxy gets its configuration from the zone that is asked", Args: cobra.ExactArgs(1)}
	validFor, pick := addValidForFlag(cmd, 365*day), addProxyFlags(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		// The proxy need not be stored yet.
		key := pick.keys(args[0])[0]
		if stored, err := pick.get(ctx, server, args[0]); err == nil {
			key = stored.Key
		} else if !client.HasStatus(err, http.StatusNotFound) {
			return err
		}
		return createToken(ctx, cmd, server, rest.TokenRequest{Grant: rest.ProxyGrant(key), ValidFor: validFor.String()})
	})
	return cmd
}

func (c *ctl) userTokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "user NAME", Short: "Print a token for the API of the process that is asked", Args: cobra.ExactArgs(1)}
	validFor := addValidForFlag(cmd, 30*day)
	role := addChoice(cmd, "role", "", "what the token allows", string(rest.RoleReadOnly), string(rest.RoleWriter), string(rest.RoleAdmin))
	meshes := cmd.Flags().StringSlice("meshes", nil, "the `meshes` that a writer may write in (default all)")
	types := cmd.Flags().StringSlice("types", nil, "the `types` that a writer may write (default all but secrets and zones)")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, args []string) error {
		// An unset shell variable must not widen a token to everything.
		for flag, scope := range map[string][]string{"meshes": *meshes, "types": *types} {
			if cmd.Flags().Changed(flag) && len(scope) == 0 {
				return fmt.Errorf("--%s is empty; leave it out to allow all", flag)
			}
		}
		grant := rest.Grant{Name: args[0], Role: rest.Role(role.value), Meshes: *meshes}
		for _, name := range *types {
			d, err := c.findType(name)
			if err != nil {
				return err
			}
			grant.Types = append(grant.Types, d.Type)
		}
		return createToken(ctx, cmd, server, rest.TokenRequest{Grant: grant, ValidFor: validFor.String()})
	})
	return cmd
}

func (c *ctl) tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tokens that have not expired", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		tokens, err := server.Tokens(ctx)
		if err != nil {
			return err
		}
		return show(cmd, out, rest.Items[rest.Token]{Items: tokens}, func(t *table) {
			t.add("ID", "NAME", "ROLE", "SCOPE", "KEY", "EXPIRES")
			for _, token := range tokens {
				scope, expires := token.Meshes, token.Expires.Format(time.RFC3339)
				for _, typ := range token.Types {
					scope = append(scope, string(typ))
				}
				if token.Revoked {
					expires = "revoked"
				}
				t.add(token.ID, token.Name, string(token.Role), strings.Join(scope, ","), token.Key, expires)
			}
		})
	})
	return cmd
}

func (c *ctl) tokenRotateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rotate", Short: "Sign further tokens with a new key", Args: cobra.NoArgs}
	revokeOld := cmd.Flags().Bool("revoke-old", false, "also drop the earlier keys, which revokes every token so far and ends the streams of zones and proxies")
	cmd.RunE = c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
		rotation, err := server.RotateKey(ctx, *revokeOld)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "key %s signs from now on; %s revoked\n", rotation.Key, counted(rotation.Revoked, "token"))
		}
		return err
	})
	return cmd
}

func (c *ctl) caCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ca", Short: "Print the certificate of the CA that the server made for itself", Args: cobra.NoArgs,
		RunE: c.online(func(ctx context.Context, cmd *cobra.Command, server *client.Client, _ []string) error {
			certificate, err := server.CA(ctx)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(certificate)
			}
			return err
		}),
	}
}
