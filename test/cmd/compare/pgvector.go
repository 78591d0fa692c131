package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// pgvectorSearcher scans a table with no vector index. pgvector's own choice of storage, EXTERNAL,
// keeps a long vector out of line. PLAIN keeps it in its row, which makes a scan faster.
func pgvectorSearcher(storage string) searcher {
	return func(ctx context.Context, data vectorData, searches []search) ([]found, error) {
		// PostgreSQL will not run as root, and another user may have no way into this checkout.
		dir, err := os.MkdirTemp("", "pgvector-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		server, err := startPostgres(ctx, dir)
		if err != nil {
			return nil, err
		}
		defer server.Close()
		defer func() { _ = server.Node(0).Stop(ctx) }() // Its children go only if it is asked.
		var conn *pgx.Conn
		if err := untilReady(ctx, server, func(ctx context.Context) (err error) {
			conn, err = pgx.Connect(ctx, "postgres://bench@"+server.Node(0).Addr+"/postgres?sslmode=disable")
			return err
		}); err != nil {
			return nil, err
		}
		defer conn.Close(ctx)
		if err := loadPostgres(ctx, conn, data, storage); err != nil {
			return nil, err
		}
		return timeSearches(searches, func(s search) ([]int64, error) {
			filter := ""
			if s.Category >= 0 {
				filter = fmt.Sprint("WHERE category = ", s.Category)
			}
			// The subquery has the target converted once, and not for each row.
			rows, _ := conn.Query(ctx, "SELECT id FROM items "+filter+" ORDER BY v <-> (SELECT $1::real[]::vector) LIMIT $2", s.Target, neighbours)
			return pgx.CollectRows(rows, pgx.RowTo[int64]) // It reports the query's error.
		})
	}
}

func startPostgres(ctx context.Context, dir string) (*procs.Cluster, error) {
	run := []string{"env"}
	if os.Geteuid() == 0 {
		const nobody = 65534
		run = []string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	data := filepath.Join(dir, "data")
	initdb := exec.CommandContext(ctx, run[0], slices.Concat(run[1:], []string{"initdb", "--no-sync", "--auth=trust", "--username=bench", data})...)
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb, which docs/benchmark.md says how to install: %w: %s", err, output)
	}
	return procs.StartOther(run[0], dir, 1, func(n *procs.Node, _ []*procs.Node) []string {
		host, port, _ := net.SplitHostPort(n.Addr) // procs made it
		return slices.Concat(run[1:], []string{"postgres", "-D", data, "-h", host, "-p", port, "-k", "", "-c", "shared_buffers=2GB", "-c", "fsync=off"})
	})
}

func loadPostgres(ctx context.Context, conn *pgx.Conn, data vectorData, storage string) error {
	const create = "CREATE EXTENSION vector; CREATE UNLOGGED TABLE items (id bigint, category int, v vector(%d) STORAGE %s)"
	if _, err := conn.Exec(ctx, fmt.Sprintf(create, data.dimension(), storage)); err != nil {
		return err
	}
	if _, err := conn.CopyFrom(ctx, pgx.Identifier{"items"}, []string{"id", "category", "v"}, pgx.CopyFromSlice(len(data.vectors), func(i int) ([]any, error) {
		// A vector travels as its dimension, two zero bytes and its elements.
		v, err := binary.Append(binary.BigEndian.AppendUint32(nil, uint32(data.dimension())<<16), binary.BigEndian, data.vectors[i])
		return []any{i, i % categories, v}, err
	})); err != nil {
		return err
	}
	for _, statement := range []string{"CREATE INDEX ON items (category)", "VACUUM ANALYZE items"} {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	var version string
	err := conn.QueryRow(ctx, "SELECT extversion FROM pg_extension WHERE extname = 'vector'").Scan(&version)
	log.Printf("  pgvector %s on PostgreSQL %s", version, conn.PgConn().ParameterStatus("server_version"))
	return err
}
