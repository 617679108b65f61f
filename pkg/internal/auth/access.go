package auth

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/naming"
)

// MayWrite returns why a grant does not allow writing or deleting a resource, or nil.
func MayWrite(grant rest.Grant, r *api.Resource) error {
	mesh := r.Mesh
	if r.Type == api.MeshType {
		mesh = r.Name
	}
	switch {
	case grant.Role == rest.RoleAdmin:
		return nil
	case grant.Role != rest.RoleWriter:
		return errors.New("the token is read-only")
	case r.HoldsSecret():
		return errors.New("it holds a secret, which takes an admin")
	case r.Type == api.ZoneType || r.Type == api.ConfigType:
		return fmt.Errorf("a %s decides who may connect, so it takes an admin", r.Type)
	case (r.Type == api.EnvoyConfigType || r.Type == api.MeshProxyPatchType) && len(grant.Types) == 0:
		return fmt.Errorf("any %s can read a proxy's files and open its ports, so it takes an admin, or a token that lists the type", r.Type)
	case len(grant.Types) > 0 && !slices.Contains(grant.Types, r.Type):
		return fmt.Errorf("the token may write only the types %v", grant.Types)
	case len(grant.Meshes) > 0 && !slices.Contains(grant.Meshes, mesh):
		return fmt.Errorf("the token may write only in the meshes %v", grant.Meshes)
	default:
		return nil
	}
}

// MayManage returns why a grant does not allow creating or revoking a token of another grant, or nil.
func MayManage(grant, other rest.Grant) error {
	proxy, isProxy := other.Proxy()
	switch {
	case grant.Role == rest.RoleAdmin:
		return nil
	case !isProxy:
		return errors.New("only an admin manages the tokens of users and zones")
	case !slices.Contains(grant.Types, proxy.Type):
		// The token opens the proxy's keys, which a writer of everything else must not get in passing.
		return fmt.Errorf("the token of a proxy takes an admin, or a writer whose --types names %s", proxy.Type)
	default:
		return MayWrite(grant, &api.Resource{Key: proxy})
	}
}

// CheckGrant returns what is wrong with a grant that is asked for, or nil.
func CheckGrant(grant rest.Grant, types *api.Types) error {
	const maxNameLength = 253
	switch {
	case grant.Name == "" || len(grant.Name) > maxNameLength:
		return fmt.Errorf("a token needs a name of at most %d bytes", maxNameLength)
	case grant.Role == rest.RoleProxy:
		if proxy, ok := grant.Proxy(); !ok || len(proxy.Mesh) > maxNameLength {
			return errors.New("the token of a proxy needs one type: Dataplane with one mesh, or ZoneIngress or ZoneEgress with none")
		}
	case grant.Role != rest.RoleWriter && len(grant.Meshes)+len(grant.Types) > 0:
		return fmt.Errorf("meshes and types narrow only the role %s", rest.RoleWriter)
	case slices.Contains(grant.Meshes, ""):
		// It would match every type that belongs to no mesh.
		return errors.New("a mesh's name must not be empty")
	case grant.Role == rest.RoleZone:
		return naming.CheckZone(grant.Name)
	}
	for _, typ := range grant.Types {
		if types.Get(typ) == nil {
			return fmt.Errorf("unknown type %.80q", typ)
		}
	}
	return nil
}
