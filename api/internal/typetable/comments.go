package main

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/internal/shape"
)

// linkPattern matches a link of Go's doc comments.
var linkPattern = regexp.MustCompile(`\[([A-Z][\w.]*)]`)

// writeComments stores the doc comments of all that specs are made of, by shape's GoName.
func writeComments(dir, path string) error {
	all, err := readComments(dir)
	if err != nil {
		return err
	}
	used := map[string]string{}
	keep := func(name string) {
		if all[name] != "" {
			used[name] = linkPattern.ReplaceAllString(strings.Join(strings.Fields(all[name]), " "), "$1")
		}
	}
	var visit func(*shape.Shape)
	visit = func(s *shape.Shape) {
		if keep(s.GoName); s.Element != nil {
			visit(s.Element)
		}
		for _, field := range s.Fields {
			keep(field.GoName)
			visit(field.Shape)
		}
	}
	for _, d := range api.NewTypes().All() {
		visit(shape.Of(reflect.ValueOf(d.NewSpec())))
	}
	text, err := json.MarshalIndent(used, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func readComments(dir string) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	comments := map[string]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok && group.Tok == token.TYPE {
				addComments(comments, group)
			}
		}
	}
	return comments, nil
}

func addComments(comments map[string]string, group *ast.GenDecl) {
	for _, spec := range group.Specs {
		typ := spec.(*ast.TypeSpec)
		comments[typ.Name.Name] = cmp.Or(typ.Doc, group.Doc).Text()
		if members, ok := typ.Type.(*ast.StructType); ok {
			for _, member := range members.Fields.List {
				for _, name := range member.Names {
					comments[typ.Name.Name+"."+name.Name] = cmp.Or(member.Doc, member.Comment).Text()
				}
			}
		}
	}
}
