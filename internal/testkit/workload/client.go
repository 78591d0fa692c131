package workload

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// client does one operation at a time. It keeps to one node, so that a node that
// hangs holds up only its own clients.
type client struct {
	*run
	id, node int
	// timeout, if set, bounds its operations in place of the run's.
	timeout time.Duration
}

// action is the body of an operation. It notes in op what it reads and writes, and
// sets op.Outcome if its error may hide a write.
type action func(ctx context.Context, op *history.Op) error

// perform runs an action, and returns the operation without recording it.
func (c *client) perform(kind history.Kind, timeout time.Duration, act action) (history.Op, error) {
	op := history.Op{Client: c.id, Node: c.node, Kind: kind, Outcome: history.Failed, Invoke: c.stamp()}
	err := c.within(timeout, func(ctx context.Context) error { return act(ctx, &op) })
	op.Complete = c.stamp()
	if err == nil {
		op.Outcome = history.OK
	} else {
		op.Error = describe(err)
	}
	return op, err
}

// do runs an action and records it.
func (c *client) do(kind history.Kind, act action) history.Op {
	op, err := c.perform(kind, cmp.Or(c.timeout, c.Timeout), act)
	c.add(op)
	if err != nil && !dberr.Is(err, dberr.Aborted) {
		c.sleep(5 * c.Pause) // A dead node refuses at once, and would flood the history.
	}
	return op
}

func describe(err error) string {
	return fmt.Sprintf("%s: %v", codes.Code(dberr.From(err).Kind), err)
}

// via picks the node for a later call of a transaction: now and then, any other.
func (c *client) via() int {
	if c.intN(16) == 0 {
		return c.intN(c.Nodes)
	}
	return c.node
}

// read records a strong read of keys that the cluster reads at one instant.
func (c *client) read(keys ...string) {
	c.do(history.Read, func(ctx context.Context, op *history.Op) (err error) {
		op.Reads, err = c.DB.Get(ctx, c.node, keys)
		return err
	})
}

// readByTag notes a global query in op, as a read of the keys that may have the tag.
func (c *client) readByTag(ctx context.Context, from db.Reader, op *history.Op, tag string, keys []string) error {
	op.Tag = tag
	found, err := from.Query(ctx, c.node, db.Query{Kind: c.kind, Tag: tag})
	if err == nil {
		op.Reads = fill(keys, found)
	}
	return err
}

// queryTag records a strong global query.
func (c *client) queryTag(tag string, keys []string) {
	c.do(history.Query, func(ctx context.Context, op *history.Op) error { return c.readByTag(ctx, c.DB, op, tag, keys) })
}

// write records one sending of a commit with no transaction.
func (c *client) write(verb db.Verb, entities ...history.Entity) history.Op {
	return c.do(history.Write, func(ctx context.Context, op *history.Op) error {
		op.Writes = entities
		allocated, err := c.DB.Write(ctx, c.node, mutations(verb, entities))
		if err != nil {
			op.Outcome = writeOutcome(err)
			return err
		}
		complete(op.Writes, allocated)
		return nil
	})
}

// writeOutcome is what an error promises about a commit with no transaction.
// Clients resend on Unavailable, so a node may say that only if nothing was proposed.
func writeOutcome(err error) history.Outcome {
	switch dberr.From(err).Kind {
	case dberr.Aborted, dberr.Unavailable, dberr.Exhausted, dberr.Invalid, dberr.Exists:
		return history.Failed
	default:
		return history.Unknown
	}
}

func mutations(verb db.Verb, entities []history.Entity) []db.Mutation {
	changes := make([]db.Mutation, len(entities))
	for i, e := range entities {
		changes[i] = db.Mutation{Verb: verb, Entity: e}
	}
	return changes
}

// complete gives allocated keys, in order, to the entities that were waiting for them.
func complete(entities []history.Entity, allocated []string) {
	for i := range entities {
		if incomplete(entities[i].Key) && len(allocated) > 0 {
			entities[i].Key, allocated = allocated[0], allocated[1:]
		}
	}
}

func incomplete(key string) bool { return strings.HasSuffix(key, "/") }

// fill turns a query's results into a read of keys, in which the others were absent.
// Results that no key asked for come last, for the checker to find.
func fill(keys []string, found []history.Entity) []history.Entity {
	reads := make([]history.Entity, len(keys))
	unfilled := make(map[string]int, len(keys))
	for i, key := range keys {
		reads[i].Key, unfilled[key] = key, i
	}
	for _, e := range found {
		if i, ok := unfilled[e.Key]; ok {
			reads[i] = e
			delete(unfilled, e.Key)
		} else {
			reads = append(reads, e)
		}
	}
	return reads
}
