package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kds-mesh/kds/api"
)

// clusterRecord has the UID of the system namespace, by which another cluster is told from an emptied one.
const clusterRecord = "kubernetes/cluster"

const ofAnotherCluster = "it is of another cluster"

// systemNamespace is nil if the cluster lacks it.
func (in *intake) systemNamespace(ctx context.Context) (*corev1.Namespace, error) {
	namespace := &corev1.Namespace{}
	if found, err := lookUp(ctx, in.client, client.ObjectKey{Name: in.Kubernetes.SystemNamespace}, namespace); !found {
		return nil, err
	}
	return namespace, nil
}

func (in *intake) isAnother(namespace *corev1.Namespace) bool {
	known := string(in.Store.Snapshot().Record(clusterRecord))
	return known != "" && known != string(namespace.UID)
}

// checkCluster keeps a cluster that is not the last one from deleting what it lacks.
func (in *intake) checkCluster(ctx context.Context, from client.Reader) error {
	namespace, err := in.systemNamespace(ctx)
	if err != nil {
		return err
	}
	if namespace == nil {
		return fmt.Errorf("there is no namespace %s", in.Kubernetes.SystemNamespace)
	}
	if in.isAnother(namespace) {
		var lacking []api.Key
		for s, key := range in.held {
			if wanted, err := in.intentOf(ctx, from, s, in.state.Get(key)); err != nil {
				return err
			} else if wanted.source == nil {
				lacking = append(lacking, key)
			}
		}
		if err := in.release(ctx, ofAnotherCluster, lacking...); err != nil {
			return err
		}
	}
	return in.setRecord(ctx, clusterRecord, string(namespace.UID))
}

// doubt gives a fault to deletions that may not have been meant. It asks after all of them were seen, so once is enough.
func (in *intake) doubt(ctx context.Context, deletions []*change) error {
	if len(deletions) == 0 {
		return nil
	}
	var fault string
	namespace, err := in.systemNamespace(ctx)
	switch {
	case err != nil:
		return err
	case namespace == nil || namespace.DeletionTimestamp != nil:
		fault = "the namespace " + in.Kubernetes.SystemNamespace + " is being deleted"
	case in.isAnother(namespace):
		fault, err = ofAnotherCluster, in.checkCluster(ctx, in.client) // some watches may not have noticed yet
	default:
		return nil
	}
	for _, c := range deletions {
		c.faults = []string{fault}
	}
	return err
}
