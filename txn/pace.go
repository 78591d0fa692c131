package txn

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
)

// A commit ends once a majority has logged it, which is long before every store has absorbed it. A run of
// huge entries would so fill the stores' buffers, and each loop would then stop with small commits behind it.
// So such an entry waits here, where it holds up nothing small, until its group's nodes have no backlog.

// pacePatience is the longest that a slow or hung node can delay a huge entry.
const pacePatience = time.Second

var absorbCall = peer.Method[struct{}, struct{}]{Name: "txn.absorb", Lane: peer.Calls}

// pacer keeps huge entries to the pace of the slowest store that must take them.
type pacer struct{ reader *Reader }

func (p pacer) serveAbsorb(ctx context.Context, _ peer.NodeID, _ struct{}) (struct{}, error) {
	return struct{}{}, p.reader.host.Absorb(ctx)
}

func (p pacer) await(ctx context.Context, roots []entity.Key) {
	if len(roots) == 0 {
		return
	}
	defer calltrace.Begin(ctx).End(calltrace.Admission)
	r := p.reader
	var holders []peer.NodeID
	for _, root := range roots {
		holders = append(holders, r.Holders(root)...)
	}
	slices.Sort(holders)
	holders = slices.Compact(holders)
	patient, cancel := r.sched.WithTimeout(context.Background(), min(pacePatience, r.sched.Remaining(ctx)/4))
	defer cancel()
	_ = sched.Parallel(r.sched, len(holders), func(i int) error { // The entry goes ahead whatever they say.
		_, err := absorbCall.Call(patient, r.endpoint, holders[i], struct{}{})
		return err
	})
}

// hugeGroups returns those to which the mutations write more than the whole budget of bytes. Each will be one entry.
func hugeGroups(mutations []entity.Mutation) (roots []entity.Key) {
	written := map[entity.Key]int{}
	for i := range mutations {
		m := &mutations[i]
		root := m.Key.Root()
		before := written[root]
		written[root] = before + m.Size() + m.IndexBytes()
		if before <= byteLimit.Size && written[root] > byteLimit.Size {
			roots = append(roots, root)
		}
	}
	return roots
}
