package faultport

import (
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

type stoppedClock struct{ sched.Real }

func (stoppedClock) Wall() time.Time { return time.Unix(1000, 0) }

type recorder struct {
	peer.Network
	reached []peer.NodeID
}

func (r *recorder) Start(peer.Member, peer.Receiver) error     { return nil }
func (r *recorder) Close() error                               { return nil }
func (r *recorder) Send(to peer.NodeID, _ peer.Lane, _ []byte) { r.reached = append(r.reached, to) }

func TestOrdersCutLinksAndMoveTheClock(t *testing.T) {
	ports, err := procs.ClaimPorts()
	if err != nil {
		t.Fatal(err)
	}
	defer ports.Release()
	const self = 1<<64 - 1
	inner := &recorder{}
	clock, network, err := Wrap(ports.Addr(1), stoppedClock{}, inner)
	if err != nil {
		t.Fatal(err)
	}
	if err := network.Start(peer.Member{ID: self}, nil); err != nil {
		t.Fatal(err)
	}
	defer network.Close()

	for _, step := range []struct {
		orders  Orders
		wall    int64
		reached []peer.NodeID
	}{
		{Orders{-time.Minute, map[peer.NodeID]shaped.Fault{2: shaped.Cut}}, 940, []peer.NodeID{3}},
		{Orders{0, map[peer.NodeID]shaped.Fault{2: {}}}, 1000, []peer.NodeID{2, 3}},
	} {
		if id, err := Send(t.Context(), ports.Addr(1), step.orders); err != nil || id != self {
			t.Fatalf("got node %v and error %v", id, err)
		}
		inner.reached = nil
		network.Send(2, peer.Calls, nil)
		network.Send(3, peer.Calls, nil)
		if wall := clock.Wall().Unix(); wall != step.wall || !slices.Equal(inner.reached, step.reached) {
			t.Errorf("after %+v the clock reads %d and frames reach %v", step.orders, wall, inner.reached)
		}
	}
}

func TestOnlyLoopbackIsAccepted(t *testing.T) {
	// Wrap binds nothing; only Start would.
	for _, addr := range []string{":7000", "0.0.0.0:7000", "127.0.0.1"} {
		if _, _, err := Wrap(addr, sched.Real{}, &recorder{}); err == nil {
			t.Errorf("%q was accepted", addr)
		}
	}
}
