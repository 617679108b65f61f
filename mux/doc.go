// Package mux carries KDS between the global and its zones.
//
// A zone dials two streams, one for each direction. On both, one sender and one
// receiver do the work; only the roles differ. The two streams form a link and
// live and die together. A [Server] holds one link per zone, and a [Client]
// keeps its link up for as long as it runs.
//
// A sender has one batch in flight per lane. Changes that come meanwhile merge
// into the next, so a slow peer costs no queue and delays no other. With
// [features.Batches] there are two lanes, resources and insights; without it
// each type is a lane, as in Kuma.
//
// The files are named after the part that they belong to. In the order of reading:
//
//   - server, client: how a link comes up and ends, with link, handshake and watchdog;
//   - sender: subscriptions open lanes, whose batches await verdicts;
//   - receiver: it subscribes, gathers a batch, commits it and answers;
//   - wire: how all that is spelled in delta xDS;
//   - watermark, health, admin: what else a link carries, which sync does not depend on.
package mux
