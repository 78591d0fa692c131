package jepsen

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// changeFactors takes a cluster to each replication factor in turn, resting before each. It outlasts any faults.
func changeFactors(ctx context.Context, addrs []string, factors []int, rest time.Duration) error {
	for _, factor := range factors {
		if err := sched.Sleep(ctx, sched.Real{}, rest); err != nil {
			return err
		}
		if err := reachFactor(ctx, addrs, factor); err != nil {
			return err
		}
	}
	return nil
}

func reachFactor(ctx context.Context, addrs []string, factor int) error {
	const pause, callTime = 100 * time.Millisecond, time.Second
	method, body := http.MethodPatch, any(opsapi.SettingsChange{Factor: &factor})
	for turn := 0; ; turn++ {
		calling, cancel := context.WithTimeout(ctx, callTime)
		now, err := dial.Call[opsapi.Settings](calling, dial.Target{Addr: addrs[turn%len(addrs)]}, method, opsapi.SettingsPath, body)
		cancel()
		if err == nil && now.Factor == factor {
			if now.SlotsResizing == 0 {
				return nil
			}
			method, body, err = http.MethodGet, struct{}{}, fmt.Errorf("%d slots are left", now.SlotsResizing)
		}
		if sched.Sleep(ctx, sched.Real{}, pause) != nil {
			return fmt.Errorf("the cluster did not reach replication factor %d: %w", factor, cmp.Or(err, ctx.Err()))
		}
	}
}
