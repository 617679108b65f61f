package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kds-mesh/kds/internal/suggest"
	"github.com/kds-mesh/kds/internal/textfile"
)

// apiContext is an address and the credentials for it.
type apiContext struct {
	API   string `yaml:"api"`
	Token string `yaml:"token,omitempty"`
	// CA is PEM. CAFile comes only from a flag: a context keeps the content.
	CA     string `yaml:"ca,omitempty"`
	CAFile string `yaml:"-"`
}

type contexts struct {
	Current  string                `yaml:"current,omitempty"`
	Contexts map[string]apiContext `yaml:"contexts"`
}

func (s contexts) names() []string { return slices.Sorted(maps.Keys(s.Contexts)) }

// pick returns the named context, or the current one, or the zero one if there is none.
func (s contexts) pick(name string) (apiContext, error) {
	if name == "" {
		return s.Contexts[s.Current], nil
	}
	found, ok := s.Contexts[name]
	if !ok {
		return found, fmt.Errorf("there is no context %q%s", name, suggest.Hint(name, s.names()))
	}
	return found, nil
}

func (c *ctl) contextsPath() (string, error) {
	if c.contextsFile != "" {
		return c.contextsFile, nil
	}
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "kds", "contexts.yaml"), err
}

func (c *ctl) loadContexts() (contexts, error) {
	var loaded contexts
	path, err := c.contextsPath()
	if err != nil {
		return loaded, nil //nolint:nilerr // without a home there are no contexts, and flags still work
	}
	content, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return loaded, nil
	}
	if err != nil {
		return loaded, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(&loaded); err != nil && !errors.Is(err, io.EOF) {
		if bytes.ContainsAny(content, "\t\u00a0") {
			err = fmt.Errorf("%w; the file has a tab or a no-break space, where YAML wants plain spaces", err)
		}
		return loaded, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}

// editContexts replaces the file in one step, with mode 0600.
func (c *ctl) editContexts(edit func(*contexts) error) error {
	path, pathErr := c.contextsPath()
	loaded, loadErr := c.loadContexts()
	if err := errors.Join(pathErr, loadErr); err != nil {
		return err
	}
	if loaded.Contexts == nil {
		loaded.Contexts = map[string]apiContext{}
	}
	if err := edit(&loaded); err != nil {
		return err
	}
	content, err := yaml.Marshal(loaded)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".contexts-*")
	if err != nil {
		return err
	}
	_, err = next.Write(content)
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return errors.Join(err, os.Remove(next.Name()))
	}
	return os.Rename(next.Name(), path)
}
