package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

const (
	probeEvery = 500 * time.Millisecond
	probeTime  = 2 * time.Second
)

// fitness ranks nodes. Calls go to the best that there are, and never to an unready one.
type fitness uint8

const (
	unready fitness = iota
	behind
	caughtUp
)

func (f fitness) String() string { return [...]string{"not ready", "catching up", "caught up"}[f] }

// upstream is one node.
type upstream struct {
	target dial.Target
	conn   *grpc.ClientConn
	// state is nil until the first probe ends.
	state atomic.Pointer[state]
}

type state struct {
	fitness fitness
	// cluster is the ID that the node gave, if it did.
	cluster string
	// why is the reason that the node is not caught up.
	why error
	// ready ends when the node is found not to be. A frozen node would otherwise keep its calls.
	ready context.Context
}

func (p *Proxy) watch(ctx context.Context, u *upstream) {
	for ctx.Err() == nil {
		p.watchWhileReady(ctx, u)
		_ = sched.Sleep(ctx, sched.Real{}, probeEvery)
	}
}

func (p *Proxy) watchWhileReady(ctx context.Context, u *upstream) {
	ready, end := context.WithCancel(ctx)
	defer end()
	for {
		s := u.probe(ctx)
		s.ready = ready
		if ctx.Err() != nil {
			return
		}
		old := u.state.Swap(s)
		switch {
		case old != nil && old.fitness == s.fitness && (s.why == nil || dberr.Is(old.why, dberr.From(s.why).Kind)):
		case s.why != nil:
			p.log.Warn("a node is "+s.fitness.String(), "node", u.target.Addr, "cause", s.why)
		default:
			p.log.Info("a node is "+s.fitness.String(), "node", u.target.Addr, "cluster", s.cluster)
		}
		if old == nil || old.cluster != s.cluster {
			p.review()
		}
		if s.fitness == unready {
			return
		}
		_ = sched.Sleep(ctx, sched.Real{}, probeEvery)
	}
}

// probe asks first for the cluster, which also tries the token.
func (u *upstream) probe(ctx context.Context) *state {
	cluster, err := ask[opsapi.Cluster](ctx, u.target, opsapi.ClusterPath)
	if err != nil {
		return &state{fitness: unready, why: fmt.Errorf("ask %s for its cluster: %w", u.target.Addr, err)}
	}
	if err := u.target.Ready(ctx); err != nil {
		return &state{fitness: unready, cluster: cluster.ID, why: err}
	}
	if _, err := ask[struct{}](ctx, u.target, opsapi.CaughtUpPath); err != nil {
		return &state{fitness: behind, cluster: cluster.ID, why: err}
	}
	return &state{fitness: caughtUp, cluster: cluster.ID}
}

func ask[Reply any](ctx context.Context, node dial.Target, path string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	return dial.Call[Reply](ctx, node, http.MethodGet, path, struct{}{})
}

// pick takes turns among the fittest of the nodes that have not failed a call. It returns nil if none is ready.
func (p *Proxy) pick(failed []*upstream) (*upstream, *state) {
	type candidate struct {
		node  *upstream
		state *state
	}
	c := p.choice.Load()
	if c == nil {
		return nil, nil
	}
	best, fittest := behind, make([]candidate, 0, 8)
	for _, u := range p.nodes {
		s := u.state.Load()
		if s == nil || s.fitness < best || c.excludes(s) || slices.Contains(failed, u) {
			continue
		}
		if s.fitness > best {
			best, fittest = s.fitness, fittest[:0]
		}
		fittest = append(fittest, candidate{u, s})
	}
	if len(fittest) == 0 {
		return nil, nil
	}
	chosen := fittest[p.turn.Add(1)%uint32(len(fittest))]
	return chosen.node, chosen.state
}

// Ready says why no node can be used, or returns nil. The error is Unavailable only if waiting may help.
func (p *Proxy) Ready() error {
	c := p.choice.Load()
	if c != nil && c.refusal != nil {
		return c.refusal
	}
	var reasons []string
	kind, foreign := dberr.Unavailable, 0
	for _, u := range p.nodes {
		s := u.state.Load()
		why := c.unfit(u, s)
		if why == nil {
			return nil
		}
		reasons = append(reasons, why.Error())
		if dberr.Is(why, dberr.Unauthenticated) {
			kind = dberr.Unauthenticated
		}
		if s != nil && c.excludes(s) {
			foreign++
		}
	}
	if foreign == len(p.nodes) {
		kind = dberr.Precondition
	}
	return dberr.New(kind, "the proxy has no ready node: %s", strings.Join(reasons, "; "))
}
