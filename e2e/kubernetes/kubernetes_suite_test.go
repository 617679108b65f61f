//go:build kubernetes

// Package kubernetes_test installs the chart into a real API server, and runs what it describes as local processes.
// There is no kubelet and no controller manager: the specs do the little of their work that is needed.
package kubernetes_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

var (
	bed   testbed.Testbed
	tools struct{ apiServer, etcd, kubectl, helm string }
)

func TestKubernetes(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "kubernetes")
}

var _ = BeforeSuite(func() {
	bed.Setup()
	tools.apiServer, tools.etcd = bed.Find("conda", "kube-apiserver", "kubernetes-server=1.34"), bed.Find("conda", "etcd", "etcd")
	tools.kubectl, tools.helm = bed.Find("conda", "kubectl", "kubernetes-client=1.34"), bed.Find("conda", "helm", "kubernetes-helm")
})
