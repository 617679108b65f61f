package cli

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

// envoyImport is the part of import that reads Envoy's files. It applies nothing:
// the result is a file to keep, whose selector its author must see.
type envoyImport struct {
	name     string
	selector []string
}

func addEnvoyImportFlags(cmd *cobra.Command) *envoyImport {
	e := &envoyImport{}
	cmd.Flags().StringVar(&e.name, "name", "", "`name` of the EnvoyConfig that an Envoy file becomes (default: the file's)")
	cmd.Flags().StringSliceVarP(&e.selector, "selector", "l", nil, "`key=value` label of the Dataplanes that get it; may be repeated (default: app=NAME)")
	return e
}

func (e *envoyImport) options() (*manifest.EnvoyImport, error) {
	selector, err := parseSelector(e.selector)
	return &manifest.EnvoyImport{Name: e.name, Selector: selector}, err
}

// checkImportFlags refuses the flags of the other kind of import.
func checkImportFlags(cmd *cobra.Command, reader *manifest.Reader) error {
	kind, foreign := "a Kuma export", []string{"name", "selector"}
	if reader.EnvoyFiles() > 0 {
		kind, foreign = "an Envoy file", []string{"zone-resources", "allow-unenforced"}
	}
	for _, flag := range foreign {
		if cmd.Flags().Changed(flag) && (reader.EnvoyFiles() > 0 || len(reader.Documents()) > 0) {
			return fmt.Errorf("--%s does not apply to %s", flag, kind)
		}
	}
	return nil
}

// printEnvoyConfigs writes the converted files to stdout or to a new file, and all else to stderr.
func printEnvoyConfigs(cmd *cobra.Command, types *api.Types, reader *manifest.Reader, format, target string, dryRun bool) error {
	for _, diagnostic := range reader.Diagnostics() {
		note(cmd, "%s", diagnostic.Annotated())
	}
	if reader.ErrorCount() > 0 {
		return rejectionf("%s; nothing was imported", counted(reader.ErrorCount(), "error"))
	}
	if len(reader.Documents()) > reader.EnvoyFiles() {
		return rejectionf("the input has both Envoy's files and resources; import them one after the other")
	}
	var text bytes.Buffer
	for i, document := range reader.Documents() {
		r := document.Resource
		form, err := readableForm(cmd, types, r, format)
		if err != nil {
			return err
		}
		if i > 0 && format != "json" {
			text.WriteString("---\n")
		}
		text.Write(form)
		if r.HoldsSecret() {
			note(cmd, "%s holds a key or a password, so only an admin can read or write it; consider a Secret in its place", r.Key)
		}
		note(cmd, "%s is for the Dataplanes with the labels %s; nothing was applied", r.Key, labelText(r.Spec.(*api.EnvoyConfig).TargetRef.Labels))
	}
	switch {
	case dryRun:
		return nil
	case target != "":
		return writeNewFile(target, &text)
	default:
		_, err := text.WriteTo(cmd.OutOrStdout())
		return err
	}
}

// readableForm returns a resource in the format that was asked for, unless apply would find that too large.
func readableForm(cmd *cobra.Command, types *api.Types, r *api.Resource, format string) ([]byte, error) {
	compact, err := types.Get(r.Type).Marshal(r)
	if err != nil {
		return nil, err
	}
	var spread bytes.Buffer
	if err := writeAs(&spread, format, compact); err != nil {
		return nil, err
	}
	check := manifest.NewReader(types, manifest.Options{})
	if err := check.Read("result", bytes.NewReader(spread.Bytes())); err != nil || check.ErrorCount() == 0 {
		return spread.Bytes(), err
	}
	note(cmd, "%s is printed as JSON on one line, since it is past a limit otherwise; consider one EnvoyConfig for each listener", r.Key)
	return append(compact, '\n'), nil
}

func labelText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// writeNewFile is for text that may hold secrets. An existing file could be readable by others.
func writeNewFile(path string, text *bytes.Buffer) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = text.WriteTo(file)
	return errors.Join(err, file.Close())
}
