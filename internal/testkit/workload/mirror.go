package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// mirror runs the bank while two consumers copy it from the change feed alone, a few lines at a time from any node.
// One keeps up. The other falls behind, and now and then starts again from what exists. Beside
// the accounts are notes, which hold no money, and are made, deleted, and often written as they already are.
func mirror(r *run) func(*client) {
	for i, rest := range []time.Duration{0, 100 * r.Pause} {
		c := &consumer{client: r.clientAt(r.Nodes + i)}
		r.besides = append(r.besides, func() {
			// The first visit is short, so that it ends before the faults, which may leave room for no other.
			enough := func(line feed.Line) bool { return len(line.Changes) > 0 }
			if c.since != "" {
				enough = afterLines(1 + r.intN(40))
			}
			if rest > 0 && r.intN(8) == 0 {
				c.since = ""
			}
			c.add(c.visit(history.Follow, r.Timeout/2, enough))
			r.sleep(time.Duration(r.sched.Random() % uint64(rest+r.Pause)))
		})
		r.afterwards = append(r.afterwards, c.catchUp)
	}
	banking := bank(r)
	return func(c *client) {
		if r.intN(4) > 0 {
			banking(c)
			return
		}
		note := history.Entity{Key: fmt.Sprintf("%s/note%d", r.kind, r.intN(6))}
		if n := int64(r.intN(3)); n > 0 {
			note.Values = []int64{0, n}
		}
		c.write(db.Put, note)
	}
}

// consumer keeps only its position. The checker keeps its copy, from the lines in the history.
type consumer struct {
	*client
	since string
}

var errEnough = errors.New("the consumer has had enough")

func afterLines(n int) func(feed.Line) bool {
	return func(feed.Line) bool {
		n--
		return n == 0
	}
}

func (c *consumer) request(since string) feed.Request {
	return feed.Request{Filter: feed.Filter{Project: db.Project, Kinds: []string{c.kind}}, Since: since, Initial: since == ""}
}

// visit makes one connection to some node. It succeeds if it lasts until a line
// is enough or, before healing, if it has given changes by the time that it is hung up.
func (c *consumer) visit(kind history.Kind, timeout time.Duration, enough func(feed.Line) bool) history.Op {
	c.node = c.intN(c.Nodes)
	op, _ := c.perform(kind, timeout, func(ctx context.Context, op *history.Op) error {
		op.Afresh = c.since == ""
		err := c.Feeds(ctx, c.node, c.request(c.since), func(line feed.Line) error {
			recorded, err := db.LineOf(line)
			op.Lines, c.since = append(op.Lines, recorded), line.String()
			if err == nil && enough(line) {
				return errEnough
			}
			return err
		})
		fed := slices.ContainsFunc(op.Lines, func(line history.Line) bool { return len(line.Changes) > 0 })
		if errors.Is(err, errEnough) || (kind == history.Follow && fed && ctx.Err() != nil) {
			return nil
		}
		return err
	})
	return op
}

// catchUp reads on until the consumer has passed the time at which a new feed starts.
// Seats may still be changing hands, so like a scan it gets until Settle, and only its last try is final.
func (c *consumer) catchUp() {
	var now hlc.Timestamp
	var tries []history.Op
	c.retry(func() bool {
		if now == 0 {
			_ = c.within(c.Timeout, func(ctx context.Context) error {
				return c.Feeds(ctx, c.intN(c.Nodes), c.request(""), func(line feed.Line) error {
					now = line.At
					return errEnough
				})
			})
		}
		if now == 0 {
			return false
		}
		op := c.visit(history.FinalFollow, c.Settle/2, func(line feed.Line) bool { return !line.More() && line.At >= now })
		tries = append(tries, op)
		return op.Outcome == history.OK
	})
	for i, op := range tries {
		if i < len(tries)-1 {
			op.Kind = history.Follow
		}
		c.add(op)
	}
}
