package read

import (
	"errors"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func TestAPollAsksEveryNodeThatSharesASlot(t *testing.T) {
	three := nodes(1, 2, 3)
	for name, c := range map[string]struct {
		slots     seating.Layout
		want      []peer.NodeID
		picksTime bool
		err       error
	}{
		"three nodes":          {seating.Layout{{Seats: three}}, nodes(2, 3), true, nil},
		"one is shut out":      {seating.Layout{{Seats: three, Out: nodes(3)}}, nodes(2), true, nil},
		"five copies":          {seating.Layout{{Seats: nodes(1, 2, 3, 4, 5)}}, nodes(2, 3, 4, 5), false, nil},
		"a slot is elsewhere":  {seating.Layout{{Seats: three}, {Seats: nodes(3, 4, 5)}}, nodes(2, 3), false, nil},
		"a seat is on its way": {seating.Layout{{Seats: three, Filling: seating.Filling{Seat: 2}}}, nil, false, seating.ErrLayoutChanged},
	} {
		got, picksTime, err := PlanPoll(append(seating.Layout{{Seats: three}}, c.slots...), 1)
		if !slices.Equal(got, c.want) || picksTime != c.picksTime || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v, %v", name, got, picksTime, err)
		}
	}
}

func TestAPollsReplyLeavesOutOnlyWhatTheAskerWillFindAnyway(t *testing.T) {
	leads := Report{Term: 2, Lead: 1, Leads: true, Last: at(2, 5), Applied: at(2, 5)}
	follows := Report{Term: 2, Lead: 2, Last: at(2, 5), Applied: at(2, 5)}
	unapplied := Report{Term: 2, Lead: 2, Last: at(2, 5), Applied: at(2, 4)}
	for name, c := range map[string]struct {
		own              Report
		matched, applied uint64
		out              []peer.NodeID
		want             bool
	}{
		"the asker has applied it all":      {unapplied, 0, 5, nil, false},
		"it has matched this leader":        {leads, 5, 0, nil, false},
		"it is behind this leader":          {leads, 4, 4, nil, true},
		"the leader will list it":           {follows, 0, 0, nil, false},
		"the leader is shut out":            {follows, 0, 0, nodes(2), true},
		"our last entry may yet commit":     {unapplied, 5, 0, nil, true},
		"our last entry is an older term's": {Report{Term: 3, Lead: 2, Last: at(2, 5), Applied: at(2, 5)}, 0, 0, nil, true},
	} {
		s := &seating.Local{Slot: seating.Slot{Seats: nodes(1, 2, 3), Out: c.out}, Own: 1}
		if got := MustList(s, c.own, c.matched, c.applied); got != c.want {
			t.Errorf("%s: MustList is %v", name, got)
		}
	}
}
