package rawnode

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Each TestRaft… holds etcd raft to a behaviour that it has and does not promise.

// seat is one replica of a group of three, which stores each Ready at once.
type seat struct {
	t     *testing.T
	state State
	log   raftlog.Tail
	pool  *Pool
	node  *Node
	// applied has the data of the entries and transfers that it has applied.
	applied string
}

func (s *seat) RaftState() State                     { return s.state }
func (s *seat) FirstIndex() uint64                   { return s.log.Before.Index + 1 }
func (s *seat) LastIndex() uint64                    { return s.log.Last().Index }
func (s *seat) RaftTerm(index uint64) uint64         { return s.log.Position(index).Term }
func (s *seat) RaftEntry(index uint64) raftlog.Entry { return s.log.After(index - 1)[0] }

func (s *seat) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *seat) attach() *Node {
	if s.node == nil {
		var err error
		s.node, err = s.pool.Attach(s, true)
		s.must(err)
	}
	return s.node
}

func (s *seat) propose(data string) uint64 {
	index, err := s.attach().Propose([][]byte{[]byte(data)})
	s.must(err)
	return index
}

// envelope is a message, whose Peer is its sender.
type envelope struct {
	to seating.Seat
	Message
}

// drain takes every Ready, and returns what was sent.
func (s *seat) drain() (sent []envelope) {
	for taken := 0; s.node != nil && s.node.HasReady(); taken++ {
		if taken > 10 {
			s.t.Fatal("raft does not move on from a Ready")
		}
		ready := s.node.Ready()
		if ready.Term != 0 {
			s.state.Term, s.state.Vote, s.state.Lead = ready.Term, ready.Vote, ready.Lead
		}
		s.state.Lead = cmp.Or(ready.Lead, s.state.Lead)
		if ready.State != nil {
			s.log, s.state.Applied, s.applied = raftlog.Tail{Before: ready.State.At}, ready.State.At, string(ready.State.Data)
		}
		if len(ready.Entries) > 0 {
			s.log.Replace(s.log.Position(ready.After), ready.Entries)
		}
		for index, e := range ready.Committed() {
			s.state.Applied = raftlog.Position{Term: e.Term, Index: index}
			s.applied += string(e.Data)
		}
		s.node.Release(func(m *Message) {
			e := envelope{m.Peer, *m}
			e.Peer, e.Entries = s.state.Seat, slices.Clone(m.Entries)
			sent = append(sent, e)
		})
	}
	return sent
}

type group map[seating.Seat]*seat

// asleep returns a group whose seats have all applied up to an index, under the home's term 3.
func asleep(t *testing.T, index uint64) group {
	g, last := group{}, raftlog.Position{Term: 3, Index: index}
	for id := seating.FirstSeat; id <= 3; id++ {
		g[id] = &seat{
			t: t, state: State{Seat: id, Seats: 3, Term: 3, Vote: seating.FirstSeat, Lead: seating.FirstSeat, Applied: last},
			log: raftlog.Tail{Before: last}, pool: &Pool{MaxIdle: 1, MessageBytes: 1 << 10},
		}
	}
	return g
}

// settle delivers messages until there are none, and returns those that it did not: transfers, and all for a deaf seat.
func (g group) settle(deaf ...seating.Seat) (undelivered []envelope) {
	for sent := slices.Concat(g[1].drain(), g[2].drain(), g[3].drain()); len(sent) > 0; sent = sent[1:] {
		if e := sent[0]; e.Kind == Transfer || slices.Contains(deaf, e.to) {
			undelivered = append(undelivered, e)
		} else {
			sent = append(sent, g.deliver(e)...)
		}
	}
	return undelivered
}

func (g group) deliver(e envelope) []envelope {
	to := g[e.to]
	to.must(to.attach().Step(&e.Message))
	return to.drain()
}

func (g group) wantApplied(want ...string) {
	g[1].t.Helper()
	if got := []string{g[1].applied, g[2].applied, g[3].applied}; !slices.Equal(got, want) {
		g[1].t.Fatalf("the seats have applied %q, want %q", got, want)
	}
}

func FuzzMessage(f *testing.F) {
	codectest.Wire[Message]().Fuzz(f, map[string]Message{
		"03 05 04 ac02 07 00 00 02 0500 050178": {Kind: Append, Term: 5, LogTerm: 4, Index: 300, Commit: 7, Entries: []raftlog.Entry{{Term: 5}, {Term: 5, Data: []byte("x")}}},
		"04 05 04 09 00 06 01 00":               {Kind: AppendReply, Term: 5, LogTerm: 4, Index: 9, RejectHint: 6, Reject: true},
		"05 02 01 03 00 00 00 00":               {Kind: Vote, Term: 2, LogTerm: 1, Index: 3},
		"11 02 01 03 00 00 00 00":               {Kind: PreVote, Term: 2, LogTerm: 1, Index: 3},
	})
}

func TestRaftResumesATermByAReplayedElection(t *testing.T) {
	g := asleep(t, 10)
	before := g[1].state
	g[1].attach()
	sent := g[1].drain()
	if g[1].state != before || g[1].node.raw.BasicStatus().RaftState != raft.StateLeader {
		t.Fatalf("the seat is %v, and its state %+v", g[1].node.raw.BasicStatus().RaftState, g[1].state)
	}
	if len(sent) != 2 || slices.ContainsFunc(sent, func(e envelope) bool { return e.Kind != Append || e.Term != 3 }) {
		t.Errorf("it sent %+v, want an append of term 3 to each follower", sent)
	}
}

func TestOnlyTheSeatThatWonATermResumesIt(t *testing.T) {
	for name, change := range map[string]func(*State){
		"it voted for itself, and may have lost": func(s *State) { s.Lead = 0 },
		"its vote is not its own":                func(s *State) { s.Vote = 2 },
	} {
		s := asleep(t, 10)[1]
		change(&s.state)
		if _, err := s.attach().Propose([][]byte{nil}); !errors.Is(err, raft.ErrProposalDropped) {
			t.Errorf("%s: proposing gives %v", name, err)
		}
	}
}

func TestASeatThatWakesKeepsItsVote(t *testing.T) {
	sent := asleep(t, 10).deliver(envelope{2, Message{Kind: Vote, Peer: 3, Term: 3, LogTerm: 3, Index: 10}})
	if len(sent) != 1 || !sent[0].Reject || !sent[0].Kind.IsReply() {
		t.Errorf("asked for a second vote in term 3, it sent %+v", sent)
	}
}

func TestRaftElectsWithNoTicksAndTheOldTermCommitsNothing(t *testing.T) {
	g := asleep(t, 10)
	g[2].must(g[2].attach().Campaign())
	g.settle(1)
	g[1].propose("stale")
	g.settle()
	g[2].propose("a")
	g[2].drain()
	for _, to := range []seating.Seat{1, 3} {
		g[2].must(g[2].node.Resend(to))
	}
	g.settle()
	g.wantApplied("a", "a", "a")
}

func TestRaftPutsAnEntryWhereProposeSays(t *testing.T) {
	g := asleep(t, 10)
	for _, when := range []string{"just resumed", "leading"} {
		index := g[1].propose(when)
		g.settle()
		if got := string(g[1].RaftEntry(index).Data); got != when {
			t.Errorf("%s: entry %d is %q", when, index, got)
		}
	}
}

func TestRaftSendsAResumedLeadersEntryWithoutWaitingForAReply(t *testing.T) {
	g := asleep(t, 10)
	index := g[1].propose("a")
	for _, e := range g[1].drain() {
		g.deliver(e)
	}
	if g[2].LastIndex() != index || g[3].LastIndex() != index {
		t.Errorf("the followers' logs end at %d and %d, want %d", g[2].LastIndex(), g[3].LastIndex(), index)
	}
	g.wantApplied("", "", "") // The forged replies acknowledged nothing.
}

func TestRaftResendsOnAForgedHeartbeatReply(t *testing.T) {
	g := asleep(t, 10)
	for _, c := range []struct{ data, before, after string }{{"probing.", "", "probing."}, {"replicating.", "probing.", "probing.replicating."}} {
		g[1].propose(c.data)
		g.settle(3)
		g.wantApplied(c.after, c.after, c.before)
		g[1].must(g[1].node.Resend(3))
		g.settle()
		g.wantApplied(c.after, c.after, c.after)
	}
}

func TestRaftLearnsACommitFromAForgedHeartbeat(t *testing.T) {
	for _, slept := range []bool{false, true} {
		g := asleep(t, 10)
		index := g[1].propose("a")
		g[1].drain()
		g.deliver(envelope{2, Message{Kind: Append, Peer: 1, Term: 3, LogTerm: 3, Index: 10, Commit: 10, Entries: []raftlog.Entry{{Term: 3}, {Term: 3, Data: []byte("a")}, {Term: 3, Data: []byte("b")}}}})
		if slept {
			g[2].node = nil // The next one knows of no leader.
		}
		before := g[2].state
		learned, err := g[2].attach().LearnCommit(index)
		sent := g[2].drain()
		if !learned || err != nil || len(sent) > 0 || g[2].state.Term != before.Term || g[2].state.Vote != before.Vote {
			t.Errorf("slept %v: LearnCommit gives %v, %v, sends %+v and leaves %+v", slept, learned, err, sent, g[2].state)
		}
		g.wantApplied("", "a", "")
		if learned, _ := g[1].node.LearnCommit(index); learned {
			t.Error("a leader took another's word for a commit")
		}
	}
}

func TestRaftAdvancesWithoutBeingGivenItsReady(t *testing.T) {
	s := asleep(t, 10)[1]
	s.state.Seats = 1 // The leader's own acknowledgement, which Advance delivers, then commits.
	s.propose("a")
	s.drain()
	if s.applied != "a" {
		t.Errorf("applied %q", s.applied)
	}
}

func TestRaftServesAnotherGroupOnceIndexesAreShifted(t *testing.T) {
	last := asleep(t, 10)
	last[1].propose("first")
	last.settle()
	for _, index := range []uint64{500, 2} {
		g := asleep(t, index)
		for id, s := range last {
			if !s.pool.Detach(s.node, 0) {
				t.Fatalf("seat %d is not at rest", id)
			}
			g[id].pool = s.pool
			if n := g[id].attach(); n != s.node || !n.Reused() {
				t.Fatalf("seat %d has a new node", id)
			}
		}
		if got := g[1].propose("a"); got != index+1 {
			t.Errorf("the entry after %d is %d", index, got)
		}
		g.settle()
		g.wantApplied("a", "a", "a")
		if got := g[3].state.Applied.Index; got != index+1 {
			t.Errorf("a follower applied it as %d, want %d", got, index+1)
		}
		last = g
	}
}

func TestALeaderWithAFollowerBehindKeepsItsNode(t *testing.T) {
	g := asleep(t, 10)
	g[1].propose("a")
	g.settle(3)
	if g[1].pool.Detach(g[1].node, 0) {
		t.Error("the node was taken")
	}
}

func TestAnIdleNodeWaitsAWhileForAGroupInItsOwnState(t *testing.T) {
	s := asleep(t, 10)[2]
	s.pool.Detach(s.attach(), 0)
	later, larger := s.state, s.state
	later.Term++
	larger.Seats++
	for _, c := range []struct {
		state  State
		atRest bool
	}{{later, true}, {larger, true}, {s.state, false}} {
		if n, err := s.pool.Attach(&seat{state: c.state, log: s.log}, c.atRest); err != nil || n.Reused() {
			t.Errorf("%+v got the idle node, or %v", c, err)
		}
	}
	for i, now := range []time.Duration{IdleTime - 1, IdleTime} {
		s.pool.Expire(now)
		if s.pool.Idle() != 1-i {
			t.Errorf("%d nodes are idle after %v", s.pool.Idle(), now)
		}
	}
}

func TestRaftSendsASeatNothingUntilItsTransferHasEnded(t *testing.T) {
	g := asleep(t, 10)
	g[3] = asleep(t, 4)[3]
	leader := g[1]
	resendStarts := func(want int) {
		t.Helper()
		leader.must(leader.node.Resend(3))
		if got := g.settle(); len(got) != want {
			t.Fatalf("%d transfers start, want %d", len(got), want)
		}
	}
	leader.propose("a")
	if got := g.settle(); len(got) != 1 || got[0].to != 3 {
		t.Fatalf("the transfers are %+v", got)
	}
	resendStarts(0)
	leader.node.TransferEnded(3, false)
	resendStarts(1)

	// The state arrives, and the reply to it is lost.
	g.deliver(envelope{3, Message{Kind: Transfer, Peer: 1, Term: 3, State: &Transferred{leader.state.Applied, []byte("a")}}})
	leader.propose("b")
	resendStarts(0)
	g.wantApplied("ab", "ab", "a")
	leader.node.TransferEnded(3, true)
	resendStarts(0)
	g.wantApplied("ab", "ab", "ab")
}
