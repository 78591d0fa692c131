package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

func TestFoundersMakeOneClusterAndALaterNodeJoinsIt(t *testing.T) {
	simulate(t, func(r *rig) {
		joiner := r.add(3)
		r.ok(joiner.Await(r.ctx, 1))
		for i, n := range r.nodes {
			if c, err := n.Latest(r.ctx); err != nil || c.Cluster != joiner.Catalog().Cluster || len(c.Nodes) != 4 {
				t.Errorf("node %d has %+v, with %v", i, c, err)
			}
		}
		if joiner.Inheriting() == nil || r.nodes[0].Inheriting() != nil {
			t.Errorf("at first the joiner waits for %v, and a founder for %v", joiner.Inheriting(), r.nodes[0].Inheriting())
		}
		r.until("moves are planned for the joiner", func() bool { return len(joiner.Catalog().placesFor(joiner.endpoint.ID())) > 0 })
	})
}

func TestANodeWithNoClusterSaysWhyAndChangesNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		for i := range r.nodes {
			r.network.Sever(i, 3)
		}
		alone := r.add(0)
		r.until("it has tried", func() bool { return alone.Obstacle() != nil })
		if _, err := alone.Latest(r.ctx); !dberr.Is(err, dberr.Unavailable) || alone.Catalog() != nil {
			t.Errorf("got %v, and the catalog %v", err, alone.Catalog())
		}
	})
}

func TestAnUpdateIsRunAgainIfARivalCameFirst(t *testing.T) {
	simulate(t, func(r *rig) {
		runs := 0
		c, err := r.nodes[0].Update(r.ctx, func(c *Catalog) error {
			runs++
			r.ok(r.nodes[1].member.RaiseIDFloor(r.ctx, 100))
			c.IDFloor++
			return nil
		})
		r.ok(err)
		if runs != 2 || c.IDFloor != 101 || r.nodes[0].Catalog().Version != c.Version {
			t.Errorf("after %d runs the floor is %d, in version %d", runs, c.IDFloor, c.Version)
		}
	})
}

func TestTheFloorOnlyRisesAndEveryNodeKeepsIt(t *testing.T) {
	simulate(t, func(r *rig) {
		r.ok(r.nodes[0].member.RaiseIDFloor(r.ctx, 100))
		r.ok(r.nodes[0].member.RaiseIDFloor(r.ctx, 50))
		r.killLast()
		if _, stored, err := readIdentity(r.nodes[2].disk); err != nil || stored.IDFloor != 100 {
			t.Errorf("another node has stored %+v, with %v", stored, err)
		}
	})
}

func TestANodeIsTakenForDeadOnlyOnceItIsOverdue(t *testing.T) {
	simulate(t, func(r *rig) {
		id := r.killLast()
		dead := func() bool { return r.nodes[0].Catalog().Node(id).Dead }
		r.world.Sleep(50 * time.Second)
		if dead() {
			t.Error("it was given up too soon")
		}
		r.until("it is given up", dead)
		r.ok(r.start(2, 3))
		r.until("it is taken back", func() bool { return !dead() })
	})
}

func TestANodeThatIsCutOffFindsNobodyOverdue(t *testing.T) {
	s := &steward{deadAfter: time.Minute, heardAt: map[peer.NodeID]time.Duration{1: 0}}
	nobody := func(peer.NodeID) bool { return false }
	for _, c := range []struct {
		now    time.Duration
		cutOff bool
		want   health
	}{{time.Hour, true, silent}, {time.Hour + 10*time.Second, false, down}, {2 * time.Hour, false, overdue}} {
		if got := s.survey([]peer.NodeID{1}, nobody, c.cutOff, c.now)[1]; got != c.want {
			t.Errorf("at %v the health is %d, want %d", c.now, got, c.want)
		}
	}
}

func TestANodeBindsItselfToOneFounderAndOneCluster(t *testing.T) {
	o := &offers{self: 1, wake: sched.Real{}.NewSignal()}
	if o.pledge(2, 0) != nil || o.pledge(3, pledgeTime-1) == nil || o.pledge(3, pledgeTime) != nil {
		t.Error("a pledge must stand for its time, and no longer")
	}
	us := []Node{{ID: 1}}
	if o.add(&Catalog{Cluster: 7, Version: 9}) || !o.add(&Catalog{Cluster: 8, Version: 2, Nodes: us}) || o.add(&Catalog{Cluster: 7, Version: 9, Nodes: us}) {
		t.Error("only the first cluster that names the node must be taken")
	}
	o.add(&Catalog{Cluster: 8, Version: 1, Nodes: us})
	if o.newest().Version != 2 || o.pledge(3, pledgeTime) == nil {
		t.Error("a node with a catalog must neither go back, nor found another cluster")
	}
}

func TestAnotherClusterIsAProblemOnlyAtAMembersAddress(t *testing.T) {
	c := founded(3, 3)
	c.Cluster = 7
	for i := range c.Nodes {
		c.Nodes[i].PeerAddr = fmt.Sprint("node", i)
	}
	for name, want := range map[string]struct {
		running            []peer.Member
		problems, warnings int
	}{
		"a neighbour":     {[]peer.Member{{ID: 9, Cluster: 8, PeerAddr: "elsewhere"}}, 0, 1},
		"a usurper":       {[]peer.Member{{ID: 9, Cluster: 8, PeerAddr: "node1"}}, 1, 0},
		"one empty disk":  {[]peer.Member{{ID: 9, PeerAddr: "node1"}}, 0, 0},
		"two empty disks": {[]peer.Member{{ID: 9, PeerAddr: "node1"}, {ID: 10, PeerAddr: "node2"}}, 1, 0},
	} {
		if got := c.judgeCompany(want.running, func(id peer.NodeID) bool { return id == 1 }); len(got.Problems) != want.problems || len(got.Warnings) != want.warnings {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
