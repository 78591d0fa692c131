package proxy

import (
	"context"
	"log/slog"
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
	// why is the reason that the node is not caught up.
	why error
	// ready ends when the node is found not to be. A frozen node would otherwise keep its calls.
	ready context.Context
}

func (u *upstream) watch(ctx context.Context, log *slog.Logger) {
	for ctx.Err() == nil {
		u.watchWhileReady(ctx, log)
		_ = sched.Sleep(ctx, sched.Real{}, probeEvery)
	}
}

func (u *upstream) watchWhileReady(ctx context.Context, log *slog.Logger) {
	ready, end := context.WithCancel(ctx)
	defer end()
	for {
		fit, why := u.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		switch old := u.state.Swap(&state{fit, why, ready}); {
		case old != nil && old.fitness == fit:
		case why != nil:
			log.Warn("a node is "+fit.String(), "node", u.target.Addr, "cause", why)
		default:
			log.Info("a node is "+fit.String(), "node", u.target.Addr)
		}
		if fit == unready {
			return
		}
		_ = sched.Sleep(ctx, sched.Real{}, probeEvery)
	}
}

func (u *upstream) probe(ctx context.Context) (fitness, error) {
	if err := u.target.Ready(ctx); err != nil {
		return unready, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	if _, err := dial.Call[struct{}](ctx, u.target, http.MethodGet, opsapi.CaughtUpPath, struct{}{}); err != nil {
		return behind, err
	}
	return caughtUp, nil
}

// pick takes turns among the fittest of the nodes that have not failed a call. It returns nil if none is ready.
func (p *Proxy) pick(failed []*upstream) (*upstream, *state) {
	type candidate struct {
		node  *upstream
		state *state
	}
	best, fittest := behind, make([]candidate, 0, 8)
	for _, u := range p.nodes {
		s := u.state.Load()
		if s == nil || s.fitness < best || slices.Contains(failed, u) {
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

// ready says why no node can be used, or returns nil.
func (p *Proxy) ready() error {
	var reasons []string
	for _, u := range p.nodes {
		switch s := u.state.Load(); {
		case s == nil:
			reasons = append(reasons, u.target.Addr+" has yet to answer")
		case s.fitness == unready:
			reasons = append(reasons, s.why.Error())
		default:
			return nil
		}
	}
	return dberr.New(dberr.Unavailable, "the proxy has no ready node: %s", strings.Join(reasons, "; "))
}
