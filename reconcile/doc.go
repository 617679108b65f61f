// Package reconcile works out what a peer should hold, and applies what a peer sent.
//
// A resource passes Filter → Map → Validate → Store. On the sending side a
// [SnapshotGenerator] filters and maps; it encodes and hashes each version of a
// resource once for all peers that have the same features. A [Reconciler] is one
// peer's position in the store: it holds a snapshot, not a copy, and turns the
// change feed into a [Delta]. On the receiving side a [SyncCallback] validates
// and stores a [Batch] in one transaction.
//
// Nothing here touches the network; package mux carries deltas and batches.
//
// The source reads in this order:
//
//	What crosses a link     item.go, delta.go, errors.go
//	The rules of kds        filter.go, mapper.go, name.go
//	What a peer should hold generator.go, snapshot.go, view.go
//	What to send it         reconciler.go, start.go, next.go, plan.go, rejections.go
//	Taking what it sent     callback.go, attribute.go, trust.go, commit.go
//
// A first reading can leave out hold.go (rollouts), collision.go (two resources
// with one name on the wire), and listing.go and step.go, which let peers share
// the work of start.go and next.go and change no result.
package reconcile
