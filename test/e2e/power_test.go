package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/memnet"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/crashdisk"
	"github.com/kindred-db/kindred/placement"
)

// powered is a network that falls silent with the power. The disks are copied one
// after another, and no node must hear what another did after its copy was made.
type powered struct {
	peer.Network
	out *atomic.Bool
}

func (p powered) Send(to peer.NodeID, lane peer.Lane, frame []byte) {
	if !p.out.Load() {
		p.Network.Send(to, lane, frame)
	}
}

// powerOn runs a node on each disk, until the function that it returns is called.
func powerOn(t *testing.T, disks []*crashdisk.Disk, out *atomic.Bool) (addrs []string, stop func()) {
	t.Helper()
	var hub memnet.Hub
	var servers []*server.Server
	var engines []kv.Engine
	log := slog.New(slog.DiscardHandler)
	for i, disk := range disks {
		engine, err := kv.OpenPebble("/data", kv.PebbleOptions{FS: disk, CacheSize: 8 << 20, Logger: log})
		check(t, err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		s, err := server.Start(listener, server.Config{Node: node.Config{
			Engine: engine, Network: powered{hub.NewNetwork(), out}, Sched: sched.Real{}, Log: log, Settings: placement.DefaultSettings(),
			Self: peer.Member{PeerAddr: fmt.Sprint("node-", i), Founders: len(disks), Factor: len(disks)},
		}})
		check(t, err)
		servers, engines, addrs = append(servers, s), append(engines, engine), append(addrs, s.Addr)
	}
	for _, s := range servers {
		clustertest.Eventually(t, s.Node.Ready)
	}
	return addrs, func() {
		for i, s := range servers {
			check(t, errors.Join(s.Close(), engines[i].Close()))
		}
	}
}

func TestPowerLossOnPebbleLosesNothing(t *testing.T) {
	t.Parallel()
	disks := []*crashdisk.Disk{crashdisk.New(), crashdisk.New(), crashdisk.New()}
	var l ledger
	// A disk may have written none of what was not synced, or some blocks of it.
	for round, unsyncedKept := range []int{0, 50, 0} {
		var out atomic.Bool
		addrs, stop := powerOn(t, disks, &out)
		clients := connect(t, addrs...)
		l.audit(t, clients)
		var acknowledged int
		l.writeUntil(t, clients, func() {
			acknowledged = l.size()
			out.Store(true)
			for i, disk := range disks {
				disks[i] = disk.Tear(unsyncedKept, rand.New(rand.NewPCG(uint64(round), uint64(i))))
			}
		})
		l.keys = l.keys[:acknowledged]
		stop()
	}
	addrs, stop := powerOn(t, disks, new(atomic.Bool))
	defer stop()
	l.audit(t, connect(t, addrs...))
}
