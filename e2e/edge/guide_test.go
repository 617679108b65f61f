package edge_test

import . "github.com/onsi/ginkgo/v2"

var _ = It("The guide has commands that work and print what it shows", func() { bed.RunGuide("edge.md") })
