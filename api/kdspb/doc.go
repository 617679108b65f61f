// Package kdspb holds the gRPC services of the KDS protocol and the message
// that wraps each synced resource.
package kdspb
