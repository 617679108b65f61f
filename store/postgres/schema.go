package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// migrationLock is the key of an advisory lock: "kds" in ASCII.
const migrationLock = 0x6b6473

var errNewerSchema = errors.New("run the release that wrote it, or a later one")

// migrations returns the statements that lead to each version of the schema. One that is released never changes.
func migrations() []string {
	return []string{`
		CREATE TABLE kds_spaces (
			space  text PRIMARY KEY,
			serial bigint NOT NULL DEFAULT 0,
			purged bigint NOT NULL DEFAULT 0
		);
		INSERT INTO kds_spaces (space) VALUES ('resources'), ('status'), ('board');
		CREATE TABLE kds_rows (
			space  text,
			key    bytea,
			serial bigint NOT NULL,
			value  bytea,
			PRIMARY KEY (space, key)
		);
		CREATE INDEX ON kds_rows (space, serial);
		CREATE TABLE kds_replicas (
			seat    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			process text NOT NULL,
			session text NOT NULL,
			pid     integer NOT NULL,
			expires timestamptz NOT NULL
		)`,
	}
}

func checkVersion(found int) error {
	if known := len(migrations()); found > known {
		return fmt.Errorf("its schema has version %d and this release knows up to version %d; %w", found, known, errNewerSchema)
	}
	return nil
}

// migrate is one transaction under a lock, so replicas may start together, and a failure leaves nothing behind.
func migrate(ctx context.Context, config *pgx.ConnConfig) error {
	conn, err := connect(ctx, config, "kds migration")
	if err != nil {
		return err
	}
	defer hangUp(conn)
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, migrationLock); err != nil {
			return err
		}
		version, err := ensureVersion(ctx, tx)
		if err != nil {
			return err
		}
		if err := checkVersion(version); err != nil {
			return err
		}
		for i, statements := range migrations()[version:] {
			if _, err := tx.Exec(ctx, fmt.Sprintf("%s; INSERT INTO kds_schema (version) VALUES (%d)", statements, version+i+1)); err != nil {
				return fmt.Errorf("migrate to version %d: %w", version+i+1, err)
			}
		}
		return nil
	})
}

// ensureVersion looks along all of the search_path. IF NOT EXISTS looks only at the first schema, and would begin an empty store in a new one.
func ensureVersion(ctx context.Context, tx pgx.Tx) (version int, err error) {
	var isThere bool
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'kds_schema' AND schemaname = ANY (current_schemas(false)))`).Scan(&isThere); err != nil {
		return 0, err
	}
	if isThere {
		err = tx.QueryRow(ctx, versionQuery).Scan(&version)
	} else {
		_, err = tx.Exec(ctx, `CREATE TABLE kds_schema (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())`)
	}
	return version, err
}

const versionQuery = `SELECT coalesce(max(version), 0) FROM kds_schema`
