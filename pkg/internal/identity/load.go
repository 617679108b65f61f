package identity

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/systempb"
	"github.com/kds-mesh/kds/internal/meshca"
	"github.com/kds-mesh/kds/store"
)

const maxFileSize = 64 << 10

// Files remembers what was read from disk, so that a transaction need not wait for it.
type Files map[string]file

type file struct {
	content []byte
	err     error
}

func (f Files) read(path string) ([]byte, error) {
	if _, known := f[path]; !known {
		content, err := readFile(path)
		f[path] = file{content, err}
	}
	return f[path].content, f[path].err
}

// readFile refuses pipes and devices, which could block for ever.
func readFile(path string) ([]byte, error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New("the path must be absolute")
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxFileSize {
		return nil, fmt.Errorf("it must be a regular file of 1 byte to %d KiB", maxFileSize>>10)
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	content, err := io.ReadAll(io.LimitReader(opened, maxFileSize))
	return content, errors.Join(err, opened.Close())
}

func secretKey(mesh, name string) api.Key {
	return api.Key{Type: api.SecretType, Mesh: mesh, Name: name}
}

// sources says where a backend's certificate and key are. A builtin CA is in Secrets of Kuma's names.
func sources(mesh string, backend *meshpb.CertificateAuthority) (cert, key meshca.Source) {
	if backend.GetType() == meshca.Builtin {
		certName, keyName := meshca.BuiltinSecrets(mesh, backend.GetName())
		return meshca.Source{Secret: certName}, meshca.Source{Secret: keyName}
	}
	return meshca.ProvidedSource(backend.GetConf(), "cert"), meshca.ProvidedSource(backend.GetConf(), "key")
}

func fetch(state store.Reader, mesh string, source meshca.Source, files Files) ([]byte, error) {
	switch {
	case source.Secret != "":
		secret := state.Get(secretKey(mesh, source.Secret))
		if secret == nil {
			return nil, fmt.Errorf("there is no Secret %q in mesh %s", source.Secret, mesh)
		}
		return secret.Spec.(*systempb.Secret).GetData().GetValue(), nil
	case source.File != "":
		content, err := files.read(source.File)
		if err != nil {
			return nil, fmt.Errorf("the control plane cannot read %q: %w", source.File, err)
		}
		return content, nil
	default:
		return source.Inline, nil
	}
}

// load returns a backend's CA, or what is wrong with it. The problem's field
// is relative to the backend, and its reason quotes nothing that was read.
func load(state store.Reader, mesh string, backend *meshpb.CertificateAuthority, files Files) (Authority, *api.Problem) {
	problem := func(part string, err error) (Authority, *api.Problem) {
		if backend.GetType() == meshca.Builtin {
			return Authority{}, &api.Problem{Field: "name", Reason: fmt.Sprintf("the builtin CA's %s: %v", part, err), Severity: api.Invalid}
		}
		return Authority{}, &api.Problem{Field: "conf." + part, Reason: err.Error(), Severity: api.Invalid}
	}
	certSource, keySource := sources(mesh, backend)
	var ca Authority
	var err error
	if ca.Cert, err = fetch(state, mesh, certSource, files); err == nil {
		ca.Cert, err = checkChain(ca.Cert, time.Now())
	}
	if err != nil {
		return problem("cert", err)
	}
	if ca.Key, err = fetch(state, mesh, keySource, files); err != nil {
		return problem("key", err)
	}
	if _, err := tls.X509KeyPair(ca.Cert, ca.Key); err != nil {
		return problem("key", errors.New("is not the private key of the first certificate, as unencrypted PEM"))
	}
	return ca, nil
}

// earliestUse is how long before its start a CA is taken, for the sake of a clock that is a little behind.
const earliestUse = 5 * time.Minute

// checkChain returns the certificates alone: they go to every proxy, and the text may hold the key too.
func checkChain(text []byte, now time.Time) ([]byte, error) {
	var chain []byte
	count := 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		switch certificate, err := x509.ParseCertificate(block.Bytes); {
		case err != nil:
			return nil, fmt.Errorf("certificate %d is not valid X.509", count)
		case !certificate.IsCA:
			return nil, fmt.Errorf("certificate %d is not a CA's: its basic constraints must say CA:TRUE", count)
		case certificate.KeyUsage&x509.KeyUsageCertSign == 0:
			return nil, fmt.Errorf("certificate %d lacks the key usage keyCertSign", count)
		case count == 1 && now.After(certificate.NotAfter):
			return nil, fmt.Errorf("the certificate expired at %s", certificate.NotAfter.Format(time.RFC3339))
		case count == 1 && now.Add(earliestUse).Before(certificate.NotBefore):
			return nil, fmt.Errorf("the certificate is not valid before %s", certificate.NotBefore.Format(time.RFC3339))
		}
		chain = append(chain, encodeCertificate(block.Bytes)...)
	}
	if count == 0 {
		return nil, errors.New("holds no PEM certificate")
	}
	return chain, nil
}
