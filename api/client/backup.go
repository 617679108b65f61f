package client

import "context"

// Backup returns all of the server's store, as a file that package store/backup reads. It takes an admin.
func (c *Client) Backup(ctx context.Context) ([]byte, error) {
	file, _, err := c.do(ctx, get("/_backup"))
	return file, err
}
