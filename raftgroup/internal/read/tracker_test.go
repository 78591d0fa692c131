package read

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/proposal"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func at(term, index uint64) raftlog.Position { return raftlog.Position{Term: term, Index: index} }

func nodes(ids ...peer.NodeID) []peer.NodeID { return ids }

// The reports of seats that have applied five entries, under seat 1.
var (
	follower = Report{Term: 1, Lead: 1, Last: at(1, 5), Applied: at(1, 5)}
	leader   = Report{Term: 1, Lead: 1, Leads: true, Last: at(1, 5), Applied: at(1, 5)}
)

func (r Report) upTo(last raftlog.Position) Report {
	r.Term, r.Last = last.Term, last
	return r
}

// reader is seat 2 of three, with one read of one group. Seats are on the nodes of the same numbers.
type reader struct {
	*Tracker
	t          *testing.T
	view       peertest.View
	now        time.Duration
	read       *Read
	own        Report
	installing bool
}

func (r *reader) Report(seating.GroupID, *seating.Local) (Report, bool) {
	return r.own, r.installing
}

func layoutAt(epoch uint64, seats ...peer.NodeID) seating.Layout {
	return seating.Layout{{Epoch: 1, Seats: nodes(1, 2, 3)}, {Epoch: epoch, Seats: seats}}
}

func begin(t *testing.T, readTime hlc.Timestamp, down ...peer.NodeID) *reader {
	r := &reader{t: t, own: follower, view: peertest.View{Self: 2, Down: down}, read: New(readTime, []seating.GroupID{"g"})}
	r.Tracker = NewTracker(seating.NewTable(layoutAt(1, 1, 2, 3), nil, &r.view, nil), r, 0)
	if err := r.Begin(r.read, 0); err != nil {
		t.Fatal(err)
	}
	return r
}

// perform does as a host would with some actions, and tells them in words.
func (r *reader) perform(actions []Action) string {
	var told []string
	for _, a := range actions {
		switch a.Kind {
		case SendProbes:
			for _, o := range r.NextWave(r.read, progress.Timing{Now: r.now}) {
				told = append(told, fmt.Sprintf("probe %d", o.To))
			}
		case AwaitApply:
			new(Waiters).Add(r.read, a.Group, a.Target)
			told = append(told, fmt.Sprint("await ", a.Target))
		case ProposeNoOp:
			a.Group.NoOp = proposal.NoOp(a.Group.ID, a.Insist)
			told = append(told, "no-op")
		case End:
			r.Remove(r.read)
			told = append(told, fmt.Sprint("end ", a.Err))
		}
	}
	return strings.Join(told, ", ")
}

func (r *reader) probe() string { return r.perform([]Action{{Kind: SendProbes}}) }

// hear takes a reply that was sent under the first layout.
func (r *reader) hear(from peer.NodeID, clock hlc.Timestamp, report Report) string {
	reply := Reply{Read: r.read.id, Clock: clock, LayoutVersion: 2, Groups: []Answer{{Epoch: 1, Report: report}}}
	if r.OnReply(from, &reply) == nil {
		return ""
	}
	return r.perform(r.Advance(r.read))
}

func (r *reader) wait(d time.Duration) (told string) {
	r.now += d
	for _, actions := range r.Tick(r.now, func(seating.GroupID) bool { return r.installing }) {
		told = r.perform(actions)
	}
	return told
}

func (r *reader) want(got, want string) {
	r.t.Helper()
	if got != want {
		r.t.Fatalf("the read does %q, want %q", got, want)
	}
}

const served = "end <nil>"

func failed(err error) string { return fmt.Sprint("end ", err) }

func TestAReadWaitsForTheMostAdvancedEntryOfAMajority(t *testing.T) {
	for name, c := range map[string]struct {
		report     Report
		installing bool
		want       string
	}{
		"the replica has it":          {leader, false, served},
		"the leader is behind":        {leader.upTo(at(1, 2)), false, served},
		"it does not lead after all":  {follower, false, "probe 1, probe 3"},
		"it has a longer log":         {leader.upTo(at(1, 6)), false, "await {1 6}"},
		"it has a later term's":       {leader.upTo(at(2, 3)), false, "await {2 3}"},
		"our rows are being replaced": {leader, true, "await {1 5}"},
		"the other seat will not say": {Report{}, false, "probe 1, probe 3"},
	} {
		t.Run(name, func(t *testing.T) {
			r := begin(t, 0)
			r.installing = c.installing
			r.want(r.probe(), "probe 1")
			r.want(r.hear(1, 0, c.report), c.want)
		})
	}
}

// The leader may have stamped an entry, and sent it to nobody yet.
func TestAReadWaitsForTheLeader(t *testing.T) {
	for _, readTime := range []hlc.Timestamp{0, 100} {
		r := begin(t, readTime)
		r.probe()
		r.want(r.wait(time.Second), "probe 1, probe 3")
		r.want(r.hear(3, 100, follower), "")
		r.want(r.hear(1, 100, leader.upTo(at(1, 6))), "await {1 6}")
	}
}

func TestAReadWithNoLeaderToAskCommitsANoOp(t *testing.T) {
	for _, readTime := range []hlc.Timestamp{0, 100} {
		r := begin(t, readTime, 1)
		r.want(r.probe(), "probe 3")
		r.want(r.hear(3, 100, follower), "no-op")
	}
}

func TestALeaderOfAnEarlierTermWillNotDo(t *testing.T) {
	r := begin(t, 100, 3)
	r.own = Report{Term: 2, Lead: 3, Last: at(1, 5), Applied: at(1, 5)}
	r.want(r.probe(), "probe 1")
	r.want(r.hear(1, 100, leader), "no-op")
}

func TestEverySeatTogetherWillDoForALeader(t *testing.T) {
	r := begin(t, 0)
	r.own = Report{Term: 2, Last: at(1, 5), Applied: at(1, 5)}
	r.want(r.probe(), "probe 1, probe 3")
	r.want(r.hear(1, 0, follower), "")
	r.want(r.hear(3, 0, r.own), served)
}

// Until the absence is closed, the leader's entries may be on their way to a seat that has already answered.
func TestALeaderIsDoneWithoutOnceItsAbsenceIsClosed(t *testing.T) {
	for want, absent := range map[string][]peer.NodeID{"no-op": nil, served: {1}} {
		r := begin(t, 0, 1)
		layout := layoutAt(1, 1, 2, 3)
		layout[1].Out = nodes(1)
		r.seats.Adopt(layout)
		r.seats.CloseAbsences(absent)
		r.want(r.probe(), "probe 3")
		r.want(r.hear(3, 0, follower), want)
	}
}

func TestProbesThatLeaveBeforeACutServeOnlyIfTheyConfirmItsTime(t *testing.T) {
	for want, cut := range map[string]hlc.Timestamp{served: 110, "probe 1, probe 3": 111} {
		r := begin(t, 0)
		r.AwaitTime(r.read, 100)
		r.want(r.probe(), "probe 1")
		r.want(r.hear(1, 110, leader), "")
		r.FixTime(r.read, cut)
		r.want(r.perform(r.Advance(r.read)), want)
	}
}

func TestAnAnswerConfirmsNoTimeAboveItsClock(t *testing.T) {
	r := begin(t, 100)
	r.probe()
	r.want(r.hear(1, 99, leader), "probe 1, probe 3")
	r.want(r.hear(1, 100, leader), served)
	r.want(r.hear(3, 100, follower), "")
}

func TestAPickedTimeIsTheHighestClockOfAMajority(t *testing.T) {
	r := begin(t, 0)
	r.PickTime(r.read, 100)
	r.want(r.probe(), "probe 1")
	r.want(r.perform(r.Advance(r.read)), "")
	r.want(r.hear(1, 150, leader), served)
	if r.read.At != 150 {
		t.Errorf("the time is %d", r.read.At)
	}
}

func TestAReplicaThatStaysBehindProposesOneNoOpAtATime(t *testing.T) {
	r := begin(t, 0)
	r.probe()
	r.hear(1, 0, leader.upTo(at(1, 6)))
	r.want(r.wait(time.Millisecond), "")
	r.want(r.wait(time.Minute), "no-op")
	r.want(r.wait(time.Minute), "")
	r.installing = true // Another replica can answer sooner.
	r.want(r.wait(time.Minute), failed(seating.ErrNotHeld))
}

func TestAReadWithNoMajorityIsRefused(t *testing.T) {
	r := begin(t, 0, 1, 3)
	r.want(r.wait(proposal.RefuseAfter), "")
	r.want(r.wait(1), failed(seating.ErrUnreachable))
}

func TestAnswersOfAnEarlierEpochDoNotCount(t *testing.T) {
	r := begin(t, 100)
	r.probe()
	r.wait(time.Second)
	r.OnReply(1, &Reply{Read: r.read.id, Clock: 100, Groups: []Answer{{Epoch: 1, Report: leader}}})
	next := layoutAt(2, 1, 2, 3)
	for range r.LayoutChanging(next, r.now) {
		t.Fatal("the read is lost")
	}
	r.seats.Adopt(next)
	r.want(r.hear(1, 100, leader), "")
	r.want(r.wait(0), "probe 1, probe 3")
}

func TestANodeThatLosesItsSeatServesNoRead(t *testing.T) {
	r, next := begin(t, 0), layoutAt(2, 1, 4, 3)
	if lost := slices.Collect(r.LayoutChanging(next, 0)); len(lost) != 1 {
		t.Errorf("%d reads are lost", len(lost))
	}
	r.seats.Adopt(next)
	if err := r.Begin(New(0, []seating.GroupID{"g"}), 0); !errors.Is(err, seating.ErrNotHeld) {
		t.Errorf("a new read gets %v", err)
	}
}

func TestAReadIsCompleteOnceEveryGroupHasAppliedItsTarget(t *testing.T) {
	r, completed := New(0, nil), 0
	begin(t, 0).BeginTargeted(r, []seating.GroupID{"g", "h"}, progress.Timing{})
	var g, h Waiters
	g.Add(r, &r.Groups()[0], at(1, 9))
	g.Add(r, &r.Groups()[0], at(2, 3))
	h.Add(r, &r.Groups()[1], at(1, 1))
	for i, step := range []struct {
		waiters *Waiters
		applied raftlog.Position
		want    int
	}{{&h, at(1, 1), 0}, {&g, at(2, 2), 0}, {&g, at(2, 3), 1}, {&g, at(2, 4), 1}} {
		step.waiters.Release(step.applied, func(*Read) { completed++ })
		if completed != step.want {
			t.Errorf("after step %d it has completed %d times", i, completed)
		}
	}
}
