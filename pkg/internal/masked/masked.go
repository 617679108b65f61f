// Package masked shows how two versions of a resource differ, without showing a secret.
package masked

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"

	"github.com/kds-mesh/kds/api"
)

const mask = "***"

// Diff returns a unified diff of the YAML of two versions, or "" if they are alike. One that does not exist is nil.
//
// If either holds a secret, every text in both specs is masked, but for names and
// types. A masked text that differs reads "*** (before)" and "*** (after)".
func Diff(types *api.Types, before, after *api.Resource) (string, error) {
	from, err := newVersion(types, before)
	if err != nil {
		return "", err
	}
	to, err := newVersion(types, after)
	if err != nil {
		return "", err
	}
	if before != nil && before.HoldsSecret() || after != nil && after.HoldsSecret() {
		hide(from.texts(), to.texts())
	}
	fromText, err := from.render()
	if err != nil {
		return "", err
	}
	toText, err := to.render()
	return udiff.Unified(from.label("a/"), to.label("b/"), fromText, toText), err
}

// version has no tree if the resource does not exist.
type version struct {
	key  api.Key
	tree *yaml.Node
}

func newVersion(types *api.Types, r *api.Resource) (version, error) {
	if r == nil {
		return version{}, nil
	}
	written := r.Clone()
	written.Version, written.Created, written.Modified = 0, time.Time{}, time.Time{}
	form, err := types.Get(r.Type).Marshal(written)
	if err != nil {
		return version{}, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(form, &document); err != nil {
		return version{}, err
	}
	return version{r.Key, document.Content[0]}, nil
}

func (v version) label(side string) string {
	if v.tree == nil {
		return "/dev/null"
	}
	return side + v.key.String()
}

func (v version) render() (string, error) {
	if v.tree == nil {
		return "", nil
	}
	useBlockStyle(v.tree)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(v.tree); err != nil {
		return "", err
	}
	err := encoder.Close()
	return text.String(), err
}

func useBlockStyle(n *yaml.Node) {
	n.Style = 0
	for _, child := range n.Content {
		useBlockStyle(child)
	}
}

// texts returns, by path, the texts that could be secret.
func (v version) texts() map[string]*yaml.Node {
	found := map[string]*yaml.Node{}
	var visit func(path string, n *yaml.Node)
	visit = func(path string, n *yaml.Node) {
		if n.Tag == "!!str" {
			found[path] = n
		}
		for i, child := range n.Content {
			if n.Kind == yaml.SequenceNode {
				visit(path+"/"+strconv.Itoa(i), child)
			} else if i%2 == 1 && !isPublic(path, n.Content[i-1].Value, child) {
				visit(path+"/"+n.Content[i-1].Value, child)
			}
		}
	}
	if v.tree != nil {
		visit("", v.tree)
	}
	return found
}

func isPublic(path, field string, value *yaml.Node) bool {
	return path == "" && (field == "labels" || field == "mesh") ||
		value.Kind == yaml.ScalarNode && slices.Contains([]string{"name", "type", "@type", "kind"}, field) && !strings.Contains(value.Value, "PRIVATE KEY")
}

func hide(before, after map[string]*yaml.Node) {
	differs := map[string]bool{}
	for path, old := range before {
		differs[path] = after[path] != nil && after[path].Value != old.Value
	}
	for side, texts := range map[string]map[string]*yaml.Node{" (before)": before, " (after)": after} {
		for path, text := range texts {
			if text.Value = mask; differs[path] {
				text.Value += side
			}
		}
	}
}
