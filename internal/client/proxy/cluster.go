package proxy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// choice is the one cluster that gets the proxy's calls, or the reason that none does. It is made once.
type choice struct {
	cluster string
	refusal error
}

// choose returns the choice that the nodes' answers lead to, or nil if it is too soon.
// Each must have been asked once, so that the quickest does not decide.
func choose(nodes []*upstream) *choice {
	var ids, claims []string
	for _, u := range nodes {
		s := u.state.Load()
		if s == nil {
			return nil
		}
		if s.cluster != "" {
			ids, claims = append(ids, s.cluster), append(claims, fmt.Sprintf("%s is in %s", u.target.Addr, s.cluster))
		}
	}
	switch len(slices.Compact(ids)) {
	case 0:
		return nil
	case 1:
		return &choice{cluster: ids[0]}
	}
	return &choice{refusal: dberr.New(dberr.Precondition,
		"the proxy was given nodes of more than one cluster (%s); start it again with the addresses of one, or name one with --cluster", strings.Join(claims, ", "))}
}

// excludes reports whether a node is known to be in another cluster. A nil choice excludes none.
func (c *choice) excludes(s *state) bool {
	return c != nil && s.cluster != "" && s.cluster != c.cluster
}

// unfit says why a node in some state gets no calls, or returns nil.
func (c *choice) unfit(u *upstream, s *state) error {
	switch {
	case s == nil:
		return dberr.New(dberr.Unavailable, "%s has yet to answer", u.target.Addr)
	case c.excludes(s):
		return dberr.New(dberr.Precondition, "%s is in the cluster %s, and the proxy serves %s", u.target.Addr, s.cluster, c.cluster)
	case s.fitness == unready:
		return s.why
	case c == nil:
		return dberr.New(dberr.Unavailable, "%s waits until the other nodes have been asked for their cluster", u.target.Addr)
	}
	return nil
}

// review makes the choice once it can be made, and logs what follows from it. It runs when a node names another cluster, or first fails to name one.
func (p *Proxy) review() {
	if next := choose(p.given); next != nil && p.choice.CompareAndSwap(nil, next) && next.refusal != nil {
		p.log.Error("the proxy refuses every call", "cause", next.refusal)
	}
	c := p.choice.Load()
	for _, u := range p.given {
		if s := u.state.Load(); s != nil && c.excludes(s) && c.refusal == nil {
			p.log.Error("a node of another cluster gets no calls", "node", u.target.Addr, "cluster", s.cluster, "served", c.cluster)
		}
	}
}
