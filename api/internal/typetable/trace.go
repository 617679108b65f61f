package main

import (
	"go/ast"
	"maps"
	"slices"
	"strings"
)

// place is a field of a type.
type place struct{ typ, path string }

// binding is what a variable holds, if that is a field or a function.
type binding struct {
	isField  bool
	path     string
	function *ast.FuncLit
	// captured is the scope in which the function was written.
	captured scope
}

type scope map[string]binding

// tracer follows a field through the checks, down every branch, to the warnings about it.
type tracer struct {
	*source
	typ     string
	reached map[*ast.CallExpr][]place
	entered map[ast.Node]bool
}

func (t *tracer) enter(function *ast.FuncLit, captured scope, arguments []binding) {
	if t.entered[function.Body] {
		return
	}
	t.entered[function.Body] = true
	defer delete(t.entered, function.Body)
	inner := scope{}
	maps.Copy(inner, captured)
	for i, name := range parametersOf(function) {
		if delete(inner, name); i < len(arguments) {
			inner[name] = arguments[i]
		}
	}
	ast.Walk(visitor{t, inner}, function.Body)
}

type visitor struct {
	*tracer
	scope scope
}

// Visit implements ast.Visitor.
func (v visitor) Visit(node ast.Node) ast.Visitor {
	switch n := node.(type) {
	case *ast.BlockStmt, *ast.IfStmt, *ast.CaseClause, *ast.SwitchStmt, *ast.ForStmt, *ast.RangeStmt:
		return visitor{v.tracer, maps.Clone(v.scope)}
	case *ast.AssignStmt:
		var values []binding
		for _, value := range n.Rhs {
			values = append(values, v.evaluate(value))
		}
		for i := range min(len(n.Lhs), len(values)) {
			if name, ok := n.Lhs[i].(*ast.Ident); ok {
				v.scope[name.Name] = values[i]
			}
		}
	case *ast.FuncLit:
		v.enter(n, v.scope, nil) // for the fields that it captures
		return nil
	case *ast.CallExpr:
		v.call(n)
	}
	return v
}

func (v visitor) call(call *ast.CallExpr) {
	if method, ok := call.Fun.(*ast.SelectorExpr); ok && isWarning(method) {
		if subject := v.evaluate(method.X); subject.isField {
			v.reached[call] = append(v.reached[call], place{v.typ, subject.path})
		}
		return
	}
	var arguments []binding
	for _, argument := range call.Args {
		arguments = append(arguments, v.evaluate(argument))
	}
	if callee := v.evaluate(call.Fun); callee.function != nil && slices.ContainsFunc(arguments, func(b binding) bool { return b.isField }) {
		v.enter(callee.function, callee.captured, arguments)
	}
}

func (v visitor) evaluate(expression ast.Expr) binding {
	switch e := expression.(type) {
	case *ast.Ident:
		if local, ok := v.scope[e.Name]; ok {
			return local
		}
		return binding{function: v.functions[e.Name]}
	case *ast.FuncLit:
		return binding{function: e, captured: v.scope}
	case *ast.SelectorExpr:
		return binding{function: v.onlyMethod(e.Sel.Name)}
	case *ast.CallExpr:
		method, ok := e.Fun.(*ast.SelectorExpr)
		if !ok {
			return binding{}
		}
		switch subject := v.evaluate(method.X); {
		case subject.isField && method.Sel.Name == "at":
			return binding{isField: true, path: join(subject.path, v.text(e.Args[0]))}
		case subject.isField && method.Sel.Name == "index":
			return binding{isField: true, path: subject.path + "[]"}
		case subject.isField:
			return subject
		}
	}
	return binding{}
}

// onlyMethod is nil unless just one type has a method of this name: the tracer knows no types.
func (s *source) onlyMethod(name string) *ast.FuncLit {
	var found []*ast.FuncLit
	for qualified, function := range s.functions {
		if strings.HasSuffix(qualified, "."+name) {
			found = append(found, function)
		}
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}
