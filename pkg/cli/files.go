package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/internal/selector"
)

// resourcesPerNote is how often progress is shown. Fewer take a fraction of a second.
const resourcesPerNote = 2000

// files is the flags that say which resources to read, and how.
type files struct {
	paths, variables []string
	mesh             string
	validation       *choice
	readToEnd        bool
	envoy            *manifest.EnvoyImport
}

func addFileFlags(cmd *cobra.Command) *files {
	f := &files{}
	cmd.Flags().StringArrayVarP(&f.paths, "file", "f", nil, "`path` of a file or a folder of resources, or - for stdin; may be repeated")
	cmd.Flags().StringArrayVarP(&f.variables, "var", "v", nil, "`key=value` that fills each {{ key }}; may be repeated")
	cmd.Flags().StringVarP(&f.mesh, "mesh", "m", "", "`mesh` of the resources that name none (default \"default\")")
	f.validation = addChoice(cmd, "validate", "", "whether an unknown field is an error, or is dropped with a warning", "strict", "warn")
	return f
}

func parseVariables(pairs []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, errors.New("-v takes key=value")
		}
		parsed[key] = value
	}
	return parsed, nil
}

func parseSelector(terms []string) (map[string]string, error) {
	labels, err := selector.Parse(terms)
	if err != nil {
		return nil, fmt.Errorf("-l: %w", err)
	}
	return labels, nil
}

// read fails only if it cannot read. What is wrong with the content is in the reader.
func (f *files) read(cmd *cobra.Command, types *api.Types) (*manifest.Reader, error) {
	if len(f.paths) == 0 {
		return nil, errors.New("-f is needed: a file, a folder, or - for stdin")
	}
	variables, err := parseVariables(f.variables)
	if err != nil {
		return nil, err
	}
	reader := manifest.NewReader(types, manifest.Options{
		Mesh: f.mesh, Variables: variables, WarnOfUnknownFields: f.validation.value == "warn", ReadToEnd: f.readToEnd, Envoy: f.envoy,
		Progress: func(resources int) {
			if resources%resourcesPerNote == 0 {
				note(cmd, "read %d resources so far", resources)
			}
		},
	})
	for _, path := range f.paths {
		if path == "-" {
			err = reader.Read("stdin", cmd.InOrStdin())
		} else {
			err = reader.ReadPath(path)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, name := range reader.UnusedVariables() {
		note(cmd, "warning: -v %s is not used: the input has no {{ %s }}", name, name)
	}
	for _, document := range reader.Documents() {
		if r := document.Resource; f.mesh != "" && r.Mesh != "" && r.Mesh != f.mesh {
			note(cmd, "%s", document.Locate(api.Problem{Field: "mesh", Reason: "names its own mesh, so -m " + f.mesh + " does not apply", Severity: api.Warning}))
		}
	}
	return reader, nil
}

// readValid prints the diagnostics, and refuses input that has an error or no resource.
func (f *files) readValid(cmd *cobra.Command, types *api.Types, consequence string) (*manifest.Reader, error) {
	reader, err := f.read(cmd, types)
	if err != nil {
		return nil, err
	}
	for _, diagnostic := range reader.Diagnostics() {
		note(cmd, "%s", diagnostic.Annotated())
	}
	return reader, f.verdict(reader, consequence)
}

func (f *files) verdict(reader *manifest.Reader, consequence string) error {
	if reader.ErrorCount() > 0 {
		return rejectionf("%s%s", counted(reader.ErrorCount(), "error"), consequence)
	}
	if len(reader.Documents()) == 0 {
		return rejectionf("no resources in %s%s", strings.Join(f.paths, ", "), consequence)
	}
	return nil
}
