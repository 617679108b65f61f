package observe_test

import (
	"bufio"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	otlpv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// collector keeps what it is sent: the bodies of requests by path, or lines.
type collector struct {
	port int

	mu       sync.Mutex
	received map[string][]string
}

func (c *collector) add(path, item string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received[path] = append(c.received[path], item)
}

func (c *collector) at(path string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.received[path])
}

func (c *collector) lines() []string { return c.at("") }

// startCollector speaks HTTP and gRPC.
func startCollector() *collector {
	listener, port := testbed.Listen()
	c := &collector{port: port, received: map[string][]string{}}
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const frameHeader = 5
		body, err := io.ReadAll(r.Body)
		switch {
		case err != nil:
		case r.Header.Get("Content-Type") == "application/grpc":
			c.add(r.URL.Path, string(body[frameHeader:]))
			w.Header().Set("Content-Type", "application/grpc")
			_, _ = w.Write(make([]byte, frameHeader))
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		default:
			c.add(r.URL.Path, string(body))
			_, _ = io.WriteString(w, "{}")
		}
	})}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	DeferCleanup(func() { _ = server.Close() })
	return c
}

// startSecureCollector has a certificate for 127.0.0.1, which the processes that start after it trust.
func startSecureCollector() *collector {
	c := &collector{received: map[string][]string{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part fails the spec that waits for it
		c.add(r.URL.Path, string(body))
	}))
	server.Config.ErrorLog = log.New(GinkgoWriter, "", 0)
	server.StartTLS()
	DeferCleanup(server.Close)
	c.port = server.Listener.Addr().(*net.TCPAddr).Port
	GinkgoT().Setenv("SSL_CERT_FILE", testbed.File("roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	return c
}

func startLineCollector() *collector {
	listener, port := testbed.Listen()
	c := &collector{port: port, received: map[string][]string{}}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go func() {
				defer func() { _ = connection.Close() }()
				for lines := bufio.NewScanner(connection); lines.Scan(); {
					c.add("", lines.Text())
				}
			}()
		}
	}()
	return c
}

// mergedAt decodes all that came to a path as one message. OTLP's requests have the form of its files.
func mergedAt[M proto.Message](c *collector, path string, into M) M {
	GinkgoHelper()
	Expect(proto.Unmarshal([]byte(strings.Join(c.at(path), "")), into)).To(Succeed())
	return into
}

func textsOf(attributes ...[]*otlpv1.KeyValue) map[string]string {
	texts := map[string]string{}
	for _, attribute := range slices.Concat(attributes...) {
		texts[attribute.GetKey()] = attribute.GetValue().GetStringValue()
	}
	return texts
}

type logFile string

func newLogFile() logFile { return logFile(filepath.Join(GinkgoT().TempDir(), "access.log")) }

func (f logFile) lines() []string {
	text, _ := os.ReadFile(string(f)) // Envoy may not have made it yet
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// backend logs to the file in a plain format.
func (f logFile) backend(format string) string {
	return "{type: File, file: {path: " + string(f) + ", format: {type: Plain, plain: '" + format + "'}}}"
}
