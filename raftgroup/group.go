package raftgroup

import (
	"github.com/kindred-db/kindred/raftgroup/internal/flow"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// group is an awake group: each part's state for it. docs/architecture.md has a table of its states.
type group struct {
	logstore.Group
	slot *seating.Local
	// node is nil whenever raft has nothing to do, even in an awake group.
	node    *rawnode.Node
	peers   progress.Peers
	retry   progress.Retry
	lull    progress.Lull
	queue   proposal.Queue
	readers read.Waiters
	// lastAppend is where the latest append to each seat ended on its link.
	lastAppend [MaxSeats + 1]flow.Mark

	// committed is the latest entry that another seat says it has applied.
	committed Position
	// scheduled is set while the group is to be served in this round, and syncing while it waits for the disk.
	scheduled, syncing bool
	// held is set while its next Ready waits for a cut to close.
	held bool
	// unannounced is set while the other seats have not been told what was applied.
	unannounced bool
	// catchingUp is set while the group counts against the sweeper's bound.
	catchingUp bool
}

// leads reports whether this seat won the group's term. Another seat may have won a later one.
func (g *group) leads() bool { return g.LedBy(g.slot.Own) }

// leaderUp reports whether another seat leads the group and is up.
func (g *group) leaderUp() bool { return g.Lead != 0 && g.Lead != g.slot.Own && g.reaches(g.Lead) }

func (g *group) reaches(seat Seat) bool { return g.slot.Reachable(g.ID, seat) }

// blocked reports whether raft must wait for the disk before its next step.
func (g *group) blocked() bool { return g.syncing || g.Installing != 0 }

// lacks reports whether a seat may be missing some of this seat's log.
func (g *group) lacks(seat Seat) bool { return g.peers.Has(seat) < g.LastIndex() }

// lagging returns the live seats that may be missing some of this seat's log.
func (g *group) lagging() (seats seating.SeatSet) {
	for seat := range g.slot.Others {
		if g.lacks(seat) && g.reaches(seat) {
			seats.Add(seat)
		}
	}
	return seats
}

// atRest reports whether an idle node describes the group truly. For a leader
// that claims that every follower has the whole log, which is all committed.
func (g *group) atRest() bool {
	if !g.AllApplied() {
		return false
	}
	if !g.leads() {
		return true
	}
	for seat := range g.slot.Others {
		if g.lacks(seat) {
			return false
		}
	}
	return g.Applied.Term == g.Term
}

// needsRaft reports whether the group has work that only more replication or an election can finish.
func (g *group) needsRaft() bool {
	return g.retry.CatchUpRequested() || !g.AllApplied() || (g.leads() && g.node != nil && g.lagging() != 0)
}

func (g *group) retryStatus() progress.Status {
	s := progress.Status{CanMakeProgress: g.slot.CanMakeProgress(), Leads: g.leads(), Replicating: g.node != nil, LeaderUp: g.leaderUp()}
	for seat := range g.slot.Others {
		if seat < g.slot.Own && g.reaches(seat) {
			s.SeatsAhead++
		}
	}
	return s
}

func (g *group) report() read.Report { return reportOf(&g.Record, g.Log.Last(), g.slot) }

func reportOf(record *Record, last Position, s *seating.Local) read.Report {
	return read.Report{Term: record.Term, Lead: record.Lead, Leads: record.LedBy(s.Own), Last: last, Applied: record.Applied}
}

// RaftState implements rawnode.Log.
func (g *group) RaftState() rawnode.State {
	return rawnode.State{Seat: g.slot.Own, Seats: len(g.slot.Seats), Term: g.Term, Vote: g.Vote, Lead: g.Lead, Applied: g.Applied}
}

// LastIndex implements rawnode.Log.
func (g *group) LastIndex() uint64 { return g.Log.Last().Index }

// RaftTerm implements rawnode.Log.
func (g *group) RaftTerm(index uint64) uint64 {
	term, err := g.TermAt(index)
	loop.Must(err)
	return term
}

// RaftEntry implements rawnode.Log.
func (g *group) RaftEntry(index uint64) raftlog.Entry {
	e, err := g.EntryAt(index)
	loop.Must(err)
	return e
}
