package db

import (
	"bytes"
	"context"

	"github.com/kindred-db/kindred/internal/client/changes"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Feeds reads a change feed from one node, and gives each line to take, until either fails.
type Feeds func(ctx context.Context, node int, req feed.Request, take func(feed.Line) error) error

// FeedsAt returns the Feeds of the nodes at some client addresses.
func FeedsAt(addrs []string) Feeds {
	return func(ctx context.Context, node int, req feed.Request, take func(feed.Line) error) error {
		return changes.Read(ctx, dial.Target{Addr: addrs[node]}, req, func(lines []byte, _ string) error {
			for text := range bytes.Lines(lines) {
				line, err := feed.DecodeLine(text)
				if err == nil {
					err = take(line)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// LineOf returns a line in the workloads' terms.
func LineOf(line feed.Line) (history.Line, error) {
	recorded := history.Line{Time: int64(line.At), Initial: line.Initial, More: line.More()}
	for _, c := range line.Changes {
		before, after, err := c.Results()
		if err != nil {
			return recorded, err
		}
		absent := history.Entity{Key: keyFromProto(c.Key.Proto())}
		change := history.Change{Old: absent, New: absent}
		if before != nil {
			change.Old = entityFromProto(before)
		}
		if after != nil {
			change.New = entityFromProto(after)
		}
		recorded.Changes = append(recorded.Changes, change)
	}
	return recorded, nil
}
