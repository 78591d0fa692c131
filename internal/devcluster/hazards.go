package devcluster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// hazards are what tests have asked to go wrong. Each belongs to a project, or to "" for all.
type hazards struct {
	// hold is read by every node's Raft loop.
	hold atomic.Pointer[hold]

	mu       sync.Mutex
	failures []Failure
	// resending has the projects in which a test has made clients resend a commit.
	resending map[string]bool
	// indexTimes say when the indexes that eventual queries use were held.
	indexTimes map[string]hlc.Timestamp
	// ttlLeads say how far TTL's time has been moved forward in a project or, for "", in all.
	ttlLeads map[string]time.Duration
}

// hold is the groups that are kept from one node. It is not changed once shared.
type hold struct {
	node peer.NodeID
	// The last rule that has a group decides.
	rules []holdRule
}

type holdRule struct {
	groups raftgroup.Span
	held   bool
}

func (h *hazards) withheld(id peer.NodeID, group raftgroup.ID) bool {
	if hold := h.hold.Load(); hold != nil && hold.node == id {
		for _, rule := range slices.Backward(hold.rules) {
			if rule.groups.Has(group) {
				return rule.held
			}
		}
	}
	return false
}

// setHeld holds groups from a node or, given node zero, releases them. Calls must not overlap.
func (h *hazards) setHeld(id peer.NodeID, spans ...raftgroup.Span) {
	next := &hold{node: id}
	if current := h.hold.Load(); current != nil {
		next = &hold{current.node, slices.Clone(current.rules)}
	}
	for _, span := range spans {
		next.rules = slices.DeleteFunc(next.rules, func(r holdRule) bool { return strings.HasPrefix(string(r.groups), string(span)) })
		if id != 0 || slices.ContainsFunc(next.rules, func(r holdRule) bool { return r.groups.Has(raftgroup.ID(span)) }) {
			next.rules = append(next.rules, holdRule{span, id != 0})
		}
	}
	if len(next.rules) == 0 {
		next = nil
	}
	h.hold.Store(next)
}

func (h *hazards) clear(project string) {
	h.setHeld(0, node.SpanOf(project))
	h.releaseIndexes(project)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures = slices.DeleteFunc(h.failures, func(f Failure) bool { return covers(project, f.Project) })
	maps.DeleteFunc(h.ttlLeads, func(scope string, _ time.Duration) bool { return covers(project, scope) })
	maps.DeleteFunc(h.resending, func(scope string, _ bool) bool { return covers(project, scope) })
}

// Effect is how much of a commit applies before it fails.
type Effect uint8

// The effects.
const (
	// Nothing refuses the commit.
	Nothing Effect = iota
	// Everything applies the commit and loses its reply.
	Everything
	// SomeGroups applies a non-transactional commit to only its first Groups entity
	// groups. Commits that are transactional, or have no more groups than that, pass.
	SomeGroups
)

// Failure makes some of the next commits that have mutations fail.
type Failure struct {
	// Project limits it to one project.
	Project string
	// Count is the number of commits. A client's resend counts as one.
	Count  int
	Kind   dberr.Kind
	Effect Effect
	Groups int
}

// Fail queues a failure. A commit meets the earliest that fits it.
func (c *Cluster) Fail(f Failure) error {
	const maxQueued = 10_000
	switch {
	case f.Count < 1:
		return dberr.Invalidf("the count of commits is %d; give 1 or more", f.Count)
	case f.Kind < dberr.Canceled || f.Kind > dberr.Unauthenticated:
		return dberr.Invalidf("%d is not the code of a gRPC error", f.Kind)
	case f.Effect == SomeGroups && f.Groups < 1:
		return dberr.Invalidf("the number of groups to apply is %d; give 1 or more", f.Groups)
	}
	if err := checkProject(f.Project); err != nil {
		return err
	}
	h := &c.hazards
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failures) == maxQueued {
		return dberr.New(dberr.Exhausted, "%d failures are queued already; a reset clears them", maxQueued)
	}
	h.failures = append(h.failures, f)
	if f.Kind == dberr.Unavailable {
		if h.resending == nil {
			h.resending = map[string]bool{}
		}
		h.resending[f.Project] = true
	}
	return nil
}

// takesResends reports whether every resent commit of a project is to be applied, as Google
// applies it. A test that provokes one is looking for the harm that it would do there.
func (h *hazards) takesResends(project string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.resending[project] || h.resending[""]
}

// takeFailure uses up one of the earliest failure that fits.
func (h *hazards) takeFailure(fits func(Failure) bool) (f Failure, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.failures, fits)
	if i < 0 {
		return f, false
	}
	f = h.failures[i]
	h.failures[i].Count--
	if f.Count == 1 {
		h.failures = slices.Delete(h.failures, i, i+1)
	}
	return f, true
}

// HoldIndexes makes a project's eventual queries choose keys as of now, and return those entities as they then are.
func (c *Cluster) HoldIndexes(ctx context.Context, project string) error {
	if err := checkProject(project); err != nil {
		return err
	}
	return c.change(ctx, nil, func() error {
		nodes := c.majority()
		if len(nodes) == 0 {
			return errNoMajority
		}
		at, err := nodes[0].Host.PickReadTime(ctx)
		if err != nil {
			return err
		}
		for _, n := range nodes {
			n.Clock.Observe(at) // No later commit may be stamped at or below it.
		}
		h := &c.hazards
		h.releaseIndexes(project)
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.indexTimes == nil {
			h.indexTimes = map[string]hlc.Timestamp{}
		}
		h.indexTimes[project] = at
		return nil
	})
}

// ReleaseIndexes undoes HoldIndexes.
func (c *Cluster) ReleaseIndexes(project string) error {
	c.hazards.releaseIndexes(project)
	return checkProject(project)
}

func (h *hazards) releaseIndexes(project string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.indexTimes, func(held string, _ hlc.Timestamp) bool { return covers(project, held) })
}

// indexTime returns when a project's indexes were held, or zero.
func (h *hazards) indexTime(project string) hlc.Timestamp {
	h.mu.Lock()
	defer h.mu.Unlock()
	return max(h.indexTimes[project], h.indexTimes[""])
}
