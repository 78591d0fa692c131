package trial

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// churnIndexes declares and deletes composite indexes on the workload's data until
// ctx ends, so that builds meet writes, crashes and state transfers. Settle audits their rows.
func (c *Cluster) churnIndexes(ctx context.Context, s sched.Scheduler) {
	w := c.World
	columns := []index.Property{{Name: "tag"}, {Name: "head"}, {Name: "head", Descending: true}, {Name: entity.KeyProperty, Descending: true}}
	for sched.Sleep(ctx, s, w.Between(0, 1500*time.Millisecond)) == nil {
		m := pick(w, c.Machines...)
		kinds := kindsOn(m.Disk)
		if m.Node == nil || m.Node.Cluster.Catalog() == nil || len(kinds) == 0 {
			continue
		}
		n, deletes := m.Node, w.Chance(0.25)
		d := index.Definition{Kind: pick(w, kinds...), Ancestor: w.Chance(0.3), Properties: []index.Property{pick(w, columns[:3]...), pick(w, columns...)}}
		// A change may fail under faults. Whatever the catalog ends up with must be built.
		m.Process.Go(func() {
			if declared := n.Cluster.Catalog().Indexes.Declared; deletes && len(declared) > 0 {
				_, _ = n.Indexes.Delete(ctx, declared[0].ID)
			} else {
				_, _ = n.Indexes.Declare(ctx, d)
			}
		})
	}
}

// kindsOn returns the kind of each of the clients' entities.
func kindsOn(disk kv.Reader) (kinds []string) {
	_ = kv.Scan(disk, kv.Entities.Key(""), func(row, _ []byte) error { // Memory cannot fail.
		if key := entity.Key(row[1:]); key.Partition().Project != "" {
			kinds = append(kinds, key.Kind())
		}
		return nil
	})
	return kinds
}
