//go:build untracked

package tracking

// Enabled is false in this build, which is for the benchmark alone.
const Enabled = false
