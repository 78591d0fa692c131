package kindredtest

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/placement"
)

// SetTTL has the entities of a kind deleted once the time in a property, and then an offset, have passed.
// The offset is cut to whole seconds. Like an index, a policy applies to every project and outlasts a reset.
func (c *Cluster) SetTTL(kind, property string, offset time.Duration) {
	c.do(func(ctx context.Context) error {
		return c.cluster.SetTTL(ctx, placement.TTLPolicy{Kind: kind, Property: property, OffsetSeconds: int64(offset / time.Second)})
	})
}

// RemoveTTL removes a kind's policy. It takes three seconds, after which the policy deletes nothing more.
func (c *Cluster) RemoveTTL(kind string) {
	c.do(func(ctx context.Context) error { return c.cluster.RemoveTTL(ctx, kind) })
}

// AdvanceTTL moves forward the time by which TTL judges entities, and no other clock. It returns
// once those that expired over a second before that time are deleted. A reset brings the time back.
func (c *Cluster) AdvanceTTL(by time.Duration) {
	c.do(func(ctx context.Context) error { return c.cluster.AdvanceTTL(ctx, c.scope, by) })
}
