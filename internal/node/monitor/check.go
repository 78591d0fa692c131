package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

const (
	// pageGroups is how many groups are compared at a time.
	pageGroups = 2048
	// maxFindings ends a comparison that has found plenty.
	maxFindings = 100
	// meetAttempts is how often the replicas of a group are asked to stop at one entry.
	meetAttempts = 8
	// meetAtOnce bounds the groups for which that is under way.
	meetAtOnce = 64
	// meetTime is how long a replica waits for that entry, beyond a round trip.
	meetTime = 300 * time.Millisecond
)

type digestRequest struct {
	Start []byte `json:"Start"`
	End   []byte `json:"End"`
	// Index, if set, is the entry of the group at Start to wait for.
	Index uint64 `json:"Index"`
}

type digestPage struct {
	Groups  [][]byte         `json:"Groups"`
	Digests []replica.Digest `json:"Digests"`
	// End is where the page stops, or empty at the last group.
	End []byte `json:"End"`
}

var (
	digestCall = peer.Method[digestRequest, digestPage]{Name: "monitor.digests", Lane: peer.Calls}
	auditCall  = peer.Method[struct{}, replica.IndexAudit]{Name: "monitor.audit", Lane: peer.Calls}

	errSeatsChanged = dberr.New(dberr.Aborted, "seats changed hands during the check; run it again once 'kindred status --wait' passes")
)

func (m *Monitor) serveAudit(ctx context.Context, _ peer.NodeID, _ struct{}) (replica.IndexAudit, error) {
	return m.replica.AuditIndexes(ctx)
}

func (m *Monitor) serveDigests(ctx context.Context, _ peer.NodeID, req digestRequest) (page digestPage, err error) {
	ctx, cancel := m.sched.WithTimeout(ctx, meetTime+m.endpoint.RoundTrip())
	defer cancel()
	rows := m.host.SnapshotAt(ctx, raftgroup.ID(req.Start), req.Index)
	defer rows.Close()
	digests, end, err := replica.Digests(rows, raftgroup.ID(req.Start), raftgroup.ID(req.End), pageGroups)
	for _, id := range slices.Sorted(maps.Keys(digests)) {
		page.Groups, page.Digests = append(page.Groups, []byte(id)), append(page.Digests, digests[id])
	}
	page.End = []byte(end)
	return page, err
}

// checker is one run of Check.
type checker struct {
	*Monitor
	opsapi.Check
	placed *placement.Catalog
	nodes  []peer.NodeID
}

// Check looks for damage on the nodes that have caught up, while they serve. Replicas
// are compared only at one and the same entry, so writes cause no false alarm.
func (m *Monitor) Check(ctx context.Context) (opsapi.Check, error) {
	catalog, err := m.catalog()
	if err != nil {
		return opsapi.Check{}, err
	}
	c := checker{Monitor: m, placed: catalog, Check: opsapi.Check{Findings: []opsapi.Finding{}, Unchecked: []string{}}}
	for _, n := range c.nodeStates(ctx) {
		if n.State == opsapi.CaughtUp {
			c.nodes = append(c.nodes, n.id)
		} else if n.Seats > 0 {
			c.Unchecked = append(c.Unchecked, fmt.Sprintf("node %s, which is %s", n.NodeName, n.State))
		}
	}
	if err := c.compareReplicas(ctx); err != nil {
		return opsapi.Check{}, err
	}
	if !m.cluster.Catalog().Slots.Equal(catalog.Slots) {
		return opsapi.Check{}, errSeatsChanged
	}
	err = c.auditIndexes(ctx)
	return c.Check, err
}

func (c *checker) nodeStates(ctx context.Context) []judgedNode {
	return judgeNodes(c.placed, ask(ctx, c.Monitor, reportCall, c.placed.NodeIDs(), struct{}{}))
}

func (c *checker) auditIndexes(ctx context.Context) error {
	audits, err := askAll(ctx, c.Monitor, auditCall, c.nodes, struct{}{})
	for _, id := range c.nodes {
		audit := audits[id]
		c.Entities, c.IndexRows = c.Entities+audit.Entities, c.IndexRows+audit.Rows
		for _, flaw := range audit.Flaws {
			f := opsapi.Finding{Problem: flaw.Problem, Nodes: []opsapi.NodeName{nameOf(c.placed, id)}}
			if key := entity.Key(flaw.Entity); key != "" {
				f.Group, f.Problem = literal(key.Root()), fmt.Sprintf("%s: %s", literal(key), flaw.Problem)
			}
			c.Findings = append(c.Findings, f)
		}
	}
	return err
}

// comparison is what the holders of a group have of it. One that has nothing has the zero digest.
type comparison struct {
	group   raftgroup.ID
	holders []peer.NodeID
	digests []replica.Digest
	// moved says that some replica has been seen to apply entries.
	moved bool
}

// met reports whether all the replicas are at one entry.
func (g *comparison) met() bool {
	return !slices.ContainsFunc(g.digests, func(d replica.Digest) bool { return d.Installing || d.Applied != g.digests[0].Applied })
}

// dissenters returns the holders whose digest is not that of most.
func (g *comparison) dissenters() (nodes []peer.NodeID) {
	for i, own := range g.digests {
		alike := 0
		for _, other := range g.digests {
			if other == own {
				alike++
			}
		}
		if 2*alike <= len(g.digests) {
			nodes = append(nodes, g.holders[i])
		}
	}
	return nodes
}

// fetch compares groups up to the first place at which any node's page ends, and returns that.
func (c *checker) fetch(ctx context.Context, nodes []peer.NodeID, req digestRequest) (groups []*comparison, end []byte, err error) {
	pages, err := askAll(ctx, c.Monitor, digestCall, nodes, req)
	for _, page := range pages {
		if len(page.End) > 0 && (end == nil || string(page.End) < string(end)) {
			end = page.End
		}
	}
	byID := map[raftgroup.ID]*comparison{}
	for _, node := range nodes {
		for i, name := range pages[node].Groups {
			id := raftgroup.ID(name)
			slot := c.placed.Slots.Of(id)
			if !slot.Active(node) || (end != nil && id >= raftgroup.ID(end)) {
				continue
			}
			g := byID[id]
			if g == nil {
				holders := slices.DeleteFunc(slices.Clone(nodes), func(n peer.NodeID) bool { return !slot.Active(n) })
				g = &comparison{group: id, holders: holders, digests: make([]replica.Digest, len(holders))}
				byID[id], groups = g, append(groups, g)
			}
			g.digests[slices.Index(g.holders, node)] = pages[node].Digests[i]
		}
	}
	return groups, end, err
}

func (c *checker) compareReplicas(ctx context.Context) error {
	for start := []byte{}; start != nil; {
		groups, end, err := c.fetch(ctx, c.nodes, digestRequest{Start: start})
		if err != nil {
			return err
		}
		c.Groups, start = c.Groups+int64(len(groups)), end
		groups = slices.DeleteFunc(groups, func(g *comparison) bool { return g.met() && g.dissenters() == nil })
		for some := range slices.Chunk(groups, meetAtOnce) {
			if len(c.Findings)+len(c.Unchecked) >= maxFindings {
				c.Unchecked = append(c.Unchecked, "the groups from about "+literal(entity.Key(some[0].group))+" on, after so many findings")
				return nil
			}
			if err := sched.Parallel(c.sched, len(some), func(i int) error { return c.meet(ctx, some[i]) }); err != nil {
				return err
			}
			c.conclude(ctx, some)
		}
	}
	return nil
}

// meet tries to catch a group's replicas at one entry. It aims further ahead each
// time, since a busy group may pass the entry before the request arrives.
func (c *checker) meet(ctx context.Context, g *comparison) error {
	for attempt := 0; attempt < meetAttempts && !g.met(); attempt++ {
		req := digestRequest{Start: []byte(g.group), End: kv.PrefixEnd([]byte(g.group))}
		for _, d := range g.digests {
			req.Index = max(req.Index, d.Applied.Index+1<<(attempt*3/2)-1)
		}
		again, _, err := c.fetch(ctx, g.holders, req)
		if err != nil {
			return err
		}
		digests := make([]replica.Digest, len(g.holders))
		if len(again) > 0 {
			digests = again[0].digests
		}
		g.moved, g.digests = g.moved || !slices.Equal(g.digests, digests), digests
	}
	return nil
}

func (c *checker) conclude(ctx context.Context, groups []*comparison) {
	// A replica that stays behind is damaged only if its peers do not know it to be behind.
	// They are asked first, so that one which catches up meanwhile is seen to move.
	lagging := slices.ContainsFunc(groups, func(g *comparison) bool { return !g.met() }) &&
		slices.ContainsFunc(c.nodeStates(ctx), func(n judgedNode) bool {
			return (n.State != opsapi.CaughtUp || n.doubted) && slices.Contains(c.nodes, n.id)
		})
	failure := sched.Parallel(c.sched, len(groups), func(i int) error { return c.meet(ctx, groups[i]) })
	for _, g := range groups {
		f := opsapi.Finding{Group: literal(entity.Key(g.group)), Problem: "the replicas hold different data at the same entry"}
		for _, id := range g.dissenters() {
			f.Nodes = append(f.Nodes, nameOf(c.placed, id))
		}
		switch {
		case g.met() && f.Nodes == nil:
			continue
		case g.met():
		case g.moved || lagging || failure != nil:
			c.Unchecked = append(c.Unchecked, f.Group+", whose replicas were never at one entry")
			continue
		default:
			f.Problem = "the replicas stay at different entries, and none is catching up"
		}
		c.Findings = append(c.Findings, f)
	}
}
