package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Company is what the nodes that the network has found, members or not, show to be amiss.
type Company struct {
	// Problems keep the cluster from being healthy, and Warnings do not.
	Problems, Warnings []string
}

// Company looks at who is running where. The node must have a catalog.
func (cl *Cluster) Company() Company {
	return cl.Catalog().judgeCompany(cl.endpoint.Members(), cl.endpoint.Up)
}

func (c *Catalog) judgeCompany(running []peer.Member, up func(peer.NodeID) bool) (found Company) {
	strangers := map[peer.ClusterID][]string{}
	for _, m := range running {
		if m.Cluster != 0 && m.Cluster != c.Cluster {
			strangers[m.Cluster] = append(strangers[m.Cluster], m.PeerAddr)
		}
	}
	for _, other := range slices.Sorted(maps.Keys(strangers)) {
		addrs := strangers[other]
		slices.Sort(addrs)
		text := fmt.Sprintf("cluster %s answers at %s", other, strings.Join(addrs, ", "))
		// Gossip never parts two clusters that have met, so mere neighbours must not keep each other unhealthy.
		if slices.ContainsFunc(c.Nodes, func(n Node) bool { return !up(n.ID) && slices.Contains(addrs, n.PeerAddr) }) {
			found.Problems = append(found.Problems, text+": another cluster has taken addresses of this one's nodes, and its clients see none of this one's data")
		} else {
			found.Warnings = append(found.Warnings, text+": that is another cluster, which shares no data with this one; check each node's --data-dir and --join")
		}
	}
	if gone := c.supplanted(running, up); slices.ContainsFunc(c.Slots, gone.wreck) {
		found.Problems = append(found.Problems, gone.wayOut())
	}
	return found
}

// supplanted are the members at whose addresses some node now runs without their data.
type supplanted []Node

func (c *Catalog) supplanted(running []peer.Member, up func(peer.NodeID) bool) supplanted {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool {
		taken := slices.ContainsFunc(running, func(m peer.Member) bool {
			return m.PeerAddr != "" && m.PeerAddr == n.PeerAddr && m.ID != n.ID && m.Cluster != c.Cluster
		})
		return up(n.ID) || !taken && !n.Replaced
	})
}

// wreck reports whether a slot has no majority without them, however long it waits.
func (gone supplanted) wreck(s raftgroup.Slot) bool {
	left := len(s.Seats)
	for _, n := range gone {
		if s.SeatOf(n.ID) != 0 {
			left--
		}
	}
	return left < s.Majority()
}

func (gone supplanted) wayOut() string {
	var addrs []string
	for _, n := range gone {
		addrs = append(addrs, n.PeerAddr)
	}
	slices.Sort(addrs)
	return fmt.Sprintf("a majority is lost, since the %s at %s started without %s data: unless that was a wrong --data-dir, "+
		"stop every node and give all the data directories to `kindred recover`, which also reads the old copies set aside in them",
		plural.Of(len(gone), "node", "nodes"), strings.Join(addrs, ", "), plural.Of(len(gone), "its", "their"))
}

// watchCompany returns the upkeep that logs each finding as it appears.
func (cl *Cluster) watchCompany() func(context.Context, *Member) {
	var logged []string
	return func(context.Context, *Member) {
		found := cl.Company()
		findings := slices.Concat(found.Problems, found.Warnings)
		for _, text := range findings {
			if !slices.Contains(logged, text) {
				cl.log.Warn(text)
			}
		}
		logged = findings
	}
}
