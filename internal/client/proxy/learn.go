package proxy

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/opsapi"
)

// learned is what the chosen cluster has said of itself.
type learned struct {
	// updating is held by the one probe that is fetching a newer layout.
	updating sync.Mutex
	atlas    atomic.Pointer[atlas]
	// nodes are at the addresses that the cluster gives and the operator did not.
	nodes atomic.Pointer[[]*upstream]
}

func (l *learned) others() []*upstream {
	if nodes := l.nodes.Load(); nodes != nil {
		return *nodes
	}
	return nil
}

// upstreams yields the given nodes, and then the learned ones.
func (p *Proxy) upstreams(yield func(*upstream) bool) {
	for _, nodes := range [][]*upstream{p.given, p.learned.others()} {
		for _, u := range nodes {
			if !yield(u) {
				return
			}
		}
	}
}

// learn takes a node's word for the members and the layout, if that is newer. Whatever fails, the next probe tries again.
func (p *Proxy) learn(ctx context.Context, from *upstream, cluster opsapi.Cluster) {
	if c := p.choice.Load(); c == nil || c.refusal != nil || c.cluster != cluster.ID || !p.learned.updating.TryLock() {
		return
	}
	defer p.learned.updating.Unlock()
	if known := p.learned.atlas.Load(); known != nil && known.version >= cluster.Version {
		return
	}
	layout, err := ask[opsapi.Layout](ctx, from.target, opsapi.LayoutPath)
	if err != nil {
		p.log.Debug("could not learn the layout", "node", from.target.Addr, "cause", err)
		return
	}
	if !p.onlyGiven {
		p.meet(cluster.Nodes)
	}
	p.learned.atlas.Store(newAtlas(cluster.Version, layout))
}

// meet begins to watch the members' addresses, and forgets the learned ones that are no longer any member's.
func (p *Proxy) meet(members []opsapi.NodeName) {
	before := p.learned.others()
	var after []*upstream
	for _, m := range members {
		if m.Addr == "" || find(p.given, m.Addr) != nil || find(after, m.Addr) != nil {
			continue
		}
		u := find(before, m.Addr)
		if u == nil {
			target := p.given[0].target // All have the same credentials.
			target.Addr = m.Addr
			var err error
			if u, err = newUpstream(target); err != nil {
				p.log.Warn("a node's address cannot be used", "node", m.Addr, "cause", err)
				continue
			}
			p.startWatching(u)
		}
		after = append(after, u)
	}
	p.learned.nodes.Store(&after)
	for _, u := range before {
		if !slices.Contains(after, u) {
			u.forgotten.Store(true)
		}
	}
}

func find(nodes []*upstream, addr string) *upstream {
	if i := slices.IndexFunc(nodes, func(u *upstream) bool { return u.target.Addr == addr }); i >= 0 {
		return nodes[i]
	}
	return nil
}
