package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
)

// Restore gives a database that holds no data all of another store, with its identity, in one transaction.
func Restore(ctx context.Context, url string, from store.Store) error {
	config, err := parse(url)
	if err != nil {
		return err
	}
	image, err := engine.ImageOf(from)
	if err != nil {
		return err
	}
	if err = migrate(ctx, config); err == nil {
		err = fill(ctx, config, image)
	}
	if err != nil {
		return fmt.Errorf("restore into the database %s: %w", &member{config: config}, err)
	}
	return nil
}

func fill(ctx context.Context, config *pgx.ConnConfig, image engine.Image) error {
	// Each replica counts the revisions and deletions of status for itself.
	image.Status.Head = engine.Head{}
	for key, change := range image.Status.Entries {
		if change.Deleted {
			delete(image.Status.Entries, key)
		}
	}
	conn, err := connect(ctx, config, "kds restore")
	if err != nil {
		return err
	}
	defer hangUp(conn)
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		// This takes the writers' lock.
		if _, err := tx.Exec(ctx, `UPDATE kds_spaces SET serial = serial + 1 WHERE space IN ($1, $2)`, resourceSpace, statusSpace); err != nil {
			return err
		}
		var holdsData bool
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM kds_rows WHERE space IN ($1, $2))`, resourceSpace, statusSpace).Scan(&holdsData); err != nil {
			return err
		}
		if holdsData {
			return engine.ErrNotEmpty
		}
		if err := insert(ctx, tx, resourceSpace, image.Resources); err != nil {
			return err
		}
		return insert(ctx, tx, statusSpace, image.Status)
	})
}

func insert(ctx context.Context, tx pgx.Tx, space string, content *engine.Commit) error {
	var serial int64
	encoded, err := encode(content)
	if err = errors.Join(err, tx.QueryRow(ctx, `SELECT serial FROM kds_spaces WHERE space = $1`, space).Scan(&serial)); err != nil {
		return err
	}
	table := make([][]any, 0, len(encoded))
	for key, value := range encoded {
		table = append(table, []any{space, []byte(key), serial, value})
	}
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"kds_rows"}, []string{"space", "key", "serial", "value"}, pgx.CopyFromRows(table))
	return err
}
