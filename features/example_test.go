package features_test

import (
	"fmt"

	"google.golang.org/grpc/metadata"

	"github.com/kds-mesh/kds/features"
)

func ExampleFeatures_HasFeature() {
	announced := metadata.Pairs(features.MetadataKey, features.HashSuffix, features.MetadataKey, "from-the-future")

	shared := features.Supported().Negotiate(announced.Get(features.MetadataKey)...)
	fmt.Println(shared.Names(), shared.HasFeature(features.HashSuffix), shared.HasFeature(features.Batches))
	// Output: [hash-suffix] true false
}
