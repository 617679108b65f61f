package envoy

// Transport is the way in which a proxy gets its configuration.
type Transport string

// The transports.
const (
	// Delta and StateOfTheWorld are the two forms of ADS.
	Delta           Transport = "delta"
	StateOfTheWorld Transport = "sotw"
)
