package server

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// WindDown closes the client port, and waits until the node's transactions or ctx have ended. A proxy turns to
// the other nodes, which forward those transactions' calls, so a restart need abort none. Close must follow.
func (s *Server) WindDown(ctx context.Context) {
	const lookEvery = 10 * time.Millisecond
	_ = s.api.Close() // Close gets the same error.
	for s.canFinishATransaction() {
		if sched.Sleep(ctx, sched.Real{}, lookEvery) != nil {
			return
		}
	}
}

func (s *Server) canFinishATransaction() bool {
	catalog := s.Node.Cluster.Catalog()
	return catalog != nil && len(s.Node.Endpoint.Live(catalog.Active())) > 1 && s.Node.Coordinator.Transactions.AnyUnfinished()
}
