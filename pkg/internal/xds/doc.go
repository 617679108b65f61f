// Package xds serves a zone's Envoys over ADS, the gRPC service of each type, and REST.
//
// One goroutine follows the store and marks what each change makes stale. Each
// stream has a goroutine that rebuilds its own configuration when woken and steps
// a machine, which holds the order that drops no request. No send happens under a
// lock, so a proxy that stops reading delays nobody else.
//
// The files are named after the part that they belong to. In the order of reading:
//
//   - server, catalog: what is built from the store, and what a change makes stale;
//   - port, admit, transport: how a proxy gets in, and how its messages are spelled;
//   - stream: one connection, which gives its machine a target;
//   - machine: the steps towards that, and back from a rejection;
//   - session: what makes the many streams or polls of a proxy without ADS look like one;
//   - status, await, standing: how far each proxy is, and which writes it lacks;
//   - archive: the last good configurations, which outlast the process.
package xds
