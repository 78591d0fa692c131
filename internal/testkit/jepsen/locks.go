package jepsen

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// awaitNoLocks waits until a healed cluster has recovered every transaction. Asking prompts nothing.
func awaitNoLocks(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	locked := func(n opsapi.NodeStatus) bool { return n.Figures != nil && n.Locks > 0 }
	for {
		status, err := dial.Call[opsapi.Status](ctx, dial.Target{Addr: addr}, http.MethodGet, opsapi.StatusPath, struct{}{})
		if err == nil && status.SlotsUnavailable == 0 && !slices.ContainsFunc(status.Nodes, locked) {
			return nil
		}
		if ended := sched.Sleep(ctx, sched.Real{}, 50*time.Millisecond); ended != nil {
			return fmt.Errorf("wait for the last locks to go: %w", cmp.Or(err, ended))
		}
	}
}
