package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/child"
	"github.com/kds-mesh/kds/internal/freeport"
)

// system is the processes of one measurement.
type system struct {
	settings
	report *report
	dir    string
	ports  *freeport.Picker
	stops  []func()
}

func newSystem(settings settings, results *report, dir string) *system {
	s := &system{settings: settings, report: results, dir: dir, ports: &freeport.Picker{}}
	s.stops = append(s.stops, s.ports.Close)
	return s
}

// part returns a system with a folder of its own. It stops with s, if not before.
func (s *system) part(name string) *system {
	part := &system{settings: s.settings, report: s.report, dir: filepath.Join(s.dir, name), ports: s.ports}
	s.stops = append(s.stops, part.stop)
	return part
}

func (s *system) stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.stops = nil
}

func (s *system) start(command *exec.Cmd) (*process, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(s.dir, "*.log")
	if err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr = log, log
	p := &process{command: command, log: log.Name()}
	if p.exited, err = child.Start(command); err == nil {
		s.stops = append(s.stops, p.kill)
	}
	return p, errors.Join(err, log.Close())
}

// startRole runs one of roles.
func (s *system) startRole(name string, args ...string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return s.start(exec.Command(self, append([]string{name}, args...)...))
}

// controlPlane is a running global or zone. Address is that of KDS or xDS.
type controlPlane struct {
	*client.Client
	*process
	url, address string
}

func (s *system) startControlPlane(ctx context.Context, program, addressFlag string, flags ...string) (*controlPlane, error) {
	apiAddress, apiErr := s.ports.Pick()
	address, err := s.ports.Pick()
	if err := errors.Join(apiErr, err); err != nil {
		return nil, err
	}
	c := &controlPlane{url: "http://" + apiAddress.String(), address: address.String()}
	if c.Client, err = client.New(c.url, client.Options{}); err != nil {
		return nil, err
	}
	args := []string{filepath.Join(s.bin, program), "run", "--pprof", "--data-dir", filepath.Join(s.dir, program), "--api-addr", apiAddress.String(), addressFlag, c.address}
	return c, s.launch(ctx, c, append(args, flags...))
}

// restart kills a control plane, and returns when its successor answers.
func (s *system) restart(ctx context.Context, c *controlPlane) error {
	c.kill()
	return s.launch(ctx, c, c.command.Args)
}

func (s *system) launch(ctx context.Context, c *controlPlane, args []string) (err error) {
	if c.process, err = s.start(exec.Command(args[0], args[1:]...)); err != nil {
		return err
	}
	return c.explain(until(ctx, func() error { _, err := c.Process(ctx); return err }))
}

// until retries a condition for up to a minute.
func until(ctx context.Context, holds func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := holds()
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func parse(documents ...string) ([]*api.Resource, error) {
	reader := manifest.NewReader(api.NewTypes(), manifest.Options{})
	if err := reader.Read("bench", strings.NewReader(strings.Join(documents, "\n---\n"))); err != nil || reader.ErrorCount() > 0 {
		return nil, fmt.Errorf("invalid resources: %v", reader.Diagnostics())
	}
	var resources []*api.Resource
	for _, document := range reader.Documents() {
		resources = append(resources, document.Resource)
	}
	return resources, nil
}

// apply returns when the call began, which is after the parsing.
func (c *controlPlane) apply(ctx context.Context, documents ...string) (time.Time, error) {
	resources, err := parse(documents...)
	if err != nil {
		return time.Time{}, err
	}
	return c.write(ctx, resources...)
}

// write returns when the call began.
func (c *controlPlane) write(ctx context.Context, resources ...*api.Resource) (time.Time, error) {
	began := time.Now()
	_, err := c.Apply(ctx, resources, client.ApplyOptions{})
	return began, err
}

// applyAndWait is apply --wait.
func (c *controlPlane) applyAndWait(ctx context.Context, documents ...string) (time.Time, error) {
	resources, err := parse(documents...)
	began := time.Now()
	if err != nil {
		return began, err
	}
	applied, err := c.Apply(ctx, resources, client.ApplyOptions{})
	if err != nil {
		return began, err
	}
	return began, c.awaitLive(ctx, applied.Revision)
}

func (c *controlPlane) awaitLive(ctx context.Context, revision api.Revision) error {
	progress, err := c.Wait(ctx, rest.ProgressQuery{Revision: revision}, func(rest.Progress, error) {})
	if err == nil && !progress.State.IsDone() {
		err = fmt.Errorf("revision %d is %s", revision, progress.State)
	}
	return err
}

func get(ctx context.Context, url string) (string, error) { return call(ctx, http.MethodGet, url, nil) }

func call(ctx context.Context, method, url string, content io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, content)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s", url, response.Status)
	}
	return string(body), err
}

func (c *controlPlane) metric(ctx context.Context, name string) (float64, error) {
	text, err := get(ctx, c.url+"/metrics")
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, errors.Join(err, fmt.Errorf("there is no metric %s", name))
}
