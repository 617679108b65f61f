package zone

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kds-mesh/kds/internal/loopback"
	"github.com/kds-mesh/kds/internal/naming"
	"github.com/kds-mesh/kds/internal/network"
	"github.com/kds-mesh/kds/internal/textfile"
	"github.com/kds-mesh/kds/mux"
	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/pkg/internal/ca"
)

// globalRoute is how a zone reaches its global.
type globalRoute struct {
	zone string
	// addresses are the HOST:PORT of each replica, and none for a zone that runs alone.
	addresses []string
	// tls is nil for plaintext.
	tls   *tls.Config
	token string
}

func (r globalRoute) isAlone() bool { return len(r.addresses) == 0 }

// advise reads gRPC's text, which is all that it keeps of a failed handshake.
func (r globalRoute) advise(reason string) string {
	mentions := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(reason, text) })
	}
	switch {
	case r.tls == nil && mentions("server preface", "connection reset", "broken pipe"):
		return "the global hung up on plaintext; unless it runs with --insecure it takes only TLS: " +
			"run `kdsctl token create zone " + r.zone + "` there, and pass the result in --join-file"
	case mentions("does not look like a TLS handshake"):
		return "the global answers in plaintext; start it without --insecure, or drop the join string and pass --global grpc://" + r.addresses[0]
	case mentions("unknown authority"):
		return "the global's CA is not known here; pass a join string in --join-file, or the CA in --global-ca-file"
	default:
		return ""
	}
}

func (c Config) routeToGlobal() (globalRoute, error) {
	// The errors below quote these values.
	for flag, value := range map[string]string{"--name": c.Name, "--global": c.Global, "--join-file": c.JoinFile, "--global-ca-file": c.GlobalCAFile} {
		if auth.LooksLikeJoin(value) {
			return globalRoute{}, fmt.Errorf("%s was given a join string; put it in a file for --join-file, or in KDS_JOIN", flag)
		}
	}
	join, err := c.readJoin()
	if err != nil {
		return globalRoute{}, err
	}
	route := globalRoute{zone: cmp.Or(c.Name, join.Zone), token: join.Token}
	switch err := naming.CheckZone(route.zone); {
	case route.zone == "":
		return route, errors.New("a zone needs --name, or a join string in --join-file")
	case err != nil:
		return route, fmt.Errorf("--name %q: %w", route.zone, err)
	case join.Zone != "" && join.Zone != route.zone:
		return route, fmt.Errorf("--name is %s, but the join string is for zone %s", route.zone, join.Zone)
	}
	addresses := cmp.Or(c.Global, join.Global)
	switch {
	case addresses == "" && c.GlobalCAFile != "":
		return route, errors.New("--global-ca-file needs --global")
	case addresses == "":
		return route, nil
	}
	for address := range strings.SplitSeq(addresses, ",") {
		if err := c.addAddress(&route, strings.TrimSpace(address), join); err != nil {
			return route, err
		}
	}
	return route, nil
}

func (c Config) addAddress(route *globalRoute, address string, join auth.Join) error {
	target, err := url.Parse(address)
	switch {
	case err != nil || target.Port() == "" || target.Hostname() == "" || (target.Scheme != "grpc" && target.Scheme != "grpcs"):
		return fmt.Errorf("--global must be grpc://HOST:PORT or grpcs://HOST:PORT, not %q", address)
	case !route.isAlone() && (route.tls != nil) != (target.Scheme == "grpcs"):
		return errors.New("the addresses in --global must be all grpc:// or all grpcs://")
	case target.Scheme == "grpcs":
		route.tls, err = c.trust(join)
	case join.Token != "" || c.GlobalCAFile != "":
		err = errors.New("a join string or --global-ca-file needs a grpcs:// address; grpc:// is plaintext")
	case !c.Insecure && !loopback.IsHost(target.Hostname()):
		err = fmt.Errorf("--global %s is plaintext to another machine; use a join string, or pass --insecure", address)
	}
	route.addresses = append(route.addresses, target.Host)
	return err
}

func (c Config) readJoin() (auth.Join, error) {
	text, source := []byte(c.Join), "--join"
	switch {
	case c.Join != "" && c.JoinFile != "":
		return auth.Join{}, errors.New("give --join or --join-file, not both")
	case c.JoinFile != "":
		var err error
		if text, err = textfile.Read(c.JoinFile); err != nil {
			return auth.Join{}, fmt.Errorf("--join-file: %w", err)
		}
		source = c.JoinFile
	case c.Join == "":
		return auth.Join{}, nil
	}
	join, err := auth.ParseJoin(string(text))
	if err != nil {
		return join, fmt.Errorf("%s: %w", source, err)
	}
	return join, nil
}

func (c Config) trust(join auth.Join) (config *tls.Config, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case c.GlobalCAFile != "":
		config.RootCAs, err = ca.ReadPool(c.GlobalCAFile)
	case join.Pin != "":
		config = ca.PinnedConfig(join.Pin)
	case join.CA != "":
		config.RootCAs, err = ca.Pool([]byte(join.CA))
	}
	return config, err
}

// dialer reads the files again for each connection, so a new token needs no restart. Each goes to the next address.
func (c Config) dialer(route globalRoute, over network.Network, log *slog.Logger) mux.Dialer {
	c.Name = route.zone
	dialled := 0
	return func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
		if fresh, err := c.routeToGlobal(); err != nil {
			log.Error("keeping the previous credentials", "error", err)
		} else if !fresh.isAlone() {
			route = fresh
		}
		address := route.addresses[dialled%len(route.addresses)]
		dialled++
		transport := insecure.NewCredentials()
		if route.tls != nil {
			transport = credentials.NewTLS(route.tls)
		}
		if route.token != "" {
			options = append(options, grpc.WithPerRPCCredentials(bearer(route.token)))
		}
		if over != nil {
			options = append(options, grpc.WithContextDialer(over.Dial))
		}
		// Passing the name through leaves it to be resolved at each dial, and asks for no service config.
		return grpc.NewClient("passthrough:///"+address, append(options, grpc.WithTransportCredentials(transport))...)
	}
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }
