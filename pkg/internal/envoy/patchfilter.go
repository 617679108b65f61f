package envoy

import (
	"cmp"
	"fmt"
	"slices"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
)

type filterMessage interface {
	*listenerv3.Filter | *hcmv3.HttpFilter
	proto.Message
	GetName() string
	GetTypedConfig() *anypb.Any
}

// patchFilters edits one chain of network or HTTP filters.
func patchFilters[F filterMessage](p *patcher, filters *[]F, edit api.FilterPatch) error {
	isMatch := func(filter F) bool { return isNamed(cmp.Or(edit.Match, &api.FilterMatch{}).Name, filter.GetName()) }
	at := slices.IndexFunc(*filters, isMatch)
	switch {
	case edit.Operation == "AddFirst":
		at = 0
	case edit.Operation == "AddLast":
		at = len(*filters)
	case at < 0:
		return nil
	case edit.Operation == "AddAfter":
		at++
	}
	p.matched = true
	switch edit.Operation {
	case "Remove":
		*filters = slices.DeleteFunc(*filters, isMatch)
	case "Patch":
		for _, filter := range *filters {
			if !isMatch(filter) {
				continue
			}
			if err := editFilter(filter, edit.PatchContent); err != nil {
				return fmt.Errorf("%s: %w", filter.GetName(), err)
			}
		}
	default:
		added, err := newMessage[F](edit.PatchContent)
		if err != nil {
			return err
		}
		*filters = slices.Insert(*filters, at, added)
	}
	return nil
}

// editFilter changes only the typed config, which is also where the paths of JSON patches start.
func editFilter[F filterMessage](filter F, content api.PatchContent) error {
	packed := filter.GetTypedConfig()
	config, err := packed.UnmarshalNew()
	if err != nil {
		return fmt.Errorf("it has no typed config to patch: %w", err)
	}
	var part proto.Message
	if content.Value != nil {
		value, err := parsed[F](content)
		if err != nil {
			return err
		}
		if given := value.GetTypedConfig().MessageName(); given != packed.MessageName() {
			return fmt.Errorf("its typed config is a %s, and the value's is %q", packed.MessageName(), given)
		}
		if part, err = value.GetTypedConfig().UnmarshalNew(); err != nil {
			return err
		}
	}
	if config, err = edited(config, part, content.JSONPatches); err != nil {
		return err
	}
	return anypb.MarshalFrom(packed, config, proto.MarshalOptions{Deterministic: true})
}
