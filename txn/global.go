package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// GlobalReader reads all the groups that this node holds, as one snapshot. To know that it
// has every commit up to a time it polls all the nodes. The readers that arrive during one poll share the next.
type GlobalReader struct {
	env
	host     *raftgroup.Host
	reader   *Reader
	member   *placement.Member
	shutOuts *placement.ShutOuts
	tasks    *sched.Tasks

	mu      sync.Mutex
	running bool
	next    *pollRound
	// This node's replica is complete up to at, under that version of the catalog, in the slots that it held then.
	at      hlc.Timestamp
	catalog uint64
	held    *raftgroup.Holdings
}

type pollRound struct {
	done  atomic.Bool
	ended sched.Cond
	at    hlc.Timestamp
	err   error
}

// PickReadTime picks a time that follows every commit acknowledged so far, for a read of all groups.
func (g *GlobalReader) PickReadTime(ctx context.Context) (Consistency, error) {
	at, err := g.awaitPoll(ctx)
	if errors.Is(err, raftgroup.ErrBehind) || errors.Is(err, raftgroup.ErrNotHeld) {
		at, err = g.host.PickReadTime(ctx) // Another node's replica will have to serve the read.
	}
	return Consistency{At: at}, err
}

// Read runs read on a view of every group that this node holds: as they are,
// if how is eventual, or else at its time. Only what is in scope need be right,
// and the reader must pass over the rows of any slot that the view's Held lacks, or cannot tell the past of.
func (g *GlobalReader) Read(ctx context.Context, how Consistency, scope replica.Scope, read func(*replica.View) error) error {
	held := g.host.Holdings()
	if !how.Eventual {
		g.mu.Lock()
		confirmed := how.At <= g.at && g.held == held && g.catalog == g.member.Catalog().Version
		g.mu.Unlock()
		if !confirmed {
			if _, err := g.awaitPoll(ctx); err != nil {
				return err
			}
		}
		if err := g.reader.awaitLocks(ctx, how, scope, g.reader.locksInHeldSlots()); err != nil {
			return err
		}
	}
	view := g.reader.viewOf(held, how.At)
	if view == nil {
		return g.Read(ctx, how, scope, read)
	}
	defer view.Close()
	return read(view)
}

func (g *GlobalReader) awaitPoll(ctx context.Context) (hlc.Timestamp, error) {
	defer calltrace.Begin(ctx).End(calltrace.ReadBarrier)
	g.mu.Lock()
	if g.next == nil {
		g.next = &pollRound{}
	}
	round := g.next
	if !g.running && !g.tasks.Go(g.runPolls) {
		g.mu.Unlock()
		return 0, raftgroup.ErrStopped
	}
	g.running = true
	g.mu.Unlock()
	if err := round.ended.Wait(ctx, g.sched, sched.Forever, round.done.Load); err != nil {
		return 0, err
	}
	return round.at, round.err
}

func (g *GlobalReader) runPolls(ctx context.Context) {
	for {
		g.mu.Lock()
		round := g.next
		g.next, g.running = nil, round != nil
		g.mu.Unlock()
		if round == nil {
			return
		}
		var version uint64
		held := g.host.Holdings()
		if round.at, version, round.err = g.poll(ctx); round.err == nil {
			g.mu.Lock()
			g.at, g.catalog, g.held = round.at, version, held
			g.mu.Unlock()
		}
		round.done.Store(true)
		round.ended.Broadcast()
	}
}

// poll completes this node's replica up to a fresh time, shutting out the nodes that do not answer.
func (g *GlobalReader) poll(ctx context.Context) (at hlc.Timestamp, version uint64, err error) {
	// A node is given a moment to come back before the cluster goes to the trouble.
	const grace, pause, patience = 150 * time.Millisecond, 10 * time.Millisecond, 4 * time.Second
	ctx, cancel := g.sched.WithTimeout(ctx, patience+20*g.endpoint.RoundTrip())
	defer cancel()
	for began := g.sched.Now(); ; {
		catalog := g.member.Catalog()
		var down []peer.NodeID
		if nodes := catalog.NodeIDs(); len(g.endpoint.Live(nodes)) < len(nodes) {
			down = slices.DeleteFunc(catalog.Active(), g.endpoint.Up)
		}
		switch {
		case catalog.AbsenceOf(g.endpoint.ID()) != nil:
			return 0, 0, raftgroup.ErrNotHeld
		case len(down) > 0 && g.sched.Now()-began < grace:
		case len(down) > 0:
			err = g.shutOuts.Begin(ctx, down)
		case slices.ContainsFunc(catalog.Absences, func(a placement.Absence) bool { return !a.Closed }):
			err = g.shutOuts.Close(ctx, catalog)
		default:
			if at, err = g.host.GlobalReadBarrier(ctx, catalog.Slots); err == nil || errors.Is(err, raftgroup.ErrBehind) || errors.Is(err, raftgroup.ErrNotHeld) {
				return at, catalog.Version, err
			}
		}
		if errors.Is(err, raftgroup.ErrUnreachable) {
			return 0, 0, err
		}
		if sched.Sleep(ctx, g.sched, pause) != nil {
			return 0, 0, whyStalled(catalog.Slots, g.endpoint.Up)
		}
	}
}
