package seatcopy

import (
	"context"
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
)

// answerTime is far more than any call of a copy needs, since each is for one page or one sync.
const answerTime = 20 * time.Second

var errSilent = dberr.Sentinel(dberr.Unavailable, "seatcopy.silent", "its disk may be stuck")

// ask makes a call, and does not wait long for a node that only seems to be up. A disk
// that hangs stops no heartbeat, and all of this node's other moves are waiting meanwhile.
func ask[Request, Reply any](ctx context.Context, n *Node, call peer.Method[Request, Reply], to peer.NodeID, req Request) (Reply, error) {
	asking, cancel := n.Sched.WithTimeout(ctx, answerTime)
	defer cancel()
	reply, err := call.Call(asking, n.Endpoint, to, req)
	if err != nil && asking.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("node %s is up, but has not answered for %v: %w", to, answerTime, errSilent)
	}
	return reply, err
}
