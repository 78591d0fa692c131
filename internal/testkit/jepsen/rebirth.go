package jepsen

import (
	"context"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
	"github.com/kindred-db/kindred/placement"
)

// setTTL gives the workload rebirth its policy.
func setTTL(ctx context.Context, addr string) error {
	policy := placement.TTLPolicy{Kind: workload.RebirthKind, Property: db.ExpiryProperty}
	_, err := dial.Call[struct{}](ctx, dial.Target{Addr: addr}, http.MethodPost, opsapi.TTLPath, policy)
	return err
}

// keepPurging begins a purge through each node in turn until stop is called, so that empty groups are reclaimed at once.
func keepPurging(addrs []string) (stop func()) {
	const interval = 700 * time.Millisecond
	tasks, turn := sched.NewTasks(sched.Real{}), 0
	tasks.Every(interval, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, interval)
		defer cancel()
		turn++
		// Under faults many fail.
		_, _ = dial.Call[opsapi.PurgeStatus](ctx, dial.Target{Addr: addrs[turn%len(addrs)]}, http.MethodPost, opsapi.PurgePath, struct{}{})
	})
	return tasks.Stop
}
