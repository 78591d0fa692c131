package progress

import (
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func FuzzNotice(f *testing.F) {
	codectest.Wire[Notice]().Fuzz(f, map[string]Notice{
		"01 02 ac02": {Committed, raftlog.Position{Term: 2, Index: 300}},
		"02 00 00":   {Kind: Durable},
		"03 00 00":   {Kind: Ask},
		"04 00 00":   {Kind: Reply},
		"05 00 00":   {Kind: Stalled},
		"06 00 00":   {Kind: TransferComing},
	})
}

func TestANoticeWakesAGroupOnlyToHelpItsSenderOrClearADebt(t *testing.T) {
	for kind, want := range map[NoticeKind][2]bool{
		Committed: {}, Ask: {}, TransferComing: {}, Durable: {false, true}, Reply: {true, true}, Stalled: {true, true},
	} {
		n := Notice{Kind: kind}
		if got := [2]bool{n.Wakes(false), n.Wakes(true)}; got != want {
			t.Errorf("kind %d wakes %v without and with debts, want %v", kind, got, want)
		}
	}
}

func TestWhatASeatHasAppliedOutlastsTheTermAndWhatItMatchedDoesNot(t *testing.T) {
	var p Peers
	p.NoteApplied(2, 5)
	p.NoteApplied(2, 3) // It was overtaken.
	if !p.NoteMatched(2, 8) || p.NoteMatched(2, 8) || p.NoteMatched(2, 7) {
		t.Error("only the first acknowledgement is news")
	}
	if p.Has(2) != 8 || p.Applied(2) != 5 || p.Has(3) != 0 {
		t.Errorf("it knows %+v", p)
	}
	p.ForgetMatched()
	if p.Has(2) != 5 {
		t.Errorf("in a new term the seat has %d", p.Has(2))
	}
}

func TestASeatNeedsTheLogUntilItHasCaughtUp(t *testing.T) {
	var p Peers
	check := func(when string, want bool) {
		t.Helper()
		if got := p.NeedsLog(2, 20); got != want {
			t.Errorf("%s, NeedsLog is %v", when, got)
		}
	}
	check("before it has been heard from", true)
	if !p.BeginTransfer(2) || p.BeginTransfer(2) {
		t.Error("one transfer at a time should start")
	}
	check("during a transfer", true)
	p.EndTransfer(2)
	check("after it", true)
	p.NoteMatched(2, 9)
	check("once it is within the log", true)
	p.NoteMatched(2, 20)
	check("once it has it all", false)
}

func TestWhatAGroupWithWorkLeftDoesNext(t *testing.T) {
	leader, follower := Status{CanMakeProgress: true, Leads: true, Replicating: true}, Status{CanMakeProgress: true, LeaderUp: true}
	stalled := Timing{Now: Timing{}.RetryTime(0)}
	for name, c := range map[string]struct {
		status    Status
		timing    Timing
		requested bool
		want      Action
	}{
		"with no majority":                   {Status{Leads: true}, stalled, true, Wait},
		"a leader at work":                   {leader, Timing{}, false, Wait},
		"a leader that has stalled":          {leader, stalled, false, Resend},
		"a leader with distant peers":        {leader, Timing{Now: stalled.Now, RoundTrip: time.Second}, false, Wait},
		"a leader asked to help":             {leader, Timing{}, true, Resend},
		"a leader that has just woken":       {Status{CanMakeProgress: true, Leads: true}, Timing{}, false, Resend},
		"a follower":                         {follower, Timing{}, false, Wait},
		"a follower that has stalled":        {follower, stalled, false, RemindLeader},
		"a follower to which the work falls": {follower, Timing{}, true, Campaign},
		"a follower with no leader":          {Status{CanMakeProgress: true}, Timing{}, false, Campaign},
	} {
		var r Retry
		if c.requested {
			r.RequestCatchUp()
		}
		if got := r.Next(c.timing, c.status); got != c.want {
			t.Errorf("%s: action %d, want %d", name, got, c.want)
		}
	}
}

// nextAction lets time pass until there is something to do, and returns that and how long it took.
func nextAction(r *Retry, t *Timing, s Status) (Action, time.Duration) {
	for began := t.Now; ; t.Now += time.Millisecond {
		if a := r.Next(*t, s); a != Wait && (a != Campaign || r.MayCampaign(t.Now)) {
			return a, t.Now - began
		}
	}
}

func TestAFollowerRemindsALiveLeaderEverMoreRarelyAndThenStands(t *testing.T) {
	var r Retry
	var now Timing
	follower := Status{CanMakeProgress: true, LeaderUp: true}
	for attempt := range 4 {
		if a, waited := nextAction(&r, &now, follower); a != RemindLeader || waited != now.RetryTime(0)<<attempt {
			t.Fatalf("attempt %d is action %d after %v", attempt, a, waited)
		}
	}
	if a, _ := nextAction(&r, &now, follower); a != Campaign {
		t.Errorf("then comes action %d", a)
	}
	r.Progressed(now.Now)
	if a, waited := nextAction(&r, &now, follower); a != RemindLeader || waited != now.RetryTime(0) {
		t.Errorf("after progress comes action %d in %v", a, waited)
	}
}

func TestSeatsStandForElectionInOrderAndBackOff(t *testing.T) {
	var r Retry
	now, third := Timing{Now: time.Hour}, Status{CanMakeProgress: true, SeatsAhead: 2}
	for i, elections := range []time.Duration{2, 1, 2, 4, 8, 16, 16} {
		if _, waited := nextAction(&r, &now, third); waited != elections*now.electionTime() {
			t.Errorf("campaign %d comes after %v", i, waited)
		}
		r.Campaigned(now, func(d time.Duration) time.Duration { return d })
	}
	now.Now += time.Hour
	r.YieldToCandidate(now)
	if _, waited := nextAction(&r, &now, third); waited != now.electionTime() {
		t.Errorf("another candidate gets %v", waited)
	}
}

func TestABusyLeaderResendsOnlyToASeatThatStaysSilent(t *testing.T) {
	const two, three seating.SeatSet = 1 << 2, 1 << 3
	var r Retry
	if got := r.CheckSilence(Timing{}, two|three); got != 0 || r.SilenceCheckDue(0) {
		t.Fatalf("at first sight it resends to %b, or checks again at once", got)
	}
	r.Acknowledged(2, 0)
	if got := r.CheckSilence(Timing{Now: time.Second}, two|three); got != three || !r.Retrying() {
		t.Errorf("it resends to %b", got)
	}
}

// creditor is seat 3 of a slot, and the groups in which it is owed.
type creditor struct {
	*Sweeper
	view  peertest.View
	slots []*seating.Local
	debts []seating.GroupID
	now   Timing
}

var third = seating.Place{Seat: 3}

func newCreditor(limit int, debts ...seating.GroupID) *creditor {
	c := &creditor{Sweeper: NewSweeper(1, limit), view: peertest.View{Self: 1}, debts: debts}
	c.slots = seating.NewTable(seating.Layout{{Seats: []peer.NodeID{1, 2, 3}}}, nil, &c.view, nil).Slots
	c.NoteDebt(third)
	return c
}

// sweep returns the names of the groups asked about.
func (c *creditor) sweep() (names seating.GroupID) {
	c.now.Now += time.Minute
	if c.Due(c.now.Now) {
		c.Sweep(c.now, c.slots, func(_ seating.Place, from seating.GroupID, limit int) (asked int, next seating.GroupID) {
			first, _ := slices.BinarySearch(c.debts, from)
			for _, id := range c.debts[first:] {
				if asked == limit {
					return asked, id
				}
				names += id
				asked++
			}
			return asked, ""
		})
	}
	return names
}

func TestSweepsAskALiveSeatWithinTheBoundAndGoRound(t *testing.T) {
	c := newCreditor(2, "a", "b", "c", "d")
	check := func(when string, want seating.GroupID) {
		t.Helper()
		if got := c.sweep(); got != want {
			t.Errorf("%s, it asks about %q, want %q", when, got, want)
		}
	}
	c.view.Down = []peer.NodeID{3}
	check("while the seat is down", "")
	c.view.Down = nil
	check("once it is up", "ab")
	if got := [...]bool{c.BeginCatchUp(), c.BeginCatchUp(), c.BeginCatchUp()}; got != [...]bool{true, true, false} {
		t.Fatal("two groups should catch up at once")
	}
	check("with no room", "")
	c.EndCatchUp()
	check("with room for one", "c")
	check("next", "d")
	check("at the end", "a")
}

func TestASeatIsOwedUntilAWholePassFindsNothing(t *testing.T) {
	c := newCreditor(2, "a")
	c.sweep()
	c.debts = nil
	c.NoteDebt(third) // A debt recorded during a pass may be behind its cursor.
	for _, want := range []bool{true, false} {
		c.sweep()
		if c.Owes(third) != want || c.OwesAnyone() != want {
			t.Errorf("Owes is %v, want %v", c.Owes(third), want)
		}
	}
}
