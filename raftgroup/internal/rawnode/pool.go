package rawnode

import (
	"math"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Pool makes nodes, and keeps idle ones for other groups.
//
// Making a RawNode and resuming a term cost more than the write that needs them. One that has
// nothing in flight holds only its role, its term, its vote and one index. So it suits any
// other group in the same state, once indexes are shifted to line up.
type Pool struct {
	// MaxIdle bounds the nodes kept, and MessageBytes an append.
	MaxIdle, MessageBytes int

	idle     map[idleKind][]*Node
	count    int
	usedAt   time.Duration
	outgoing Message
}

// IdleTime is how long a pool that gets no node back keeps those that it has.
const IdleTime = 10 * time.Second

// firstBase keeps shifted indexes positive: no group's log will get this long.
const firstBase = 1 << 48

// idleKind is all that an idle node must have in common with its next group.
type idleKind struct {
	term             uint64
	seats            int
	seat, vote, lead seating.Seat
}

func (s State) idleKind() idleKind { return idleKind{s.Term, s.Seats, s.Seat, s.Vote, s.Lead} }

// Attach returns a node for a group, in the role that its state gives it. atRest says that the
// seat has applied its whole log and, if it leads, that the last entry is of its term and on every seat.
//
// The seat that won the group's term becomes its leader again, with no election. No other seat can
// have won that term. But this is safe only if the seat has lost no entry that it sent, which package doubt sees to:
//
//  1. A leader sends entry 5 of term 1, and crashes before its own sync.
//  2. It resumes term 1 with four entries, and appends another entry 5.
//  3. A follower that has the first one sees the same term and index, and takes its log to match.
func (p *Pool) Attach(log Log, atRest bool) (*Node, error) {
	state := log.RaftState()
	kind := state.idleKind()
	if idle := p.idle[kind]; atRest && len(idle) > 0 {
		n := idle[len(idle)-1]
		p.idle[kind] = idle[:len(idle)-1]
		p.count--
		n.log, n.base, n.reused = log, n.base-state.Applied.Index, true
		return n, nil
	}
	if state.Lead == state.Seat && state.Vote == state.Seat {
		return p.resume(log)
	}
	return p.NewFollower(log)
}

// NewFollower returns a node that follows, even in a term that its seat won.
func (p *Pool) NewFollower(log Log) (*Node, error) { return p.newNode(log, log.RaftState().Term) }

func (p *Pool) newNode(log Log, term uint64) (n *Node, err error) {
	state := log.RaftState()
	n = &Node{log: log, pool: p, base: firstBase, startTerm: term}
	// Nothing ticks the node. Elections and retries come from our own timers, which a seed replays.
	n.raw, err = raft.NewRawNode(&raft.Config{
		ID: uint64(state.Seat), Storage: (*storage)(n), Applied: n.base + state.Applied.Index, Logger: quietLogger{},
		ElectionTick: 2, HeartbeatTick: 1, PreVote: true, DisableProposalForwarding: true,
		MaxCommittedSizePerReady: math.MaxUint64, // See Ready.Committed.
		MaxSizePerMsg:            uint64(p.MessageBytes), MaxInflightMsgs: 64, MaxInflightBytes: 8 * uint64(p.MessageBytes),
	})
	return n, err
}

// resume replays, from the term before, the election that the seat won.
func (p *Pool) resume(log Log) (*Node, error) {
	state := log.RaftState()
	n, err := p.newNode(log, state.Term-1)
	if err != nil {
		return nil, err
	}
	if err := n.stepLocal(raftpb.MsgTimeoutNow, 0); err != nil {
		return nil, err
	}
	n.raw.Advance(n.raw.Ready()) // This counts our own vote, and discards the requests for the others.
	n.role, n.lead, n.resumed = raft.StateLeader, state.Seat, true
	return n, n.stepFromOthers(raftpb.MsgVoteResp)
}

// Detach takes back the node of a group that is at rest, as Attach means it, and has no
// Ready. It reports false, and leaves the node with its group, if raft is not at rest too.
func (p *Pool) Detach(n *Node, now time.Duration) bool {
	state := n.log.RaftState()
	last := n.base + state.Applied.Index
	atRest := n.role == raft.StateFollower || n.role == raft.StateLeader
	if n.role == raft.StateLeader {
		n.raw.WithProgress(func(_ uint64, _ raft.ProgressType, p tracker.Progress) {
			atRest = atRest && p.State == tracker.StateReplicate && p.Match == last
		})
	}
	if atRest && p.count < p.MaxIdle {
		if p.idle == nil {
			p.idle = map[idleKind][]*Node{}
		}
		n.log, n.base = nil, last
		p.idle[state.idleKind()] = append(p.idle[state.idleKind()], n)
		p.count++
		p.usedAt = now
	}
	return atRest
}

// Idle returns the number of nodes kept.
func (p *Pool) Idle() int { return p.count }

// Expire lets go of the idle nodes, if they have been so for IdleTime.
func (p *Pool) Expire(now time.Duration) {
	if now-p.usedAt >= IdleTime {
		p.idle, p.count = nil, 0
	}
}
