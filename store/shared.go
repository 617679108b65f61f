package store

import "errors"

// ErrUnavailable means that the database of a shared store cannot be used now. Nothing was written.
var ErrUnavailable = errors.New("the database is unavailable")

// ErrInDoubt means that the database was lost during a commit, or that its last fsync failed. The transaction
// took effect whole or not at all, and later snapshots show which. On bbolt it stands only if the process dies before the next commit.
var ErrInDoubt = errors.New("the database did not confirm the write, so it may or may not have been stored")

// ErrNotLeader means that a write was part of a leader's work, and that another replica leads by now.
var ErrNotLeader = errors.New("this replica no longer leads")
