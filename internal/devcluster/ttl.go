package devcluster

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// maxTTLLead keeps the sum of two leads within a time.Duration.
const maxTTLLead = 100 * 365 * 24 * time.Hour

// ttlAhead is a sweep.Ahead.
func (h *hazards) ttlAhead(project string) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	var own time.Duration
	for scope, lead := range h.ttlLeads {
		if scope != "" && covers(project, scope) {
			own = max(own, lead)
		}
	}
	return h.ttlLeads[""] + own
}

func (h *hazards) advanceTTL(project string, by time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if by < 0 || by > maxTTLLead-h.ttlLeads[project] {
		return dberr.Invalidf("TTL's time moves only forward, and by at most 100 years in all")
	}
	if h.ttlLeads == nil {
		h.ttlLeads = map[string]time.Duration{}
	}
	h.ttlLeads[project] += by
	return nil
}

// connected returns a node of the majority.
func (c *Cluster) connected() (*node.Node, error) {
	if majority := c.majority(); len(majority) > 0 {
		return majority[0], nil
	}
	return nil, dberr.New(dberr.Unavailable, "no majority of the nodes is running and connected")
}

// SetTTL sets a TTL policy.
func (c *Cluster) SetTTL(ctx context.Context, policy placement.TTLPolicy) error {
	n, err := c.connected()
	if err != nil {
		return err
	}
	return n.Sweeps.TTL.Set(ctx, policy)
}

// RemoveTTL removes a kind's TTL policy.
func (c *Cluster) RemoveTTL(ctx context.Context, kind string) error {
	n, err := c.connected()
	if err == nil {
		_, err = n.Sweeps.TTL.Remove(ctx, kind)
	}
	return err
}

// AdvanceTTL moves forward the time by which TTL judges a project or, for "", all. It
// returns once the entities that have then expired are deleted, but for any that are locked.
func (c *Cluster) AdvanceTTL(ctx context.Context, project string, by time.Duration) error {
	if err := checkProject(project); err != nil {
		return err
	}
	if err := c.awaitPolicies(ctx); err != nil {
		return err
	}
	if err := c.hazards.advanceTTL(project, by); err != nil {
		return err
	}
	if err := c.CatchUp(ctx, project); err != nil {
		return err
	}
	for _, n := range c.majority() {
		if err := n.Sweeps.TTL.SweepNow(ctx); err != nil {
			return err
		}
	}
	return c.CatchUp(ctx, project)
}

// awaitPolicies returns once every node has built the policies' indexes.
func (c *Cluster) awaitPolicies(ctx context.Context) error {
	n, err := c.connected()
	if err != nil {
		return err
	}
	for building := true; building; {
		policies, err := n.Indexes.ListTTL(ctx)
		building = slices.ContainsFunc(policies, func(p opsapi.TTLStatus) bool { return p.State == opsapi.IndexCreating })
		if err == nil && building {
			err = sched.Sleep(ctx, sched.Real{}, time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
