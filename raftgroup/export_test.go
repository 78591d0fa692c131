package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup/internal/cut"
)

// HoldFor acts on the first round of a cut that is never closed or, given no time, on its second.
// It returns what the node answers for.
func (h *Host) HoldFor(ctx context.Context, d time.Duration) (applied hlc.Timestamp, err error) {
	err = h.loop.Do(ctx, func() error {
		h.onCutRequest(h.seats.Self(), &cut.Request{Above: h.config.Clock.Now(), Hold: d})
		applied = h.holds.Applied()
		return nil
	})
	return applied, err
}
