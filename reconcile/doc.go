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
package reconcile
