package client

import (
	"context"
	"net/url"
)

// BackupOptions are the settings of Backup.
type BackupOptions struct {
	// Stale takes what a replica holds even while it is out of touch with its database.
	Stale bool
}

// Backup returns all of the server's store, as a file that package store/backup reads. It takes an admin.
func (c *Client) Backup(ctx context.Context, options BackupOptions) ([]byte, error) {
	request := get("/_backup")
	if options.Stale {
		request.query = url.Values{"stale": {"true"}}
	}
	file, _, err := c.do(ctx, request)
	return file, err
}
