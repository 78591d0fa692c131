package shaped_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/memnet"
	"github.com/kindred-db/kindred/internal/peer/shaped"
)

// pair is nodes 1 and 2, and a record of what they receive and when.
type pair struct {
	a, b *shaped.Network
	mu   sync.Mutex
	got  []string
}

// withPair runs a test on a fake clock, which also fails if a task is left behind.
func withPair(t *testing.T, linkDelay time.Duration, test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		var hub memnet.Hub
		p, began := &pair{}, time.Now()
		start := func(id peer.NodeID) *shaped.Network {
			n := shaped.Wrap(hub.NewNetwork(), sched.Real{}, linkDelay)
			err := n.Start(peer.Member{ID: id}, func(_ peer.NodeID, _ peer.Lane, frame []byte) {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.got = append(p.got, fmt.Sprintf("%.8s at %v", frame, time.Since(began)))
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { n.Close() })
			return n
		}
		p.a, p.b = start(1), start(2)
		test(t, p)
	})
}

func (p *pair) settled() []string {
	time.Sleep(time.Hour)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.got
}

func (p *pair) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := p.settled(); !slices.Equal(got, want) {
		t.Errorf("delivered %q, want %q", got, want)
	}
}

func TestLinkDelaySparesCallsAndKeepsOrder(t *testing.T) {
	withPair(t, time.Second, func(t *testing.T, p *pair) {
		p.a.Send(2, peer.Replication, []byte("first"))
		p.a.Send(2, peer.Calls, []byte("call"))
		time.Sleep(time.Millisecond)
		p.a.Send(2, peer.Bulk, []byte("bulk"))
		p.a.SetLinkDelay(0)
		p.a.Send(2, peer.Replication, []byte("second"))
		p.expect(t, "call at 0s", "first at 1s", "second at 1s", "bulk at 1.001s")
	})
}

func TestFaultsActInOneDirection(t *testing.T) {
	withPair(t, 0, func(t *testing.T, p *pair) {
		p.a.Set(shaped.To, 2, shaped.Cut)
		p.a.Send(2, peer.Calls, []byte("lost"))
		p.b.Send(1, peer.Calls, []byte("back"))
		p.a.Set(shaped.From, 2, shaped.Fault{Delay: time.Second})
		p.b.Send(1, peer.Calls, []byte("slow"))
		p.a.Set(shaped.From, 2, shaped.Cut)
		p.b.Send(1, peer.Calls, []byte("lost"))
		p.a.Heal()
		p.a.Send(2, peer.Calls, []byte("healed"))
		p.expect(t, "back at 0s", "healed at 0s", "slow at 1s")
	})
}

func TestLossDropsItsShare(t *testing.T) {
	withPair(t, 0, func(t *testing.T, p *pair) {
		p.a.Set(shaped.To, 2, shaped.Fault{Loss: 0.25})
		for range 10_000 {
			p.a.Send(2, peer.Calls, nil)
		}
		if got := len(p.settled()); got < 7000 || got > 8000 { // eleven standard deviations
			t.Errorf("%d of 10,000 frames arrived, want about 7,500", got)
		}
	})
}

func TestDelayedBytesAreBounded(t *testing.T) {
	withPair(t, time.Second, func(t *testing.T, p *pair) {
		frame := make([]byte, 1<<20)
		for range 1000 {
			p.a.Send(2, peer.Bulk, frame)
		}
		if got := len(p.settled()); got < 64 || got > 128 {
			t.Errorf("%d MiB were held, want 64 to 128", got)
		}
	})
}

func TestCloseDropsDelayedFrames(t *testing.T) {
	withPair(t, 0, func(t *testing.T, p *pair) {
		p.b.Set(shaped.From, 1, shaped.Fault{Delay: time.Second})
		p.a.Send(2, peer.Calls, []byte("late"))
		p.b.Close()
		p.expect(t)
	})
}
