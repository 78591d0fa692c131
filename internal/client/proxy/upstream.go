package proxy

import (
	"context"
	"fmt"
	"net/http"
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
	// restingTurns is how often a learned node is probed while nothing is amiss, in periods of probeEvery. There may be a hundred of them.
	restingTurns = 10
)

// fitness ranks nodes. Calls go to the best that there are, and never to an unready one.
type fitness uint8

const (
	unready fitness = iota
	behind
	caughtUp
)

func (f fitness) String() string { return [...]string{"not ready", "catching up", "caught up"}[f] }

// upstream is one address of a node.
type upstream struct {
	target dial.Target
	conn   *grpc.ClientConn
	// given says that the operator named the address. Otherwise it is forgotten once the cluster no longer does.
	given     bool
	forgotten atomic.Bool
	// state is nil until the first probe ends.
	state atomic.Pointer[state]
	calls traffic
}

func newUpstream(target dial.Target) (*upstream, error) {
	conn, err := target.Conn()
	return &upstream{target: target, conn: conn}, err
}

// traffic is what has become of a node's calls since it was last looked at.
type traffic struct {
	flying           atomic.Int32
	answered, failed atomic.Bool
}

func (t *traffic) begin() { t.flying.Add(1) }

func (t *traffic) end(got reach, err error) {
	t.flying.Add(-1)
	if got == answered && (err == nil || !dberr.Is(err, dberr.Unavailable)) {
		t.answered.Store(true)
	} else {
		t.failed.Store(true)
	}
}

// suspect reports whether a call has failed, or all have been left waiting, since it was last called.
func (t *traffic) suspect() bool {
	answered, failed := t.answered.Swap(false), t.failed.Swap(false)
	return failed || (!answered && t.flying.Load() > 0)
}

type state struct {
	fitness fitness
	// cluster and node are the IDs that the node gave, if it did.
	cluster, node string
	// why is the reason that the node is not caught up.
	why error
	// ready ends when the node is found not to be. A frozen node would otherwise keep its calls.
	ready context.Context
}

// startWatching hands a node's connection to a task, which probes the node until it is forgotten or the proxy stops.
func (p *Proxy) startWatching(u *upstream) {
	if !p.tasks.Go(func(ctx context.Context) {
		defer u.conn.Close()
		for p.watchWhileReady(ctx, u) {
			if !u.awaitProbe(ctx) {
				return
			}
		}
	}) {
		_ = u.conn.Close() // It has made no call.
	}
}

// watchWhileReady reports whether the node is still to be watched.
func (p *Proxy) watchWhileReady(ctx context.Context, u *upstream) bool {
	ready, end := context.WithCancel(ctx)
	defer end()
	for {
		s, cluster := u.probe(ctx)
		s.ready = ready
		if ctx.Err() != nil {
			return false
		}
		p.note(u, s)
		if s.fitness == unready {
			return true
		}
		p.learn(ctx, u, cluster)
		if !u.awaitProbe(ctx) {
			return false
		}
	}
}

// awaitProbe returns once the next probe is due, and reports whether the node is still to be watched.
func (u *upstream) awaitProbe(ctx context.Context) bool {
	for turn := 1; sched.Sleep(ctx, sched.Real{}, probeEvery) == nil; turn++ {
		switch {
		case u.forgotten.Load() && (u.calls.flying.Load() == 0 || turn == restingTurns):
			return false
		case u.forgotten.Load():
		case u.given || turn == restingTurns || u.calls.suspect() || u.state.Load().recovering():
			return true
		}
	}
	return false
}

// recovering reports whether a node answers, and is yet to catch up.
func (s *state) recovering() bool { return s.cluster != "" && s.fitness != caughtUp }

// note puts a node's state into effect, and logs what is new in it.
func (p *Proxy) note(u *upstream, s *state) {
	old := u.state.Swap(s)
	switch {
	case old != nil && old.fitness == s.fitness && (s.why == nil || dberr.Is(old.why, dberr.From(s.why).Kind)):
	case old == nil && !u.given && s.cluster == "":
		p.log.Info("an address that the cluster gave is out of reach, so others serve its node's share", "node", u.target.Addr, "cause", s.why)
	case s.why != nil:
		p.log.Warn("a node is "+s.fitness.String(), "node", u.target.Addr, "cause", s.why)
	default:
		p.log.Info("a node is "+s.fitness.String(), "node", u.target.Addr, "cluster", s.cluster)
	}
	if old == nil || old.cluster != s.cluster {
		p.review()
	}
}

// probe asks first for the cluster, which also tries the token.
func (u *upstream) probe(ctx context.Context) (*state, opsapi.Cluster) {
	cluster, err := ask[opsapi.Cluster](ctx, u.target, opsapi.ClusterPath)
	if err != nil {
		return &state{fitness: unready, why: fmt.Errorf("ask %s for its cluster: %w", u.target.Addr, err)}, opsapi.Cluster{}
	}
	s := &state{fitness: unready, cluster: cluster.ID, node: cluster.Self}
	if s.why = u.target.Ready(ctx); s.why != nil {
		return s, cluster
	}
	s.fitness = behind
	if _, s.why = ask[struct{}](ctx, u.target, opsapi.CaughtUpPath); s.why == nil {
		s.fitness = caughtUp
	}
	return s, cluster
}

func ask[Reply any](ctx context.Context, node dial.Target, path string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	return dial.Call[Reply](ctx, node, http.MethodGet, path, struct{}{})
}

// Ready says why no node can be used, or returns nil. The error is Unavailable only if waiting may help.
func (p *Proxy) Ready() error {
	c := p.choice.Load()
	if c != nil && c.refusal != nil {
		return c.refusal
	}
	for _, u := range p.learned.others() {
		if c.unfit(u, u.state.Load()) == nil {
			return nil
		}
	}
	var reasons []string
	kind, foreign := dberr.Unavailable, 0
	for _, u := range p.given {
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
	if foreign == len(p.given) {
		kind = dberr.Precondition
	}
	return dberr.New(kind, "the proxy has no ready node: %s", strings.Join(reasons, "; "))
}
