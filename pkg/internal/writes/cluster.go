package writes

import (
	"errors"

	"github.com/kds-mesh/kds/api"
)

// checkCluster returns why a request may not change what is stored, which may be nil, because Kubernetes owns it.
// A process that is started without its cluster takes all back.
func (w *Writer) checkCluster(stored *api.Resource, options Options) error {
	if stored == nil || !stored.IsOwnedByKubernetes() || !w.HasCluster || options.FromCluster {
		return nil
	}
	return errors.New("it is owned by Kubernetes; change it there, with kubectl")
}

// settleOwner keeps what is written through the API from being taken for a leftover of the cluster's.
func (a *admission) settleOwner() {
	if _, isSet := a.resource.Labels[api.OwnerLabel]; isSet && !a.options.FromCluster {
		delete(a.resource.Labels, api.OwnerLabel)
		a.warn("labels."+api.OwnerLabel, "is dropped: this write is not through Kubernetes")
	}
}
