package trial

import (
	"context"

	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/node/service"
)

// Feed reads a change feed from a machine's node, a step at a time. It is a db.Feeds.
func (c *Cluster) Feed(ctx context.Context, i int, req feed.Request, take func(feed.Line) error) error {
	m := c.Machines[i]
	var changes *service.Feed
	var lines []feed.Line
	process := m.Process
	err := m.run(ctx, func(s *service.Service) (err error) {
		var start feed.Position
		changes, start, err = s.OpenFeed(ctx, req)
		lines = []feed.Line{{Position: start}}
		return err
	})
	for err == nil {
		for _, line := range lines {
			if err := take(line); err != nil {
				return err
			}
		}
		if process.Dead() {
			return errReset
		}
		err = m.run(ctx, func(*service.Service) (err error) {
			lines, err = changes.Next(ctx)
			return err
		})
	}
	return err
}
