package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/jsontext"
)

// collectionPath is that of all meshes if mesh is empty.
func (c *Client) collectionPath(typ api.Type, mesh string) (string, error) {
	d := c.types.Get(typ)
	switch {
	case d == nil || d.Plural == "":
		return "", fmt.Errorf("the API has no path for the type %s", typ)
	case d.MeshScoped && mesh != "":
		return "/meshes/" + url.PathEscape(mesh) + "/" + d.Plural, nil
	default:
		return "/" + d.Plural, nil
	}
}

func (c *Client) itemPath(key api.Key) (string, error) {
	if key.Name == "" || key.Name == "." || key.Name == ".." {
		return "", fmt.Errorf("%q is not a name", key.Name)
	}
	path, err := c.collectionPath(key.Type, key.Mesh)
	return path + "/" + url.PathEscape(key.Name), err
}

// ApplyOptions change how Apply writes.
type ApplyOptions struct {
	ChangeOptions
	// AllowUnenforced takes security settings that only Kuma zones enforce.
	AllowUnenforced bool
	// Prune deletes, in the same transaction, what has these labels and is not among the resources. PruneMesh narrows that to one mesh.
	Prune     map[string]string
	PruneMesh string
}

// Apply creates or replaces resources in one transaction: all of them, or none.
func (c *Client) Apply(ctx context.Context, resources []*api.Resource, options ApplyOptions) (rest.Applied, error) {
	request, err := c.applyCall("/_apply", resources, options)
	if err != nil {
		return rest.Applied{}, err
	}
	return fetch[rest.Applied](ctx, c, request)
}

func (c *Client) applyCall(path string, resources []*api.Resource, options ApplyOptions) (call, error) {
	forms := make([]json.RawMessage, len(resources))
	for i, resource := range resources {
		d := c.types.Get(resource.Type)
		if d == nil {
			return call{}, fmt.Errorf("unknown type %q", resource.Type)
		}
		var err error
		if forms[i], err = d.Marshal(resource); err != nil {
			return call{}, err
		}
	}
	body, err := json.Marshal(forms)
	query := options.addTo(url.Values{"allowUnenforced": {strconv.FormatBool(options.AllowUnenforced)}})
	for key, value := range options.Prune {
		query.Add("prune", key+"="+value)
	}
	if options.PruneMesh != "" {
		query.Set("pruneMesh", options.PruneMesh)
	}
	return call{method: http.MethodPost, path: path, query: query, body: jsontext.WithoutHTMLEscapes(body)}, err
}

// Get returns one resource by its stored name.
func (c *Client) Get(ctx context.Context, key api.Key) (*api.Resource, error) {
	path, err := c.itemPath(key)
	if err != nil {
		return nil, err
	}
	body, _, err := c.do(ctx, get(path))
	if err != nil {
		return nil, err
	}
	return c.types.Unmarshal(body)
}

// ListOptions narrow a List.
type ListOptions struct {
	// Mesh is empty for all meshes.
	Mesh         string
	Labels       map[string]string
	NameContains string
}

// Listing is all the pages of a list.
type Listing struct {
	Resources []*api.Resource
	// Withheld counts those that only an admin may read.
	Withheld int
}

// List returns the resources of a type, by mesh and name.
func (c *Client) List(ctx context.Context, typ api.Type, options ListOptions) (Listing, error) {
	path, err := c.collectionPath(typ, options.Mesh)
	if err != nil {
		return Listing{}, err
	}
	query := url.Values{"size": {"1000"}, "name": {options.NameContains}}
	for key, value := range options.Labels {
		query.Set("filter[labels."+key+"]", value)
	}
	var listing Listing
	for {
		page, err := fetch[rest.List](ctx, c, call{method: http.MethodGet, path: path, query: query})
		if err != nil {
			return Listing{}, err
		}
		for _, item := range page.Items {
			resource, err := c.types.Unmarshal(item)
			if err != nil {
				return Listing{}, err
			}
			listing.Resources = append(listing.Resources, resource)
		}
		if listing.Withheld = page.Withheld; page.Next == nil {
			return listing, nil
		}
		next, err := url.Parse(*page.Next)
		if err != nil {
			return Listing{}, err
		}
		query.Set("offset", next.Query().Get("offset"))
	}
}

// Deletion is the outcome of a Delete.
type Deletion struct {
	Revision api.Revision `json:"revision"`
	// Warnings tell what went with the resource.
	Warnings []string `json:"warnings,omitempty"`
	// Rollout is set if the deletion is staged.
	Rollout api.Revision `json:"rollout,omitempty"`
}

// Delete removes one resource by its stored name.
func (c *Client) Delete(ctx context.Context, key api.Key) (Deletion, error) {
	return c.DeleteWith(ctx, key, ChangeOptions{})
}

// DeleteWith is Delete with a message or a rollout.
func (c *Client) DeleteWith(ctx context.Context, key api.Key, options ChangeOptions) (Deletion, error) {
	path, err := c.itemPath(key)
	if err != nil {
		return Deletion{}, err
	}
	body, header, err := c.do(ctx, call{method: http.MethodDelete, path: path, query: options.addTo(url.Values{})})
	if err != nil {
		return Deletion{}, err
	}
	var written rest.Written
	revision, _ := strconv.ParseUint(header.Get(rest.RevisionHeader), 10, 64) // Kuma sends none
	err = json.Unmarshal(body, &written)
	return Deletion{Revision: api.Revision(revision), Warnings: written.Warnings, Rollout: written.Rollout}, err
}

// DeleteAll removes resources in one transaction: all of them, or none. Those that have gone already are left out of the results.
func (c *Client) DeleteAll(ctx context.Context, keys []api.Key, options ChangeOptions) (rest.Applied, error) {
	body, err := json.Marshal(keys)
	if err != nil {
		return rest.Applied{}, err
	}
	return fetch[rest.Applied](ctx, c, call{method: http.MethodPost, path: "/_delete", query: options.addTo(url.Values{}), body: body})
}
