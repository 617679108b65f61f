package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/internal/suggest"
	"github.com/kds-mesh/kds/internal/terminal"
	"github.com/kds-mesh/kds/internal/textfile"
)

const (
	configFlag     = "config"
	dryRunFlag     = "dry-run"
	variablePrefix = "KDS_"
)

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func isSetting(flag *pflag.Flag) bool { return flag.Name != "help" && flag.Name != "version" }

// applySettings gives each flag that was not passed its value from the environment, or else from the config file.
func applySettings(cmd *cobra.Command) error {
	var failures []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if value := os.Getenv(variableOf(flag.Name)); value != "" && !flag.Changed && isSetting(flag) {
			failures = append(failures, set(flag, variableOf(flag.Name), value))
		}
	})
	if value := os.Getenv(variableOf(dryRunFlag)); value != "" {
		failures = append(failures, checkDryRun(cmd, variableOf(dryRunFlag), value))
	}
	if path := cmd.Flag(configFlag).Value.String(); path != "" {
		failures = append(failures, applyConfigFile(cmd, path))
	}
	warnOfMisspeltVariables(cmd)
	return errors.Join(failures...)
}

func set(flag *pflag.Flag, source string, values ...string) error {
	for _, value := range values {
		if flag.Value.Set(value) != nil {
			return fmt.Errorf("%s: %.100q is not a valid %s", source, value, flag.Value.Type())
		}
	}
	flag.Changed = true
	return nil
}

func applyConfigFile(cmd *cobra.Command, path string) error {
	content, err := textfile.Read(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	settings, err := manifest.ReadSettings(path, content)
	failures, known := []error{err}, flagNames(cmd.Root())
	for _, setting := range settings {
		place := fmt.Sprintf("%s:%d: %s", path, setting.Line, setting.Name)
		flag := cmd.Flags().Lookup(setting.Name)
		switch {
		case setting.Name == configFlag || !slices.Contains(known, setting.Name):
			failures = append(failures, fmt.Errorf("%s: unknown key%s", place, suggest.Hint(setting.Name, known)))
		case flag == nil && setting.Name == dryRunFlag:
			if os.Getenv(variableOf(dryRunFlag)) == "" { // which beats the file
				failures = append(failures, checkDryRun(cmd, place, strings.Join(setting.Values, ",")))
			}
		case flag == nil, flag.Changed: // another command's, or overridden
		case len(setting.Values) > 1 && !isRepeatable(flag):
			failures = append(failures, fmt.Errorf("%s: takes one value, not a list", place))
		default:
			failures = append(failures, set(flag, place, setting.Values...))
		}
	}
	return errors.Join(failures...)
}

// checkDryRun keeps a command that has no dry run from making its change when one was asked for.
func checkDryRun(cmd *cobra.Command, source, value string) error {
	if wanted, err := strconv.ParseBool(value); err == nil && !wanted || cmd.Flags().Lookup(dryRunFlag) != nil || changesNothing(cmd) {
		return nil
	}
	return fmt.Errorf("%s is set, but `%s` has no dry run, so nothing was done; unset it to go ahead", source, cmd.CommandPath())
}

// changesNothing names the harmless commands, so that a new one is taken to change something.
func changesNothing(cmd *cobra.Command) bool {
	return cmd.HasSubCommands() || cmd.Parent().Name() == "completion" || slices.Contains([]string{
		"get", "list", "show", "validate", "version", "ca", "help", cobra.ShellCompRequestCmd,
		"config", "stats", "clusters", "diff", "render", "explain", "check",
	}, cmd.Name())
}

func isRepeatable(flag *pflag.Flag) bool {
	_, repeatable := flag.Value.(pflag.SliceValue)
	return repeatable
}

// flagNames lists the flags of a command and of all below it.
func flagNames(cmd *cobra.Command) []string {
	var names []string
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if isSetting(flag) && flag.Name != configFlag {
			names = append(names, flag.Name)
		}
	})
	for _, below := range cmd.Commands() {
		names = append(names, flagNames(below)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// warnOfMisspeltVariables leaves alone what is far from any flag, or is a flag of
// another of the programs: they may share an environment.
func warnOfMisspeltVariables(cmd *cobra.Command) {
	var own []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { own = append(own, flag.Name) })
	for _, pair := range os.Environ() {
		variable, _, _ := strings.Cut(pair, "=")
		suffix, ours := strings.CutPrefix(variable, variablePrefix)
		name := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		if !ours || slices.Contains(own, name) {
			continue
		}
		meant := suggest.Closest(name, own)
		if meant != "" && !slices.Contains(slices.Concat(flagNames(newKdsctl()), flagNames(newGlobalRunCommand(nil)), flagNames(newZoneRunCommand(nil))), name) {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s is no setting; did you mean %s?\n", terminal.Printable(variable), variableOf(meant))
		}
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if meant := suggest.Closest(unknown.GetSpecifiedName(), names); meant != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, meant)
		}
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// explainArguments has each command answer the wrong number of arguments with its usage. Cobra gives only counts.
func explainArguments(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		explainArguments(below)
	}
	accepts := cmd.Args
	if accepts == nil {
		return
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case accepts(cmd, args) == nil:
			return nil
		case len(args) == 0:
			return fmt.Errorf("an argument is missing; usage: %s", cmd.UseLine())
		default:
			return fmt.Errorf("too many arguments; usage: %s", cmd.UseLine())
		}
	}
}

func unknownCommand(parent *cobra.Command, name string) error {
	var names []string
	for _, command := range parent.Commands() {
		names = append(names, command.Name())
	}
	return fmt.Errorf("unknown command %q%s", parent.Name()+" "+name, suggest.Hint(name, names))
}

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	allowed []string
}

// addChoice declares a flag whose default is the first of its values.
func addChoice(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	c := &choice{allowed[0], allowed}
	cmd.Flags().VarP(c, name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return errors.New("must be one of " + strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
