package placement

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// A cluster is made once. The founder with the lowest ID asks each of the others
// to confirm, at first hand, that it is empty and is pledged to no other. Then
// it stores the first catalog and tells them. A node that sees any cluster
// joins that one and founds nothing.

var (
	pledgeCall  = peer.Method[charter, struct{}]{Name: "cluster.pledge", Lane: peer.Calls, Open: true}
	foundedCall = peer.Method[*Catalog, struct{}]{Name: "cluster.founded", Lane: peer.Calls, Open: true}
	joinCall    = peer.Method[peer.Member, *Catalog]{Name: "cluster.join", Lane: peer.Calls, Open: true}
)

// charter is what the founders must agree on, beyond what gossip carries, because it can never be changed.
type charter struct {
	SlotsPerNamespace int `json:"SlotsPerNamespace,omitzero"`
}

// seek finds this node a cluster. Then, for a while, it checks that the nodes around are of that cluster.
func (cl *Cluster) seek(ctx context.Context) {
	const longestPause, reportEvery, checkFor = 100 * time.Millisecond, 5 * time.Second, 10 * time.Second
	reportAt := cl.sched.Now() + time.Second
	for pause := time.Millisecond; cl.offers.newest() == nil; pause = min(2*pause, longestPause) {
		err := cl.foundOrJoin(ctx)
		if dberr.Is(err, dberr.Precondition) {
			cl.config.Fail(err)
			return
		}
		cl.obstacle.Store(&err)
		if err != nil && cl.sched.Now() >= reportAt {
			cl.log.Info("no cluster yet: " + err.Error())
			reportAt = cl.sched.Now() + reportEvery
		}
		if sched.Sleep(ctx, cl.sched, pause) != nil {
			return
		}
	}
	for until := cl.sched.Now() + checkFor; cl.sched.Now() < until && sched.Sleep(ctx, cl.sched, longestPause) == nil; {
		if err := checkCompany(cl.offers.newest().Cluster, cl.endpoint.ID(), cl.endpoint.Members()); err != nil {
			cl.config.Fail(err)
			return
		}
	}
}

// Obstacle says what last kept a node that has no cluster from founding or joining one, or returns nil.
func (cl *Cluster) Obstacle() error {
	if err := cl.obstacle.Load(); err != nil {
		return *err
	}
	return nil
}

// checkCompany refuses a node that is alone among several of another cluster: it has the wrong directory.
func checkCompany(own peer.ClusterID, self peer.NodeID, members []peer.Member) error {
	var strangers []peer.Member
	for _, m := range members {
		switch {
		case m.ID == self || m.Cluster == 0:
		case m.Cluster == own:
			return nil
		default:
			strangers = append(strangers, m)
		}
	}
	if len(strangers) < 2 {
		return nil
	}
	return fmt.Errorf("the data directory belongs to cluster %s, but %s and %s are in cluster %s; "+
		"give --join the nodes of this directory's cluster, or use an empty directory",
		own, strangers[0].PeerAddr, strangers[1].PeerAddr, strangers[0].Cluster)
}

func (cl *Cluster) foundOrJoin(ctx context.Context) error {
	ctx, cancel := cl.sched.WithTimeout(ctx, callTime)
	defer cancel()
	self, members := cl.endpoint.Self(), cl.endpoint.Members()
	if joined := slices.DeleteFunc(slices.Clone(members), func(m peer.Member) bool { return m.Cluster == 0 }); len(joined) > 0 {
		through := joined[cl.sched.Random()%uint64(len(joined))]
		catalog, err := joinCall.Call(ctx, cl.endpoint, through.ID, self)
		if err != nil {
			return fmt.Errorf("join through %s: %w", through.PeerAddr, err)
		}
		cl.offers.add(catalog)
		return nil
	}

	if self.Founders == 0 {
		return fmt.Errorf("no node of a cluster answers at the --join addresses; to make a new cluster, give --bootstrap-expect")
	}
	founders := slices.DeleteFunc(members, func(m peer.Member) bool { return m.Founders == 0 })
	for _, m := range founders {
		if m.Founders != self.Founders || m.Factor != self.Factor {
			return fmt.Errorf("%s expects %d founders at factor %d, and this node %d at factor %d; give them all the same flags",
				m.PeerAddr, m.Founders, m.Factor, self.Founders, self.Factor)
		}
	}
	if len(founders) < self.Founders {
		return fmt.Errorf("found %d of %d founders", len(founders), self.Founders)
	}
	if founders[0].ID != self.ID {
		return fmt.Errorf("waiting for %s to make the cluster", founders[0].PeerAddr)
	}
	if cl.sched.Now()-cl.began < cl.config.Listen {
		return fmt.Errorf("listening for a living cluster")
	}
	return cl.found(ctx, founders)
}

func (cl *Cluster) found(ctx context.Context, founders []peer.Member) error {
	if err := sched.Parallel(cl.sched, len(founders), func(i int) error {
		_, err := pledgeCall.Call(ctx, cl.endpoint, founders[i].ID, charter{cl.config.SlotsPerNamespace})
		return err
	}); err != nil {
		return fmt.Errorf("ask the founders: %w", err)
	}
	c := &Catalog{Cluster: peer.ClusterID(cl.sched.Random() | 1), Version: 1, Factor: cl.endpoint.Self().Factor, Settings: cl.config.Settings}
	slices.SortStableFunc(founders, func(a, b peer.Member) int { return strings.Compare(a.PeerAddr, b.PeerAddr) }) // So the same addresses give the same ring.
	var binaries []peer.Levels
	for _, m := range founders {
		c.Nodes, binaries = append(c.Nodes, nodeOf(m)), append(binaries, m.Levels)
	}
	c.Level = commonLevel(binaries)
	if i := slices.IndexFunc(binaries, func(b peer.Levels) bool { return !b.Has(c.Level) }); i >= 0 {
		return fmt.Errorf("%s has %v, and another founder none above %d; give them all the same version", founders[i].PeerAddr, binaries[i], c.Level)
	}
	c.Slots = spread(c.ring(), c.Factor, 1+cl.config.Slots)
	c.rehearse(survey{}) // Where zones differ in size, neighbours may share one.
	c.Slots.Confine(cl.config.SlotsPerNamespace)
	if !cl.offers.add(c) {
		return nil
	}
	if err := cl.Await(ctx, c.Version); err != nil {
		return err
	}
	cl.log.Info("made a new cluster", "cluster", c.Cluster, "founders", len(founders))
	// This only hastens things: a founder that misses it finds the cluster, and is already a member.
	return sched.Parallel(cl.sched, len(founders), func(i int) error {
		_, err := foundedCall.Call(ctx, cl.endpoint, founders[i].ID, c)
		return err
	})
}

func (cl *Cluster) pledge(_ context.Context, to peer.NodeID, offered charter) (struct{}, error) {
	if own := cl.config.SlotsPerNamespace; offered.SlotsPerNamespace != own {
		return struct{}{}, dberr.Invalidf("%s has --slots-per-namespace %d, and the first founder %d; give them all the same flags",
			cl.endpoint.Self().PeerAddr, own, offered.SlotsPerNamespace)
	}
	return struct{}{}, cl.offers.pledge(to, cl.sched.Now())
}

func (cl *Cluster) founded(_ context.Context, _ peer.NodeID, c *Catalog) (struct{}, error) {
	cl.offers.add(c)
	return struct{}{}, nil
}

// checkOpenToJoin says why the catalog will never change again. The joiner keeps asking, and so stays up to say why.
func (cl *Cluster) checkOpenToJoin() error {
	if err := cl.Halted(); err != nil {
		return dberr.New(dberr.Unavailable, "%v", err)
	}
	if c := cl.Catalog(); c != nil {
		if gone := c.supplanted(cl.endpoint.Members(), cl.endpoint.Up); gone.wreck(c.Slots[raftgroup.SystemSlot]) {
			return dberr.New(dberr.Unavailable, "%s", gone.wayOut())
		}
	}
	return nil
}

// admit makes a node a member, with no seats. The steward plans its share.
func (cl *Cluster) admit(ctx context.Context, from peer.NodeID, m peer.Member) (*Catalog, error) {
	if current := cl.Catalog(); current != nil && current.Node(from) != nil {
		return current, nil
	}
	if err := cl.checkOpenToJoin(); err != nil {
		return nil, err
	}
	m.ID = from
	return cl.Update(ctx, func(c *Catalog) error {
		if c.Node(from) != nil {
			return ErrUnchanged
		}
		if err := checkLevel(c.Level, m.Levels); err != nil {
			return err
		}
		for i := range c.Nodes {
			if n := &c.Nodes[i]; n.PeerAddr == m.PeerAddr && m.PeerAddr != "" {
				n.Replaced = true
			}
		}
		c.enlist(nodeOf(m))
		return nil
	})
}
