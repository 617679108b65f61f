// Command embed is a global of your own, with a filter, a mapper and a feature that kds does not have.
//
// A resource with the label example.com/beta goes only to zones that announce the feature beta,
// and no zone sees the label example.com/ticket.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/features"
	"github.com/kds-mesh/kds/pkg/global"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

const (
	betaFeature = "beta"
	betaLabel   = "example.com/beta"
	ticketLabel = "example.com/ticket"
)

// filter narrows that of kds, which keeps secrets and the zones' own resources where they belong.
func filter(state store.Reader, zone reconcile.Peer, r *api.Resource) bool {
	return reconcile.GlobalProvidedFilter(state, zone, r) && (r.Labels[betaLabel] == "" || zone.Features.HasFeature(betaFeature))
}

func withoutTicket(_ features.Features, r *api.Resource) (*api.Resource, error) {
	r = r.Clone() // the store's is shared
	delete(r.Labels, ticketLabel)
	return r, nil
}

func main() {
	config := global.Config{Common: global.Common{
		Filter:   filter,
		Mapper:   reconcile.CompositeResourceMapper(withoutTicket, reconcile.GlobalResourceMapper(api.NewTypes())),
		Features: features.Of(append(features.Supported().Names(), betaFeature)...),
		Logger:   slog.Default(),
	}}
	flag.StringVar(&config.DataDir, "data-dir", "kds-data/embed", "directory of the store")
	flag.StringVar(&config.APIAddress, "api-addr", "127.0.0.1:5681", "HOST:PORT of the REST API")
	flag.StringVar(&config.KDSAddress, "kds-addr", "127.0.0.1:5685", "HOST:PORT that zones dial")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := global.Run(ctx, config)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
