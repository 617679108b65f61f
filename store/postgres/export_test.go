//go:build postgres

package postgres

// Store is what Open returns.
type Store = member
