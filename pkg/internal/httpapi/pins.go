package httpapi

import (
	"context"
	"net/http"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/pin"
)

// PinInput is what a pin or a release says of itself.
type PinInput struct {
	Message string `doc:"Why, for the history and for whoever meets the pin" maxLength:"1000" query:"message"`
	DryRun  bool   `doc:"Write nothing, and give the diff"                   query:"dryRun"`
}

type pinByNameInput struct {
	ResourceQuery
	PinInput
}

type overrideInput struct {
	PinInput
	AllowUnenforced bool   `doc:"Take security settings that only Kuma zones enforce" query:"allowUnenforced"`
	RawBody         []byte `contentType:"application/yaml"`
}

func (s *server) addPinRoutes() {
	register(s, route{method: http.MethodGet, path: "/_pins", access: reader, summary: "A zone's pins. The global has those that each zone last reported"}, s.pins)
	register(s, route{method: http.MethodPost, path: "/_pins/previous", access: admin,
		summary: "Pin a synced resource to its previous version"}, s.pinByName(pin.Request.Previous))
	register(s, route{method: http.MethodPost, path: "/_pins/absent", access: admin,
		summary: "Take a synced resource out of the zone"}, s.pinByName(pin.Request.Absent))
	register(s, route{method: http.MethodPost, path: "/_pins/override", access: admin, reads: anyResources,
		summary: "Serve resources in the place of the synced ones of their names"}, s.override)
	register(s, route{method: http.MethodPost, path: "/_pins/release", access: admin,
		summary: "End a pin, so that the global's newest version takes effect"}, s.pinByName(pin.Request.Release))
}

func (s *server) pins(context.Context, *none) (*body[rest.Pins], error) {
	list := rest.Pins{Items: []rest.Pin{}}
	for _, link := range s.Role.Links() {
		list.Items = append(list.Items, link.Pins...)
	}
	return &body[rest.Pins]{list}, nil
}

func (s *server) pinByName(act func(pin.Request, context.Context, api.Key) (pin.Outcome, error)) func(context.Context, *pinByNameInput) (*body[rest.Pinning], error) {
	return func(ctx context.Context, in *pinByNameInput) (*body[rest.Pinning], error) {
		key, err := s.keyOf(in.ResourceQuery)
		if err != nil || key.Name == "" {
			return nil, failure(http.StatusBadRequest, "a resource needs a known type and a name")
		}
		return s.pin(ctx, in.PinInput, func(request pin.Request) (pin.Outcome, error) { return act(request, ctx, key) })
	}
}

func (s *server) override(ctx context.Context, in *overrideInput) (*body[rest.Pinning], error) {
	parsed, err := s.parse(&WriteInput{RawBody: in.RawBody})
	if err != nil {
		return nil, err
	}
	var resources []*api.Resource
	for _, document := range parsed.Documents() {
		resources = append(resources, document.Resource)
	}
	return s.pin(ctx, in.PinInput, func(request pin.Request) (pin.Outcome, error) {
		request.Options.AllowUnenforced = in.AllowUnenforced
		return request.Override(ctx, resources)
	})
}

func (s *server) pin(ctx context.Context, in PinInput, act func(pin.Request) (pin.Outcome, error)) (*body[rest.Pinning], error) {
	if s.Role.Process().Mode != api.OriginZone {
		return nil, failure(http.StatusMethodNotAllowed, "pins are made and released in their zone; run the command against the zone's API")
	}
	outcome, err := act(pin.Request{Writer: s.Writer, Options: s.changeOptions(ctx, ChangeInput{Message: in.Message}), IsDry: in.DryRun})
	if err != nil || !in.DryRun {
		if err := s.record(ctx, http.MethodPost, outcome.Revision, outcome.Results, err); err != nil {
			return nil, err
		}
	}
	answer := rest.Pinning{Applied: rest.Applied{Revision: outcome.Revision}}
	for _, result := range outcome.Results {
		shown := resultOf(result)
		if !in.DryRun {
			shown.Warnings = s.withUnresolved(result.Key, shown.Warnings)
		}
		answer.Results = append(answer.Results, shown)
	}
	answer.Diff, err = s.diffOfAll(outcome.Edits)
	return &body[rest.Pinning]{answer}, err
}
