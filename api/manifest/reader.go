// Package manifest reads users' resource files: Kuma's Universal and Kubernetes
// forms, as YAML or JSON, many documents to a file.
//
// A [Reader] goes on after a mistake, so that one run reports all of them, each
// with its file, line and field. It does no network I/O and is not safe for
// concurrent use.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/internal/shape"
)

// The limits on input. Past one, reading stops at once with an error.
const (
	// MaxInputSize bounds one file or request body, in bytes.
	MaxInputSize = 32 << 20
	// MaxDocumentSize bounds one resource, in bytes, before and after aliases are expanded.
	MaxDocumentSize = 1 << 20
	// MaxDepth bounds the nesting of lists and objects.
	MaxDepth = 64
	// MaxAliasNodes bounds the values that YAML aliases add to one document.
	MaxAliasNodes = 10_000
	// MaxErrors bounds the errors that a Reader collects.
	MaxErrors = 200

	// maxPathLength bounds the bytes of the keys that lead to a value. Parsing and checking copy them for each value.
	maxPathLength = 2048
)

// Options change how a Reader reads.
type Options struct {
	// Mesh is the mesh of resources that name none. Empty means "default".
	Mesh string
	// WarnOfUnknownFields drops unknown fields with a warning, instead of refusing them.
	WarnOfUnknownFields bool
	// Variables fill {{ name }} placeholders.
	Variables map[string]string
	// ReadToEnd goes on past MaxErrors, for a caller that uses the valid resources whatever the errors.
	ReadToEnd bool
	// Envoy makes an EnvoyConfig of each of Envoy's bootstrap files. If it is nil, they are refused.
	Envoy *EnvoyImport
	// Progress, if set, is told after each valid resource how many there are so far.
	Progress func(resources int)
}

// Reader collects resources and diagnostics from any number of inputs.
type Reader struct {
	types         *api.Types
	options       Options
	shapes        map[formKey]*shape.Shape
	documents     []*Document
	byKey         map[api.Key]*Document
	diagnostics   []Diagnostic
	errorCount    int
	envoyFiles    int
	usedVariables map[string]bool
}

// NewReader returns a Reader for the given types.
func NewReader(types *api.Types, options Options) *Reader {
	return &Reader{
		types: types, options: options,
		shapes: map[formKey]*shape.Shape{}, byKey: map[api.Key]*Document{}, usedVariables: map[string]bool{},
	}
}

// Documents returns the valid resources read so far, in order.
func (r *Reader) Documents() []*Document { return r.documents }

// Diagnostics returns the errors and warnings so far, in order of position.
func (r *Reader) Diagnostics() []Diagnostic { return r.diagnostics }

// ErrorCount is the number of diagnostics that refuse the input.
func (r *Reader) ErrorCount() int { return r.errorCount }

// EnvoyFiles is the number of documents, valid or not, that were read as Envoy's bootstrap files.
func (r *Reader) EnvoyFiles() int { return r.envoyFiles }

// UnusedVariables names the variables that no input has asked for.
func (r *Reader) UnusedVariables() []string {
	var unused []string
	for name := range r.options.Variables {
		if !r.usedVariables[name] {
			unused = append(unused, name)
		}
	}
	slices.Sort(unused)
	return unused
}

// ReadPath reads a file, or the .yaml, .yml and .json files in a folder and
// below it, hidden ones aside. Its error is one of I/O; mistakes in the content
// become diagnostics.
func (r *Reader) ReadPath(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return r.readFile(path)
	}
	// DirFS follows a symbolic link at the root, which filepath.WalkDir does not.
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(entry.Name(), "."); {
		case err != nil:
			return fmt.Errorf("read %s: %w", path, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden, entry.IsDir(), !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			return nil
		default:
			return r.readFile(filepath.Join(path, name))
		}
	})
}

func (r *Reader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(r.Read(path, file), file.Close())
}

// Read reads one input. Diagnostics call it name.
func (r *Reader) Read(name string, input io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(input, MaxInputSize+1))
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	text, failure := decodeText(data)
	if failure != nil {
		r.addSyntaxError(&source{file: name}, failure)
		return nil
	}
	for parsed := range parse(name, r.fillVariables(text)) {
		if r.hasStopped() {
			break
		}
		if parsed.failure != nil {
			r.addSyntaxError(parsed.source, parsed.failure)
			continue
		}
		for _, root := range unwrapList(parsed.root) {
			r.readDocument(parsed.source, root)
		}
	}
	return nil
}

func (r *Reader) addSyntaxError(from *source, failure *syntaxError) {
	if r.options.Envoy != nil && envoyFilePattern.MatchString(from.text) {
		r.envoyFiles++
	}
	reason, line := failure.reason, from.line(failure.line)
	if placeholder := placeholderPattern.FindStringSubmatch(line[:min(len(line), maxExcerptLength)]); placeholder != nil {
		reason += fmt.Sprintf("; if %s is a variable, set it with -v %s=VALUE", placeholder[0], placeholder[1])
	}
	r.add(from.diagnose(failure.position, api.Problem{Reason: reason, Severity: api.Invalid}))
}

func (r *Reader) hasStopped() bool { return r.errorCount >= MaxErrors && !r.options.ReadToEnd }

func (r *Reader) add(diagnostic Diagnostic) {
	if r.hasStopped() {
		return
	}
	r.diagnostics = append(r.diagnostics, diagnostic)
	if diagnostic.Severity != api.Invalid {
		return
	}
	if r.errorCount++; r.hasStopped() {
		r.diagnostics = append(r.diagnostics, Diagnostic{File: diagnostic.File, Problem: api.Problem{
			Reason: fmt.Sprintf("stopped after %d errors", MaxErrors), Severity: api.Warning,
		}})
	}
}
