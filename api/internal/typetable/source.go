package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
)

// source is package api, parsed.
type source struct {
	files *token.FileSet
	// functions has a method as "Type.name".
	functions map[string]*ast.FuncLit
	constants map[string]ast.Expr
	// warnings are the calls of a field's ignored and unenforced.
	warnings []*ast.CallExpr
}

func readSource(dir string) (*source, error) {
	s := &source{files: token.NewFileSet(), functions: map[string]*ast.FuncLit{}, constants: map[string]ast.Expr{}}
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(s.files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		ast.Inspect(file, s.add)
	}
	return s, nil
}

func (s *source) add(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.ValueSpec:
		for i := range min(len(n.Names), len(n.Values)) {
			s.constants[n.Names[i].Name] = n.Values[i]
		}
	case *ast.FuncDecl:
		name := n.Name.Name
		if n.Recv != nil {
			name = firstName(n.Recv.List[0].Type) + "." + name
		}
		s.functions[name] = &ast.FuncLit{Type: n.Type, Body: n.Body}
		// These warn of a whole type, which the other table shows.
		return name != "Descriptor.Validate"
	case *ast.CallExpr:
		if method, ok := n.Fun.(*ast.SelectorExpr); ok && isWarning(method) && !strings.HasSuffix(firstName(method.X), "Descriptor") {
			s.warnings = append(s.warnings, n)
		}
	}
	return true
}

func isWarning(method *ast.SelectorExpr) bool {
	return method.Sel.Name == "ignored" || method.Sel.Name == "unenforced"
}

func firstName(expression ast.Expr) string {
	for node := range ast.Preorder(expression) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

// checksOf returns the checks that the descriptor of a type is made with.
func (s *source) checksOf(typ string) []*ast.FuncLit {
	var checks []*ast.FuncLit
	for name, maker := range s.functions {
		if !strings.EqualFold(name, typ+"Descriptor") {
			continue
		}
		for node := range ast.Preorder(maker.Body) {
			function, _ := node.(*ast.FuncLit)
			if name, ok := node.(*ast.Ident); ok {
				function = s.functions[name.Name]
			}
			if parameters := parametersOf(function); len(parameters) == 2 && firstName(function.Type.Params.List[0].Type) == "field" {
				checks = append(checks, function)
			}
		}
	}
	return checks
}

func parametersOf(function *ast.FuncLit) []string {
	if function == nil {
		return nil
	}
	var names []string
	for _, group := range function.Type.Params.List {
		for _, name := range group.Names {
			names = append(names, name.Name)
		}
	}
	return names
}

// text is a string expression, with "…" for what only a run can tell.
func (s *source) text(expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return text
		}
		return e.Value
	case *ast.CallExpr: // a conversion, such as strconv.Itoa
		if len(e.Args) == 1 {
			return s.text(e.Args[0])
		}
	case *ast.BinaryExpr:
		return s.text(e.X) + s.text(e.Y)
	case *ast.Ident:
		if value := s.constants[e.Name]; value != nil {
			return s.text(value)
		}
	}
	return "…"
}
