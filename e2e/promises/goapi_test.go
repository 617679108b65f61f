package promises_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const module = "github.com/kds-mesh/kds/"

// goAPI lists what another module can import.
func goAPI() (lines []string) {
	GinkgoHelper()
	public := strings.Fields(goList("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./api/...", "./features/...", "./mux/...", "./pkg/...", "./reconcile/...", "./store/..."))
	compiled := map[string]string{}
	for line := range strings.Lines(goList(append([]string{"-race", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range public {
		if !strings.Contains(path, "/internal/") {
			p, err := packages.Import(path)
			Expect(err).NotTo(HaveOccurred())
			lines = append(lines, exportsOf(p)...)
		}
	}
	return lines
}

func goList(args ...string) string {
	GinkgoHelper()
	list := exec.Command("go", append([]string{"list"}, args...)...)
	list.Dir, list.Stderr = bed.Root, GinkgoWriter
	output, err := list.Output()
	Expect(err).NotTo(HaveOccurred())
	return string(output)
}

// exportsOf has a line for each thing that a program may depend on, so that a compatible change only adds lines.
func exportsOf(p *types.Package) (lines []string) {
	for _, name := range p.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		prefix := strings.TrimPrefix(p.Path(), module) + "." + name
		switch object := p.Scope().Lookup(name).(type) {
		case *types.Const:
			line := fmt.Sprintf("%s const %s", prefix, spell(object.Type()))
			if !strings.HasPrefix(name, "Max") { // a limit may be raised
				line += " = " + object.Val().ExactString()
			}
			lines = append(lines, line)
		case *types.TypeName:
			for _, member := range membersOf(object.Type()) {
				lines = append(lines, prefix+member)
			}
		default:
			lines = append(lines, prefix+" "+spell(object.Type()))
		}
	}
	return lines
}

func membersOf(t types.Type) (lines []string) {
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		// One line, because a further method breaks whoever implements it.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name()+strings.TrimPrefix(spell(method.Type()), "func"))
		}
		return []string{" interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Struct:
		lines = append(lines, " struct")
		onTheWire := regexp.MustCompile(`json:"[^",]+|protobuf:"\w+,\d+`)
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				names := strings.ReplaceAll(strings.Join(onTheWire.FindAllString(underlying.Tag(i), -1), " "), `"`, "")
				lines = append(lines, strings.TrimSpace(fmt.Sprintf(".%s %s %s", field.Name(), spell(field.Type()), names)))
			}
		}
	default:
		lines = append(lines, " type "+spell(underlying))
	}
	methods := types.NewMethodSet(types.NewPointer(t))
	if methods.Lookup(nil, "ProtoReflect") != nil {
		return lines // its methods follow from its fields
	}
	for method := range methods.Methods() {
		if method.Obj().Exported() {
			lines = append(lines, "."+method.Obj().Name()+" "+spell(method.Type()))
		}
	}
	return lines
}

// spell leaves out the names of parameters, which no caller depends on.
func spell(t types.Type) string {
	signature, isFunction := t.(*types.Signature)
	if !isFunction {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple) string {
		var each []string
		for variable := range tuple.Variables() {
			each = append(each, spell(variable.Type()))
		}
		return strings.Join(each, ", ")
	}
	parameters := list(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return strings.TrimSuffix(fmt.Sprintf("func(%s) (%s)", parameters, list(signature.Results())), " ()")
}

var _ = DescribeTable("the listing of a package", func(before, after string, lost ...string) {
	listing := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", "package p\n"+source, 0)
		Expect(err).NotTo(HaveOccurred())
		p, err := new(types.Config).Check(module+"p", files, []*ast.File{file}, nil)
		Expect(err).NotTo(HaveOccurred())
		return exportsOf(p)
	}
	Expect(missing(listing(before), listing(after))).To(ConsistOf(lost))
},
	Entry("keeps its lines when a field is added", "type T struct{ A int }", "type T struct{ A, B int }"),
	Entry("keeps its lines when a parameter is renamed", "func F(a int) {}", "func F(b int) {}"),
	Entry("loses a function whose parameters change", "func F(int) {}", "func F(...int) {}", "p.F func(int)"),
	Entry("loses a method that is removed", "type T int; func (T) M() {}", "type T int", "p.T.M func()"),
	Entry("loses an interface that grows", "type I interface{ A() }", "type I interface{ A(); B() }", "p.I interface{A()}"),
	Entry("loses a field whose name in JSON changes", "type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", "p.T.A int json:a"),
)
