package memnet_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/memnet"
)

func start(t *testing.T, hub *memnet.Hub, id peer.NodeID, receive peer.Receiver) *memnet.Network {
	t.Helper()
	n := hub.NewNetwork()
	if err := n.Start(peer.Member{ID: id}, receive); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestNodeRestartsUnderItsID(t *testing.T) {
	var hub memnet.Hub
	var got []string
	record := func(from peer.NodeID, lane peer.Lane, frame []byte) {
		got = append(got, fmt.Sprintf("%d %d %s", from, lane, frame))
	}
	a, b := start(t, &hub, 1, record), start(t, &hub, 2, record)
	if err := hub.NewNetwork().Start(peer.Member{ID: 2}, record); err == nil {
		t.Error("two nodes ran under one ID")
	}
	a.Send(2, peer.Calls, []byte("before"))
	b.Close()
	a.Send(2, peer.Calls, []byte("while down"))
	again := start(t, &hub, 2, record)
	b.Send(1, peer.Calls, []byte("from the closed run"))
	b.Close()
	a.Send(2, peer.Bulk, []byte("after"))
	if want := []string{"1 1 before", "1 2 after"}; !slices.Equal(got, want) {
		t.Errorf("delivered %q, want %q", got, want)
	}
	again.Announce(peer.Member{ID: 2, Zone: "b"})
	if want := []peer.Member{{ID: 1}, {ID: 2, Zone: "b"}}; !slices.Equal(a.Members(), want) {
		t.Errorf("members are %v, want %v", a.Members(), want)
	}
}

func TestCloseWaitsForAReceiverThatSends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hub memnet.Hub
		var a, b *memnet.Network
		release := make(chan struct{})
		a = start(t, &hub, 1, func(peer.NodeID, peer.Lane, []byte) {})
		b = start(t, &hub, 2, func(peer.NodeID, peer.Lane, []byte) {
			<-release
			a.Send(2, peer.Calls, nil)
		})
		go a.Send(2, peer.Calls, nil)
		synctest.Wait()
		var closed atomic.Bool
		go func() { closed.Store(b.Close() == nil) }()
		synctest.Wait()
		if closed.Load() {
			t.Error("Close returned while the receiver ran")
		}
		close(release)
		synctest.Wait()
		if !closed.Load() {
			t.Error("Close did not return")
		}
	})
}
