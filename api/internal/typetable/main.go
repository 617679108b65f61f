// Command typetable rewrites the tables of the Markdown page that it is given,
// from the descriptors of package api and from its source, in whose folder it runs.
// It also gives package manifest the doc comments with which it explains fields.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/legacy"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: typetable PAGE")
	}
	if err := errors.Join(rewrite(os.Args[1]), writeComments(".", "manifest/comments.json")); err != nil {
		log.Fatal(err)
	}
}

func rewrite(path string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	fields, err := fieldTable(".")
	if err != nil {
		return err
	}
	page := string(old)
	for name, table := range map[string]string{"types": typeTable(), "fields": fields, "retired": retiredTable()} {
		if page, err = fill(page, name, table); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

// fill replaces what stands between the two markers of a table.
func fill(page, name, table string) (string, error) {
	begin, end := "<!-- generated: "+name+" -->\n", "<!-- end: "+name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("no markers for the table %q", name)
	}
	return before + begin + table + end + after, nil
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func header(titles ...string) string {
	return row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func typeTable() string {
	descriptors := api.NewTypes().All()
	slices.SortFunc(descriptors, func(a, b *api.Descriptor) int { return strings.Compare(string(a.Type), string(b.Type)) })
	var table strings.Builder
	table.WriteString(header("Type", "Scope", "REST path", "Short name", "Sync", "What kds zones do with it"))
	for _, d := range descriptors {
		scope := "global"
		if d.MeshScoped {
			scope = "mesh"
		}
		table.WriteString(row(string(d.Type), scope, paths(d), code(d.ShortName), directions(d.Flow), effect(d)))
	}
	return table.String()
}

func retiredTable() string {
	var table strings.Builder
	table.WriteString(header("Type", "Replacement"))
	for _, retired := range legacy.RetiredTypes() {
		table.WriteString(row(string(retired.Type), retired.Replacement))
	}
	return table.String()
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func paths(d *api.Descriptor) string {
	switch {
	case d.Plural == "":
		return "none"
	case d.Insight:
		return code(d.Plural) + " (read-only)"
	case d.PluralAlias != "":
		return code(d.Plural) + ", " + code(d.PluralAlias)
	default:
		return code(d.Plural)
	}
}

func directions(flow api.Flow) string {
	if flow == 0 {
		return "none"
	}
	var names []string
	for bit, name := range []string{"down", "up", "across"} {
		if flow.Has(api.FlowDown << bit) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func effect(d *api.Descriptor) string {
	switch d.Inert {
	case api.Unenforced:
		return "**Not enforced**: " + d.Effect
	case api.Warning:
		return "Not applied: " + d.Effect
	default:
		return strings.ToUpper(d.Effect[:1]) + d.Effect[1:]
	}
}
