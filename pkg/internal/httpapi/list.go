package httpapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/meshpb"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/labelset"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// afterPrefix marks an offset that names the last item of the page before.
	afterPrefix = "after."
)

// listInput also takes filter[labels.KEY]=VALUE, and for Dataplanes tag=KEY:VALUE and gateway.
type listInput struct {
	Place
	Size   string `doc:"Items in a page, from 1 to 1000; 100 if absent" query:"size"`
	Offset string `doc:"From the next of the page before"               query:"offset"`
	Name   string `doc:"Keeps the names that hold this text"            query:"name"`
	Agent  string `header:"User-Agent"                                  hidden:"true"`
}

// pageSize has no limit for a kumactl that names none: its export reads only the
// first page, and would lose the rest without a word.
func (in *listInput) pageSize() (int, error) {
	if in.Size == "" && strings.HasPrefix(in.Agent, "kumactl/") {
		return math.MaxInt, nil
	}
	size, err := strconv.Atoi(cmp.Or(in.Size, strconv.Itoa(defaultPageSize)))
	if err != nil || size < 1 || size > maxPageSize {
		return 0, failure(http.StatusBadRequest, "size must be from 1 to %d", maxPageSize)
	}
	return size, nil
}

type filter func(*api.Resource) bool

// filtersOf refuses a parameter that it does not know, rather than return too much.
func filtersOf(d *api.Descriptor, query url.Values) ([]filter, error) {
	var filters []filter
	for parameter, values := range query {
		label, isLabel := strings.CutPrefix(parameter, "filter[labels.")
		for _, value := range values {
			switch {
			case parameter == "size", parameter == "offset":
			case parameter == "name":
				filters = append(filters, func(r *api.Resource) bool { return strings.Contains(r.Name, value) })
			case isLabel && strings.HasSuffix(label, "]"):
				wanted := map[string]string{strings.TrimSuffix(label, "]"): value}
				filters = append(filters, func(r *api.Resource) bool { return inventory.HasLabels(r, wanted) })
			case parameter == "tag" && d.Type == api.DataplaneType && strings.Contains(value, ":"):
				filters = append(filters, tagFilter(value))
			case parameter == "gateway" && d.Type == api.DataplaneType && slices.Contains([]string{"true", "false", "builtin", "delegated"}, value):
				filters = append(filters, gatewayFilter(value))
			default:
				return nil, failure(http.StatusBadRequest, "unsupported parameter %.100q; a list takes size, offset, name and filter[labels.KEY]", parameter+"="+value)
			}
		}
	}
	return filters, nil
}

func tagFilter(pair string) filter {
	key, value, _ := strings.Cut(pair, ":")
	wanted := map[string]string{key: value}
	return func(r *api.Resource) bool {
		return slices.ContainsFunc(r.Spec.(*meshpb.Dataplane).TagSets(), func(tags map[string]string) bool { return labelset.HasAll(tags, wanted) })
	}
}

func gatewayFilter(wanted string) filter {
	return func(r *api.Resource) bool {
		gateway := r.Spec.(*meshpb.Dataplane).GetNetworking().GetGateway()
		return wanted == strconv.FormatBool(gateway != nil) || gateway != nil && strings.EqualFold(wanted, gateway.GetType().String())
	}
}

// pageStart says whether a resource, the index-th to match, lies at or past an
// offset. One that names an item skips nothing when others are deleted meanwhile.
func pageStart(offset string) (func(index int, r *api.Resource) bool, error) {
	if count, err := strconv.ParseUint(cmp.Or(offset, "0"), 10, 31); err == nil {
		return func(index int, _ *api.Resource) bool { return index >= int(count) }, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(offset, afterPrefix))
	mesh, name, ok := strings.Cut(string(decoded), "/")
	if err != nil || !ok {
		return nil, failure(http.StatusBadRequest, "offset must be the one in the next of the page before")
	}
	return func(_ int, r *api.Resource) bool { return r.Compare(api.Key{Type: r.Type, Mesh: mesh, Name: name}) > 0 }, nil
}

func (s *server) list(ctx context.Context, d *api.Descriptor, in *listInput, marshal func(*api.Resource) ([]byte, error)) (*body[rest.List], error) {
	size, sizeErr := in.pageSize()
	filters, filterErr := filtersOf(d, callerOf(ctx).url.Query())
	hasStarted, offsetErr := pageStart(in.Offset)
	if err := cmp.Or(sizeErr, filterErr, offsetErr, s.checkMesh(in.mesh)); err != nil {
		return nil, err
	}
	page := rest.List{Items: []json.RawMessage{}}
	var last *api.Resource
	for r := range s.stateOf(d).List(d.Type, in.mesh) {
		switch {
		case slices.ContainsFunc(filters, func(keeps filter) bool { return !keeps(r) }):
			continue
		case !mayRead(ctx, r):
			page.Withheld++
			continue
		case !hasStarted(page.Total, r):
		case len(page.Items) < size:
			form, err := marshal(s.show(ctx, d, r))
			if err != nil {
				return nil, err
			}
			page.Items, last = append(page.Items, form), r
		case page.Next == nil:
			page.Next = new(nextPage(*callerOf(ctx).url, last))
		}
		page.Total++
	}
	return &body[rest.List]{page}, nil
}

func nextPage(current url.URL, last *api.Resource) string {
	query := current.Query()
	query.Set("offset", afterPrefix+base64.RawURLEncoding.EncodeToString([]byte(last.Mesh+"/"+last.Name)))
	current.RawQuery = query.Encode()
	return current.String()
}
