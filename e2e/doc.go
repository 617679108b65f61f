// Package e2e tests kds from outside: real processes and real Envoy on loopback,
// through the programs and the public API only.
package e2e
