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

func ExampleFeatures_Negotiate() {
	olderZone := features.Of(features.HashSuffix, features.ZonePingHealth, features.ZoneToken)

	shared := features.Supported().Negotiate(olderZone.Names()...)
	for _, name := range []string{
		features.HashSuffix, features.ZonePingHealth, features.ZoneToken, features.ProducerPolicyFlow,
		features.OptionalTopLevelTargetRef, features.HostnameGeneratorMultiZoneSelector, features.Batches,
	} {
		fmt.Println(name, shared.HasFeature(name))
	}
	// Output:
	// hash-suffix true
	// zone-ping-health true
	// zone-token true
	// producer-policy-flow false
	// optional-top-level-target-ref false
	// hg-mz-selector false
	// kds-batches false
}
