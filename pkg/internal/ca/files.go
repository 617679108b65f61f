package ca

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/kds-mesh/kds/internal/textfile"
)

// FileConfig serves the user's certificate. It looks at the files in each
// handshake, and keeps the last good pair while they are being replaced.
func FileConfig(certificateFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	files := &certificateFiles{certificateFile: certificateFile, keyFile: keyFile}
	if _, _, err := files.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, changed, err := files.load()
		if changed && err != nil {
			log.Error("keeping the previous certificate", "error", err)
		} else if changed {
			log.Info("reloaded the certificate", "file", certificateFile)
		}
		return certificate, nil
	}}, nil
}

type certificateFiles struct {
	certificateFile, keyFile string

	mu      sync.Mutex
	content []byte
	current *tls.Certificate
}

func (f *certificateFiles) load() (certificate *tls.Certificate, changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	chain, chainErr := textfile.Read(f.certificateFile)
	key, keyErr := textfile.Read(f.keyFile)
	content := bytes.Join([][]byte{chain, key}, []byte{0})
	if bytes.Equal(content, f.content) {
		return f.current, false, nil
	}
	f.content = content
	if err := errors.Join(chainErr, keyErr); err != nil {
		return f.current, true, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return f.current, true, fmt.Errorf("%s with %s: %w", f.certificateFile, f.keyFile, err)
	}
	f.current = &pair
	return f.current, true, nil
}

// Pool returns the certificates of a PEM text.
func Pool(text []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New("it holds no certificate in PEM")
	}
	return pool, nil
}

// ReadPool returns the certificates in a PEM file.
func ReadPool(path string) (*x509.CertPool, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	pool, err := Pool(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return pool, nil
}
