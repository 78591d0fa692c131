package proposal

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
	"github.com/kindred-db/kindred/raftgroup/internal/flow"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// asker is a node with one proposal, in a slot whose seats are on the nodes of the same numbers.
type asker struct {
	*Router
	t    *testing.T
	view peertest.View
	now  progress.Timing
	p    Proposal
	ends int
	// sent is the last submission, and to where it went.
	sent Submission
	to   peer.NodeID
}

func ask(t *testing.T, down ...peer.NodeID) *asker {
	a := &asker{Router: NewRouter(flow.New(1<<20, 0), 0), t: t, view: peertest.View{Self: 3, Down: down}, p: Proposal{Group: "g"}}
	slot := seating.NewTable(seating.Layout{{Seats: []peer.NodeID{1, 2, 3}}}, nil, &a.view, nil).Slots[0]
	a.Begin(&a.p, slot, 0, func(*Proposal) { a.ends++ })
	a.route(LikelyLeader)
	return a
}

func (a *asker) route(seat seating.Seat) {
	a.to, a.sent, _ = a.Route(&a.p, cmp.Or(seat, seating.FirstSeat), a.now)
}

func (a *asker) hear(from peer.NodeID, answer Answer) {
	a.to, answer.ID = 0, a.p.id
	if p, seat := a.OnAnswer(from, &answer, a.now); p != nil {
		a.route(seat)
	}
}

func (a *asker) wait(d time.Duration) {
	a.to = 0
	a.now.Now += d
	for _, seat := range a.Tick(a.now) {
		a.route(seat)
	}
}

// wantSent checks where the last step sent the proposal, which is 0 for nowhere.
func (a *asker) wantSent(to peer.NodeID, insist bool) {
	a.t.Helper()
	if a.to != to || (to != 0 && a.sent.Insist != insist) {
		a.t.Fatalf("sent %+v to node %d, want node %d and Insist %v", a.sent, a.to, to, insist)
	}
}

func (a *asker) wantEnded(err error) {
	a.t.Helper()
	if a.ends != 1 || !errors.Is(a.p.Err, err) {
		a.t.Fatalf("it has ended %d times, with %v, want once with %v", a.ends, a.p.Err, err)
	}
}

func TestAProposalGoesToTheNextSeatThatIsUp(t *testing.T) {
	ask(t).wantSent(1, false)
	ask(t, 1).wantSent(2, false)
}

func TestOnlyTheSeatLastAskedMayRefuseButAnyMayReportSuccess(t *testing.T) {
	a := ask(t)
	a.hear(1, Answer{Verdict: Redirect, Lead: 2})
	a.wantSent(2, false)
	a.hear(1, Answer{Verdict: OutOfTurns})
	a.hear(1, Answer{Verdict: Done, Result: []byte("first")})
	a.hear(2, Answer{Verdict: Done, Result: []byte("second")})
	a.wantEnded(nil)
	a.wait(time.Hour)
	if string(a.p.Result) != "first" || a.Busy() {
		t.Errorf("the result is %q, and Busy is %v", a.p.Result, a.Busy())
	}
}

func TestAQueuedProposalWaitsForTheLeadersWord(t *testing.T) {
	a := ask(t)
	a.hear(1, Answer{Verdict: Queued})
	a.wait(Patience)
	a.wantSent(0, false)
	a.hear(1, Answer{Verdict: OutOfTurns})
	a.wantEnded(ErrOutOfTurns)
}

func TestASilentLeaderIsAskedAgainBeforeAnotherSeatStands(t *testing.T) {
	a := ask(t)
	for range 3 {
		a.wait(time.Minute)
		a.wantSent(1, false)
	}
	a.wait(time.Minute)
	a.wantSent(2, true)
}

func TestRedirectsThatLeadNowhereEndInAnElection(t *testing.T) {
	a := ask(t, 1)
	a.hear(2, Answer{Verdict: Redirect, Lead: 1})
	a.wantSent(2, true)

	a = ask(t)
	for range seating.MaxSeats {
		a.hear(1, Answer{Verdict: Redirect, Lead: 2})
		a.hear(2, Answer{Verdict: Redirect, Lead: 1})
		a.wantSent(1, false)
	}
	a.hear(1, Answer{Verdict: Redirect, Lead: 2})
	a.wantSent(1, true)
}

func TestAProposalIsResentAtOnceWhenNoAnswerCanCome(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*asker)
		want  peer.NodeID
	}{
		"nothing happens":    {func(*asker) {}, 0},
		"the seat goes down": {func(a *asker) { a.view.Down = []peer.NodeID{1} }, 2},
		"the seat restarts":  {func(a *asker) { a.view.Restarted = []peer.NodeID{1} }, 1},
		"the seat gives up":  {func(a *asker) { a.hear(1, Answer{Verdict: GaveUp}) }, 1},
		"the epoch changes":  {func(a *asker) { a.LayoutChanging(seating.Layout{{Epoch: 1}}) }, 1},
	} {
		a := ask(t)
		c.event(a)
		a.wait(0)
		if a.to != c.want || a.sent.Resent != (c.want != 0) {
			t.Errorf("%s: sent %+v to node %d, want node %d", name, a.sent, a.to, c.want)
		}
	}
}

func TestWithNoMajorityAProposalFailsAndSaysIfItMayStillApply(t *testing.T) {
	unsent, sent := ask(t, 1, 2), ask(t)
	sent.view.Down = unsent.view.Down
	unsent.wait(RefuseAfter + 1)
	unsent.wantEnded(seating.ErrUnreachable)
	sent.wait(abandonAfter)
	if unsent.p.Sent || !sent.p.Sent || sent.p.Ended() {
		t.Fatalf("the proposals are %+v and %+v", unsent.p, sent.p)
	}
	sent.wait(1)
	sent.wantEnded(seating.ErrUnreachable)
}

func TestEndingASpanSparesOtherGroups(t *testing.T) {
	a := ask(t)
	a.EndSpan("other", context.DeadlineExceeded)
	a.EndSpan("g", context.Canceled)
	a.wantEnded(context.Canceled)
}
