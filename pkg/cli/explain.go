package cli

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
)

// indexPattern lets a path be pasted from an error.
var indexPattern = regexp.MustCompile(`\[\d*]`)

func (c *ctl) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain TYPE[.FIELD]", Short: "List the fields of a type, without a server", Args: cobra.ExactArgs(1),
		Example: "  kdsctl explain meshtimeout.spec.to.default", ValidArgsFunction: cobra.FixedCompletions(c.typeNames(), cobra.ShellCompDirectiveNoFileComp),
	}
	out := addOutput(cmd)
	recursive := cmd.Flags().Bool("recursive", false, "list the fields of the fields too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := strings.Split(indexPattern.ReplaceAllString(args[0], ""), ".")
		d, err := c.findType(path[0])
		if err != nil {
			return err
		}
		field, err := manifest.Explain(d, path[1:]...)
		if err != nil {
			return rejectionf("%v", err)
		}
		return show(cmd, out, field, func(t *table) {
			t.add("type:  " + string(d.Type) + ", " + whereWritten(d))
			if d.Effect != "" {
				t.add("in kds zones: " + d.Effect)
			}
			if len(path) > 1 {
				t.add(strings.TrimSpace("field: " + strings.Join(path[1:], ".") + " <" + field.Type + "> " + remarksOn(field)))
			}
			if field.Description != "" {
				t.add(field.Description)
			}
			if len(field.Fields) > 0 {
				t.add("")
				t.add("FIELD", "TYPE", "REMARKS")
			}
			addFields(t, field, "", *recursive)
		})
	}
	return cmd
}

func whereWritten(d *api.Descriptor) string {
	switch onGlobal, inZone := d.WrittenOn(api.OriginGlobal), d.WrittenOn(api.OriginZone); {
	case d.Insight:
		return "written by control planes"
	case onGlobal && inZone:
		return "written to the global or to a zone"
	case inZone:
		return "written to a zone"
	default:
		return "written to the global"
	}
}

func addFields(t *table, parent manifest.Field, indent string, recursive bool) {
	for _, field := range parent.Fields {
		if t.add(indent+field.Name, field.Type, strings.Trim(remarksOn(field)+". "+field.Description, ". ")); recursive {
			addFields(t, field, indent+"  ", true)
		}
	}
}

func remarksOn(field manifest.Field) string {
	var remarks []string
	if field.Required {
		remarks = append(remarks, "required")
	}
	if len(field.Enum) > 0 {
		remarks = append(remarks, "one of "+strings.Join(field.Enum, ", "))
	}
	if field.Default != "" {
		remarks = append(remarks, "default "+field.Default)
	}
	if field.Open {
		remarks = append(remarks, "takes further fields")
	}
	return strings.Join(remarks, "; ")
}
