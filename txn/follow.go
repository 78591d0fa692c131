package txn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// followTime is how long a read goes on looking for a slot that is on the move.
const followTime = 3 * time.Second

// FollowSeats runs a read that chooses its nodes, and runs it again if it fails while seats are changing hands.
// Nodes hear of a change at different moments, and for a moment nobody holds a slot of one seat.
func (r *Reader) FollowSeats(ctx context.Context, read func() error) error {
	const shortestPause, longestPause = 2 * time.Millisecond, 100 * time.Millisecond
	for pause, waited := shortestPause, time.Duration(0); ; pause, waited = min(2*pause, longestPause), waited+pause {
		before := r.host.Holdings()
		err := read()
		if !dberr.Is(err, dberr.Unavailable) || waited >= followTime || !r.seatsMayExplain(err, before) || sched.Sleep(ctx, r.sched, pause) != nil {
			return err
		}
	}
}

func (r *Reader) seatsMayExplain(failure error, before *raftgroup.Holdings) bool {
	now := r.host.Holdings()
	return errors.Is(failure, raftgroup.ErrNotHeld) || now != before || slices.ContainsFunc(now.Layout, func(s raftgroup.Slot) bool {
		needed := s.Filling.Seat != 0 && !s.HasMajority(func(peer.NodeID) bool { return true })
		return needed && r.endpoint.Up(s.Node(s.Filling.Seat))
	})
}
