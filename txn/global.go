package txn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// GlobalReader reads all the groups that this node holds, as one snapshot. To know that it
// has every commit up to a time it goes by the census that came with the time's cut, or else polls the nodes that share its slots.
// The readers that arrive during one poll share the next.
type GlobalReader struct {
	env
	host       *raftgroup.Host
	reader     *Reader
	snapshots  *Snapshots
	member     *placement.Member
	attendance *attendance
	tasks      *sched.Tasks

	mu      sync.Mutex
	running bool
	next    *pollRound
	// counting has the waits for a census that are under way, by the time that their readers share.
	counting map[hlc.Timestamp]*pollRound
	// This node's replica is complete up to at, under that version of the catalog, in the slots that it held then.
	at      hlc.Timestamp
	catalog uint64
	held    *raftgroup.Holdings
}

type pollRound struct {
	done  atomic.Bool
	ended sched.Cond
	err   error
}

// Snapshot is Snapshots.Take for a read of all groups.
func (g *GlobalReader) Snapshot(ctx context.Context) (Consistency, error) {
	if g.host.SharesCuts() {
		return g.snapshots.takeWithCensus(ctx)
	}
	if len(g.member.Catalog().Nodes) == 1 {
		return g.snapshots.Take(ctx, nil)
	}
	// The poll runs beside the cut, and mostly confirms its time. If not, or if it fails, Read polls again.
	round := g.joinPoll()
	how, err := g.snapshots.Take(ctx, nil)
	if err == nil && round != nil {
		err = round.await(ctx, g.sched)
	}
	return how, err
}

// Read runs read on a view of every group that this node holds: as they are,
// if how is eventual, or else at its time. Only what is in scope need be right,
// and the reader must pass over the rows of any slot that the view's Held lacks, or cannot tell the past of.
func (g *GlobalReader) Read(ctx context.Context, how Consistency, scope replica.Scope, read func(*replica.View) error) error {
	held := g.host.Holdings()
	if !how.Eventual {
		if !g.complete(how.At, held) && g.host.SharesCuts() {
			g.awaitCensus(ctx, how.At)
		}
		if !g.complete(how.At, held) {
			if err := g.awaitPoll(ctx); err != nil {
				return err
			}
		}
		locks := g.reader.locksInHeldSlots(func(l *replica.Lock) bool { return how.waitsFor(l, scope) })
		if err := g.reader.awaitLocks(ctx, how, scope, locks); err != nil {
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

// complete reports whether this node's replica has every entry up to a time, in the slots held.
func (g *GlobalReader) complete(at hlc.Timestamp, held *raftgroup.Holdings) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return at <= g.at && g.held == held && g.catalog == g.member.Catalog().Version
}

func (g *GlobalReader) noteComplete(at hlc.Timestamp, catalog *placement.Catalog, held *raftgroup.Holdings) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if at > g.at || g.held != held || g.catalog != catalog.Version {
		g.at, g.catalog, g.held = at, catalog.Version, held
	}
}

// awaitCensus completes this node's replica up to a time, if a census allows. Whatever goes wrong, a poll will mend or report.
func (g *GlobalReader) awaitCensus(ctx context.Context, at hlc.Timestamp) {
	g.mu.Lock()
	round, begun := g.counting[at]
	if !begun {
		round = &pollRound{}
		g.counting[at] = round
	}
	g.mu.Unlock()
	if begun {
		_ = round.await(ctx, g.sched)
		return
	}
	defer calltrace.Begin(ctx).End(calltrace.ReadBarrier)
	if catalog, held := g.member.Catalog(), g.host.Holdings(); catalog.AbsenceOf(g.endpoint.ID()) == nil {
		if reached, err := g.host.CensusBarrier(ctx, catalog.Slots, at); err == nil {
			g.noteComplete(reached, catalog, held)
		}
	}
	g.mu.Lock()
	delete(g.counting, at)
	g.mu.Unlock()
	round.end()
}

// joinPoll returns a poll that has yet to begin, or nil if the node is stopping.
func (g *GlobalReader) joinPoll() *pollRound {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.running && !g.tasks.Go(g.runPolls) {
		return nil
	}
	if g.next == nil {
		g.next = &pollRound{}
	}
	g.running = true
	return g.next
}

func (round *pollRound) end() {
	round.done.Store(true)
	round.ended.Broadcast()
}

func (round *pollRound) await(ctx context.Context, s sched.Scheduler) error {
	defer calltrace.Begin(ctx).End(calltrace.ReadBarrier)
	return round.ended.Wait(ctx, s, sched.Forever, round.done.Load)
}

func (g *GlobalReader) awaitPoll(ctx context.Context) error {
	round := g.joinPoll()
	if round == nil {
		return raftgroup.ErrStopped
	}
	if err := round.await(ctx, g.sched); err != nil {
		return err
	}
	return round.err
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
		round.err = g.pollEveryNode(ctx)
		round.end()
	}
}

// pollEveryNode polls until it is answered. A poll cannot tell a node whose disk is stuck from
// much to catch up on, and a cut can. So a slow one is begun again after a cut, which shuts such a node out.
func (g *GlobalReader) pollEveryNode(ctx context.Context) error {
	const usualPoll = 500 * time.Millisecond
	slow := false
	err := g.attendance.persist(ctx, func(ctx context.Context, catalog *placement.Catalog, ready bool) (bool, error) {
		ctx, cancel := g.sched.WithTimeout(ctx, usualPoll+10*g.endpoint.RoundTrip())
		defer cancel()
		done, err := g.poll(ctx, catalog, ready)
		slow = !done && ctx.Err() != nil
		return done || slow, err
	})
	if !slow {
		return err
	}
	if _, err := g.snapshots.Take(ctx, nil); err != nil {
		g.log.Debug("could not go on without the nodes that do not answer", "error", err)
	}
	return g.attendance.persist(ctx, g.poll)
}

// poll completes this node's replica up to a fresh time.
func (g *GlobalReader) poll(ctx context.Context, catalog *placement.Catalog, ready bool) (done bool, err error) {
	if catalog.AbsenceOf(g.endpoint.ID()) != nil {
		return true, raftgroup.ErrNotHeld
	}
	if !ready {
		return false, nil
	}
	held := g.host.Holdings()
	at, err := g.host.GlobalReadBarrier(ctx, catalog.Slots)
	if err != nil {
		return errors.Is(err, raftgroup.ErrBehind) || errors.Is(err, raftgroup.ErrNotHeld), err
	}
	g.noteComplete(at, catalog, held)
	return true, nil
}
