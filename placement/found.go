package placement

import (
	"context"
	"fmt"
	"slices"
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
	pledgeCall  = peer.Method[struct{}, struct{}]{Name: "cluster.pledge", Lane: peer.Calls, Open: true}
	foundedCall = peer.Method[*Catalog, struct{}]{Name: "cluster.founded", Lane: peer.Calls, Open: true}
	joinCall    = peer.Method[peer.Member, *Catalog]{Name: "cluster.join", Lane: peer.Calls, Open: true}
)

// pledgeTime outlasts a founding, and frees a node whose founder died in the middle of one.
const pledgeTime = 3 * callTime

type promise struct {
	to    peer.NodeID
	until time.Duration
}

// seek finds this node a cluster. Then, for a while, it checks that the nodes around are of that cluster.
func (cl *Cluster) seek(ctx context.Context) {
	const longestPause, reportEvery, checkFor = 100 * time.Millisecond, 5 * time.Second, 10 * time.Second
	reportAt := cl.Sched.Now() + time.Second
	for pause := time.Millisecond; cl.newest() == nil; pause = min(2*pause, longestPause) {
		err := cl.foundOrJoin(ctx)
		if dberr.Is(err, dberr.Precondition) {
			cl.Fail(err)
			return
		}
		cl.obstacle.Store(&err)
		if err != nil && cl.Sched.Now() >= reportAt {
			cl.Log.Info("no cluster yet: " + err.Error())
			reportAt = cl.Sched.Now() + reportEvery
		}
		if sched.Sleep(ctx, cl.Sched, pause) != nil {
			return
		}
	}
	for until := cl.Sched.Now() + checkFor; cl.Sched.Now() < until && sched.Sleep(ctx, cl.Sched, longestPause) == nil; {
		if err := checkCompany(cl.newest().Cluster, cl.Endpoint.ID(), cl.Endpoint.Members()); err != nil {
			cl.Fail(err)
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
	ctx, cancel := cl.Sched.WithTimeout(ctx, callTime)
	defer cancel()
	self, members := cl.Endpoint.Self(), cl.Endpoint.Members()
	if settled := slices.DeleteFunc(slices.Clone(members), func(m peer.Member) bool { return m.Cluster == 0 }); len(settled) > 0 {
		through := settled[cl.Sched.Random()%uint64(len(settled))]
		catalog, err := joinCall.Call(ctx, cl.Endpoint, through.ID, self)
		if err != nil {
			return fmt.Errorf("join through %s: %w", through.PeerAddr, err)
		}
		cl.offer(catalog)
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
	if cl.Sched.Now()-cl.began < cl.Listen {
		return fmt.Errorf("listening for a living cluster")
	}
	return cl.found(ctx, founders)
}

func (cl *Cluster) found(ctx context.Context, founders []peer.Member) error {
	if err := sched.Parallel(cl.Sched, len(founders), func(i int) error {
		_, err := pledgeCall.Call(ctx, cl.Endpoint, founders[i].ID, struct{}{})
		return err
	}); err != nil {
		return fmt.Errorf("ask the founders: %w", err)
	}
	c := &Catalog{Cluster: peer.ClusterID(cl.Sched.Random() | 1), Version: 1, Factor: cl.Endpoint.Self().Factor, Settings: cl.Settings}
	for _, m := range founders {
		c.Nodes = append(c.Nodes, nodeOf(m))
	}
	c.Slots = spread(c.NodeIDs(), c.Factor, 1+cl.Slots)
	c.rehearse(survey{}) // The deal knows nothing of zones.
	if !cl.offer(c) {
		return nil
	}
	if err := cl.Await(ctx, c.Version); err != nil {
		return err
	}
	cl.Log.Info("made a new cluster", "cluster", c.Cluster, "founders", len(founders))
	// This only hastens things: a founder that misses it finds the cluster, and is already a member.
	return sched.Parallel(cl.Sched, len(founders), func(i int) error {
		_, err := foundedCall.Call(ctx, cl.Endpoint, founders[i].ID, c)
		return err
	})
}

func (cl *Cluster) pledge(_ context.Context, to peer.NodeID, _ struct{}) (struct{}, error) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	now := cl.Sched.Now()
	if cl.offered != nil || (cl.promise.to != to && now < cl.promise.until) {
		return struct{}{}, dberr.New(dberr.Unavailable, "node %s is taken by another cluster or founder", cl.Endpoint.ID())
	}
	cl.promise = promise{to, now + pledgeTime}
	return struct{}{}, nil
}

func (cl *Cluster) founded(_ context.Context, _ peer.NodeID, c *Catalog) (struct{}, error) {
	cl.offer(c)
	return struct{}{}, nil
}

// checkOpenToJoin says why the catalog will never change again. The joiner keeps asking, and so stays up to say why.
func (cl *Cluster) checkOpenToJoin() error {
	if err := cl.Halted(); err != nil {
		return dberr.New(dberr.Unavailable, "%v", err)
	}
	if c := cl.Catalog(); c != nil {
		if gone := c.supplanted(cl.Endpoint.Members(), cl.Endpoint.Up); gone.wreck(c.Slots[raftgroup.SystemSlot]) {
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
		if c.Factor == 1 && m.Factor != 1 {
			return dberr.New(dberr.Precondition, "this cluster keeps one copy of everything, and another node would add no second one; "+
				"give --replication-factor 1 to join and share the load, or get three copies by restoring a `kindred backup` into a new cluster of three")
		}
		for i := range c.Nodes {
			if n := &c.Nodes[i]; n.PeerAddr == m.PeerAddr && m.PeerAddr != "" {
				n.Replaced = true
			}
		}
		c.Nodes = append(c.Nodes, nodeOf(m))
		return nil
	})
}
