package scenario

import (
	"flag"
	"fmt"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

var countedNodes = flag.Int("nodes", 0, "count the frames and syncs of a cluster of this size")

// TestCounts prints the frames and syncs, over all nodes, of each sort of call: alone, and among 8 clients for each node.
//
//	go test ./test/scenario -run TestCounts -v -nodes 96
func TestCounts(t *testing.T) {
	if *countedNodes == 0 {
		t.Skip("a measurement; give -nodes")
	}
	for _, perNamespace := range []int{0, 1} {
		shape := trial.Shape{Nodes: *countedNodes, Slots: placement.DefaultSlots, SlotsPerNamespace: perNamespace, Settings: lockingRules}
		stage(t, 1, shape, func(s *script) {
			s.heal()
			s.sleep(time.Second)
			c := newCounter(s)
			query := func(options *pb.ReadOptions) func(int) { return func(via int) { s.sum(via, options, nil) } }
			if perNamespace != 0 {
				c.report(t, "confined eventual query", query(eventual))
				c.report(t, "confined strong query", query(strong))
				return
			}
			idle := c.during(func() { s.sleep(time.Second) }).per(shape.Nodes)
			t.Logf("an idle node, each second: %.1f heartbeats, %v", idle.heartbeats, idle)
			c.report(t, "eventual query", query(eventual))
			c.report(t, "strong query", query(strong))
			c.report(t, "get", func(via int) { s.read(via, strong, s.newKey()) })
			c.report(t, "insert", func(via int) { s.put(via, s.newKey(), 1) })
			c.report(t, "transfer", func(via int) {
				a, b := s.newKey(), s.newKey()
				s.must(s.commit(via, s.lock(via, a, b), set(a, 1), set(b, 1)))
			})
		})
	}
}

func (s *script) newKey() *pb.Key {
	s.names++
	return keyOf(named(fmt.Sprint("root-", s.names)))
}

type counts struct{ heartbeats, frames, syncs float64 }

func (c counts) per(n int) counts {
	return counts{c.heartbeats / float64(n), c.frames / float64(n), c.syncs / float64(n)}
}

func (c counts) String() string { return fmt.Sprintf("%.1f frames and %.2f syncs", c.frames, c.syncs) }

type counter struct {
	*script
	counts
}

func newCounter(s *script) *counter {
	c := &counter{script: s}
	s.Network.Filter = func(f sim.Frame) bool {
		if f.Lane == peer.Heartbeats {
			c.heartbeats++
		} else {
			c.frames++
		}
		return true
	}
	for _, m := range s.Machines {
		m.Disk.Steady, m.Disk.OnSync = true, func() { c.syncs++ }
	}
	return c
}

func (c *counter) during(work func()) counts {
	c.counts = counts{}
	work()
	return c.counts
}

func (c *counter) report(t *testing.T, name string, call func(via int)) {
	const loneCalls, clientsEach, callsEach, aftermath = 50, 8, 4, 20 * time.Millisecond
	nodes := len(c.Machines)
	lone := c.during(func() {
		for range loneCalls {
			call(c.World.Rand.IntN(nodes))
			c.sleep(aftermath)
		}
	})
	crowd := c.during(func() {
		c.together(nodes*clientsEach, func(i int) {
			for range callsEach {
				call(i % nodes)
			}
		})
		c.sleep(aftermath)
	})
	t.Logf("%s: alone %v; under load %v", name, lone.per(loneCalls), crowd.per(nodes*clientsEach*callsEach))
}
