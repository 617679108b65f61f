package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/internal/textfile"
	"github.com/kds-mesh/kds/pkg/internal/ca"
)

func (c *ctl) contextCommand() *cobra.Command {
	return group("context", "Keep addresses and tokens under a name",
		c.contextEditCommand("add", "Save --api, --token and --ca-file; the first context becomes the current one", "saved", c.addContext),
		c.contextEditCommand("use", "Make a context the current one", "is current", func(saved *contexts, name string) error {
			_, err := saved.pick(name)
			saved.Current = name
			return err
		}),
		c.contextEditCommand("remove", "Forget a context", "removed", func(saved *contexts, name string) error {
			_, err := saved.pick(name)
			if delete(saved.Contexts, name); saved.Current == name {
				saved.Current = ""
			}
			return err
		}),
		c.contextListCommand())
}

func (c *ctl) contextEditCommand(verb, summary, outcome string, edit func(saved *contexts, name string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: summary, Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeContexts,
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return errors.New("a context needs a name")
			}
			err := c.editContexts(func(saved *contexts) error { return edit(saved, args[0]) })
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "context/%s %s\n", args[0], outcome)
			}
			return err
		},
	}
}

func (c *ctl) addContext(saved *contexts, name string) error {
	added := c.target
	if _, err := client.New(added.API, client.Options{Token: added.Token}); err != nil {
		return fmt.Errorf("--api: %w", err)
	}
	if added.CAFile != "" {
		content, err := textfile.Read(added.CAFile)
		if err != nil {
			return err
		}
		if _, err := ca.Pool(content); err != nil {
			return fmt.Errorf("%s: %w", added.CAFile, err)
		}
		added.CA = string(content)
	}
	if saved.Contexts[name] = added; saved.Current == "" {
		saved.Current = name
	}
	return nil
}

// contextSummary is a context without its token.
type contextSummary struct {
	Name     string `json:"name"`
	API      string `json:"api"`
	Current  bool   `json:"current"`
	HasToken bool   `json:"hasToken"`
}

func (c *ctl) contextListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the contexts", Args: cobra.NoArgs}
	out := addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		saved, err := c.loadContexts()
		if err != nil {
			return err
		}
		summaries := []contextSummary{}
		for _, name := range saved.names() {
			summaries = append(summaries, contextSummary{name, saved.Contexts[name].API, name == saved.Current, saved.Contexts[name].Token != ""})
		}
		yes := map[bool]string{true: "yes"}
		return show(cmd, out, summaries, func(t *table) {
			t.add("NAME", "API", "TOKEN", "CURRENT")
			for _, s := range summaries {
				t.add(s.Name, s.API, yes[s.HasToken], yes[s.Current])
			}
		})
	}
	return cmd
}
