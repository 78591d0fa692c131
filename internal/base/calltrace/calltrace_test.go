package calltrace

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitsSideBySideCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, trace := Start(t.Context())
		first, second, other := Begin(ctx), Begin(ctx), Begin(ctx)
		time.Sleep(time.Second)
		first.End(Peer)
		time.Sleep(time.Second)
		second.End(Peer)
		time.Sleep(time.Second)
		other.End(Lock)
		later := Begin(ctx)
		time.Sleep(5 * time.Second)
		later.End(Peer)
		if got, want := maps.Collect(trace.Waits), map[Stage]time.Duration{Peer: 7 * time.Second, Lock: 3 * time.Second}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
