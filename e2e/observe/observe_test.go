package observe_test

import (
	. "github.com/onsi/ginkgo/v2"
)

var _ = Describe("a mesh", Ordered, ContinueOnFailure, func() {
	m := &mesh{}
	BeforeAll(func() { *m = *startMesh() })

	Describe("with a MeshAccessLog", func() { logSpecs(m) })
	Describe("with a MeshTrace", func() { traceSpecs(m) })
	Describe("with a MeshMetric", func() { metricSpecs(m) })
	Describe("with a MeshProxyPatch", func() { patchSpecs(m) })
})
