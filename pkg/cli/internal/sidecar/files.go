package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/internal/textfile"
	"github.com/kds-mesh/kds/pkg/cli/internal/mirror"
	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// MakeFolder returns the folder for a proxy's files, which is a new one if path is empty.
func MakeFolder(path string) (folder envoy.Folder, err error) {
	if path == "" {
		path, err = os.MkdirTemp("", "kds-proxy-")
	} else {
		err = os.MkdirAll(path, 0o700)
	}
	if err == nil {
		path, err = filepath.Abs(path)
	}
	return envoy.Folder(path), err
}

// CopyFiles writes a proxy's present configuration into Folder. Without the file of a token it borrows one.
func (o Options) CopyFiles(ctx context.Context, zone *client.Client, proxy *api.Resource, tokenFile string) (err error) {
	bootstrap, err := o.Bootstrap(proxy)
	if err != nil {
		return err
	}
	var token string
	switch {
	case o.Credentials == nil:
	case tokenFile != "":
		text, err := textfile.Read(tokenFile)
		if err != nil {
			return err
		}
		token = strings.TrimSpace(string(text))
	default:
		o.TokenLifetime = 10 * time.Minute
		issued, issueErr := o.CreateToken(ctx, zone, proxy.Key)
		if issueErr != nil {
			return issueErr
		}
		defer func() { err = errors.Join(err, zone.RevokeToken(ctx, issued.ID)) }()
		token = issued.Secret
	}
	return mirror.Copy(ctx, mirror.Config{Bootstrap: bootstrap, Token: func() string { return token }, Logger: slog.New(slog.DiscardHandler)})
}

// prepareFiles writes those that Envoy starts with. It returns what keeps them current, which needs Envoy's output in log.
func (s *sidecar) prepareFiles(log *mirror.Log) (follow func(context.Context, *envoyProcess), err error) {
	bootstrap, err := s.Bootstrap(s.Proxy)
	if err != nil {
		return nil, err
	}
	files, err := mirror.New(mirror.Config{Bootstrap: bootstrap, Token: func() string { return *s.token.Load() }, Logger: s.Logger})
	if err != nil {
		return nil, fmt.Errorf("write the proxy's files: %w", err)
	}
	return func(ctx context.Context, reader *envoyProcess) {
		// Envoy answers nothing while it reads a large file, so these calls have no timeout.
		patient := *reader
		patient.http = &http.Client{Transport: reader.http.Transport}
		files.Follow(ctx, &mirror.Envoy{Log: log, Page: func(ctx context.Context, path string) (string, error) { return patient.call(ctx, http.MethodGet, path) }})
	}, nil
}
