//go:build !untracked

// Package tracking has the switch that the benchmark turns to weigh what it costs to know where a change is.
package tracking

// Enabled is false only in a build with the tag untracked, which is unfit for any other use:
// its waits, rollouts and changes of mTLS never end.
const Enabled = true
