package txn

import (
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

var claimed = entity.EncodeKey(qt.Key("p", "K", "claimed"))

// readAlone has a claimant read the key, and be told that it has it to itself.
func (c *claimant) readAlone() {
	try, _ := c.askToRead([]entity.Key{claimed})
	c.granted(claimed, false)
	c.show(try)
}

func (c *claimant) mustAskToWrite() (bool, uint64) {
	unsure, try := c.askToWrite([]*part{{group: claimed, command: replica.Command{Mutations: []entity.Mutation{{Key: claimed}}}}})
	return len(unsure) > 0, try
}

func TestWhatAClaimantGivesUp(t *testing.T) {
	const now, brief = time.Second, 10 * time.Millisecond
	older, overdue := raftgroup.Demand{Older: true}, raftgroup.Demand{Older: true, Overdue: true}
	for name, c := range map[string]struct {
		claimant *claimant
		demand   raftgroup.Demand
		want     raftgroup.Concession
	}{
		"nothing to a plain write":                {&claimant{inCall: true}, raftgroup.Demand{}, raftgroup.Concession{}},
		"a share to a reader":                     {&claimant{shown: true}, raftgroup.Demand{Share: true}, raftgroup.Concession{Gives: raftgroup.HolderShares}},
		"nothing while its client works":          {&claimant{shown: true}, older, raftgroup.Concession{}},
		"nothing in a call that has just begun":   {&claimant{shown: true, inCall: true, callSince: now - brief}, older, raftgroup.Concession{}},
		"all while it waits itself":               {&claimant{shown: true, inCall: true}, older, raftgroup.Concession{Gives: raftgroup.HolderYields}},
		"all before its client has seen anything": {&claimant{inCall: true, callSince: now}, older, raftgroup.Concession{Gives: raftgroup.HolderYields}},
		"all once an older one is overdue":        {&claimant{shown: true}, overdue, raftgroup.Concession{Gives: raftgroup.HolderYields}},
		"nothing once it may be preparing":        {&claimant{pinned: true}, overdue, raftgroup.Concession{}},
	} {
		if got := c.claimant.concede(c.demand, now, brief); got != c.want {
			t.Errorf("%s: it concedes %+v", name, got)
		}
	}
}

func TestAClaimantAsksAgainOnlyForWhatItHasConceded(t *testing.T) {
	var alone, sharing claimant
	alone.readAlone()
	if must, _ := alone.mustAskToWrite(); must || !alone.pinned {
		t.Error("a sole reader must ask before it writes")
	}

	sharing.readAlone()
	sharing.concede(raftgroup.Demand{Group: []byte(claimed), Share: true}, 0, 0)
	must, try := sharing.mustAskToWrite()
	if !must || sharing.pinned {
		t.Error("a reader that has let others in need not ask before it writes")
	}
	sharing.concede(raftgroup.Demand{Group: []byte(claimed), Overdue: true}, 0, 0)
	if sharing.pin(try) || sharing.show(try) {
		t.Error("a grant counts that was asked for before a concession")
	}
}
