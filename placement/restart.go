package placement

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/raftgroup"
)

// EndEpochs returns once some slots have later epochs than in a layout, or ctx has ended. A node that has crashed
// asks for that, so that no seat takes in an entry which it sent and then lost.
func (m *Member) EndEpochs(ctx context.Context, slots []int, under raftgroup.Layout) {
	const pause = 50 * time.Millisecond
	for len(slots) > 0 {
		_, err := m.updateSoon(ctx, func(c *Catalog) error { return c.endEpochs(slots, under) })
		if err == nil || sched.Sleep(ctx, m.sched, pause) != nil {
			return
		}
	}
}

func (c *Catalog) endEpochs(slots []int, under raftgroup.Layout) error {
	err := ErrUnchanged
	for _, i := range slots {
		if s := &c.Slots[i]; s.Epoch == under[i].Epoch {
			s.Epoch, err = c.Version, nil
		}
	}
	return err
}
