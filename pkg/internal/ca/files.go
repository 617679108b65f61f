package ca

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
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
	chain, chainErr := os.ReadFile(f.certificateFile)
	key, keyErr := os.ReadFile(f.keyFile)
	content := bytes.Join([][]byte{chain, key}, []byte{0})
	if bytes.Equal(content, f.content) {
		return f.current, false, nil
	}
	f.content = content
	if err := errors.Join(chainErr, keyErr); err != nil {
		return f.current, true, err
	}
	pair, err := tls.X509KeyPair(withoutBOM(chain), withoutBOM(key))
	if err != nil {
		return f.current, true, fmt.Errorf("%s with %s: %w", f.certificateFile, f.keyFile, err)
	}
	f.current = &pair
	return f.current, true, nil
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// Pool returns the certificates of a PEM text.
func Pool(text []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(withoutBOM(text)) {
		return nil, errors.New("it holds no certificate in PEM")
	}
	return pool, nil
}

// ReadPool returns the certificates in a PEM file.
func ReadPool(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool, err := Pool(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return pool, nil
}
