package placement

import (
	"context"
	"testing"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// A node with no cluster awaits one for every request, and may do so for days.
func TestAwaitThatGivesUpLeavesNothingBehind(t *testing.T) {
	cl := &Cluster{Config: Config{Sched: sched.Real{}}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := cl.Await(ctx, 1); err == nil || len(cl.awaiting) > 0 {
		t.Errorf("got %v, and %d waiters are kept", err, len(cl.awaiting))
	}
}
