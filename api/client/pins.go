package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// PinOptions describe a pin or a release.
type PinOptions struct {
	// Message is kept in the history, and shown with the pin.
	Message string
	// DryRun writes nothing.
	DryRun bool
	// AllowUnenforced is for Override, as for Apply.
	AllowUnenforced bool
}

func (o PinOptions) addTo(query url.Values) url.Values {
	query.Set("message", o.Message)
	query.Set("dryRun", strconv.FormatBool(o.DryRun))
	return query
}

// Pins lists a zone's pins or, on the global, those that each zone last reported.
func (c *Client) Pins(ctx context.Context) ([]rest.Pin, error) {
	list, err := fetch[rest.Pins](ctx, c, get("/_pins"))
	return list.Items, err
}

// PinPrevious pins a zone's synced resource to its previous version. The key may have the name that it was written under.
func (c *Client) PinPrevious(ctx context.Context, key api.Key, options PinOptions) (rest.Pinning, error) {
	return c.pinByName(ctx, "previous", key, options)
}

// PinAbsent takes a synced resource out of a zone.
func (c *Client) PinAbsent(ctx context.Context, key api.Key, options PinOptions) (rest.Pinning, error) {
	return c.pinByName(ctx, "absent", key, options)
}

// ReleasePin ends a pin, so that the global's newest version takes effect.
func (c *Client) ReleasePin(ctx context.Context, key api.Key, options PinOptions) (rest.Pinning, error) {
	return c.pinByName(ctx, "release", key, options)
}

func (c *Client) pinByName(ctx context.Context, verb string, key api.Key, options PinOptions) (rest.Pinning, error) {
	return fetch[rest.Pinning](ctx, c, call{method: http.MethodPost, path: "/_pins/" + verb, query: options.addTo(keyQuery(key))})
}

// Override has a zone serve resources in the place of the synced ones of their names: all of them, or none.
func (c *Client) Override(ctx context.Context, resources []*api.Resource, options PinOptions) (rest.Pinning, error) {
	request, err := c.applyCall("/_pins/override", resources, ApplyOptions{AllowUnenforced: options.AllowUnenforced})
	if err != nil {
		return rest.Pinning{}, err
	}
	options.addTo(request.query)
	return fetch[rest.Pinning](ctx, c, request)
}
