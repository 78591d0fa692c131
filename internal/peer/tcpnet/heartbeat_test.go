package tcpnet

import (
	"sync/atomic"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

func TestHeartbeatsPassAFrameThatIsSlowToHandle(t *testing.T) {
	first := listen(t, 1, Config{})
	var ends []*peer.Endpoint
	for _, n := range []*node{first, listen(t, 2, joining(first))} {
		e := peer.NewEndpoint(peer.Member{ID: n.id, Cluster: 7}, n.Network, sched.Real{}, hlc.New(sched.Real{}))
		if err := e.Start(); err != nil {
			t.Fatal(err)
		}
		e.SetPeers([]peer.NodeID{1, 2})
		defer e.Close()
		ends = append(ends, e)
	}
	sender, applier := ends[0], ends[1]
	var applying atomic.Bool
	applied := make(chan struct{})
	defer close(applied)
	applier.OnGroups(func(peer.NodeID, []byte) {
		applying.Store(true)
		<-applied
	})
	eventually(t, "the frame is being handled", func() bool {
		sender.SendGroups(2, peer.Replication, peer.NewFrame(0))
		return applying.Load()
	})
	sender.UpdateVitals(func(v *peer.Vitals) { v.Catalog = 42 })
	eventually(t, "a later heartbeat is heard", func() bool { return applier.Up(1) && applier.Vitals(1).Catalog == 42 })
}
