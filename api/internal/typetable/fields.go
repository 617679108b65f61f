package main

import (
	"fmt"
	"go/ast"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
)

// A warning that more paths or types than this lead to is shown once, by the common end of the paths.
const maxListed = 8

// fieldTable has a row for each call of ignored or unenforced in the source of package api.
func fieldTable(dir string) (string, error) {
	src, err := readSource(dir)
	if err != nil {
		return "", err
	}
	t := &tracer{source: src, reached: map[*ast.CallExpr][]place{}, entered: map[ast.Node]bool{}}
	for _, d := range api.NewTypes().All() {
		if d.Inert != "" { // it has one warning, for all its fields
			t.typ = ""
		} else {
			t.typ = string(d.Type)
		}
		for _, check := range src.checksOf(string(d.Type)) {
			t.enter(check, scope{}, []binding{{isField: true}})
		}
		if !d.IsProtobuf() {
			t.enterSelfChecking(reflect.TypeOf(d.NewSpec()), "spec")
		}
	}
	var rows []string
	for _, call := range src.warnings {
		places, isReached := t.reached[call]
		if !isReached {
			return "", fmt.Errorf("%s: cannot tell which field this warning is about", src.files.Position(call.Pos()))
		}
		if places = slices.DeleteFunc(places, func(p place) bool { return p.typ == "" }); len(places) > 0 {
			rows = append(rows, fieldRow(places, call.Fun.(*ast.SelectorExpr).Sel.Name == "unenforced", src.text(call.Args[0])))
		}
	}
	slices.Sort(rows)
	return header("Type", "Field", "What follows in a kds zone") + strings.Join(slices.Compact(rows), ""), nil
}

func fieldRow(places []place, concernsSecurity bool, consequence string) string {
	typeSet, pathSet := map[string]bool{}, map[string]bool{}
	for _, p := range places {
		typeSet[p.typ], pathSet[p.path] = true, true
	}
	types, paths := slices.Sorted(maps.Keys(typeSet)), slices.Sorted(maps.Keys(pathSet))
	if len(paths) > maxListed && commonEnd(paths) != "" {
		paths = []string{"…" + commonEnd(paths)}
	}
	if len(types) > maxListed {
		types = []string{"Policies"}
	}
	for i := range paths {
		paths[i] = code(paths[i])
	}
	lead := "Not applied: "
	if concernsSecurity {
		lead = "**Not enforced**: "
	}
	return row(strings.Join(types, ", "), strings.Join(paths, ", "), lead+strings.NewReplacer("|", `\|`, "*", `\*`).Replace(consequence))
}

func commonEnd(paths []string) string {
	end := paths[0]
	for slices.ContainsFunc(paths, func(path string) bool { return end != "" && !strings.HasSuffix("."+path, "."+end) }) {
		_, end, _ = strings.Cut(end, ".")
	}
	return end
}

// enterSelfChecking goes where validation does by reflection: to each type in a spec that has a method check.
func (t *tracer) enterSelfChecking(typ reflect.Type, path string) {
	name, _, _ := strings.Cut(typ.Name(), "[")
	if check := t.functions[name+".check"]; check != nil {
		t.enter(check, scope{}, []binding{{isField: true, path: path}})
	}
	switch typ.Kind() {
	case reflect.Pointer:
		t.enterSelfChecking(typ.Elem(), path)
	case reflect.Slice:
		t.enterSelfChecking(typ.Elem(), path+"[]")
	case reflect.Struct:
		for member := range typ.Fields() {
			if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" || member.Anonymous {
				t.enterSelfChecking(member.Type, join(path, name))
			}
		}
	}
}

func join(path, name string) string { return strings.Trim(path+"."+name, ".") }
