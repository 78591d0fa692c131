package sweep

import (
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

func TestSeatsAgreeOnlyOnTheVerySameGroups(t *testing.T) {
	type groups = []raftgroup.ID
	for name, c := range map[string]struct {
		taken  []groups
		common groups
		same   bool
	}{
		"all took all":        {[]groups{{"a", "b"}, {"a", "b"}, {"a", "b"}}, groups{"a", "b"}, true},
		"the first took more": {[]groups{{"a", "b"}, {"a"}, {"a"}}, groups{"a"}, false},
		"the last took more":  {[]groups{{"a"}, {"a"}, {"a", "b"}}, groups{"a"}, false},
		"one took none":       {[]groups{{"a"}, {}, {"a"}}, nil, false},
		"one did not answer":  {[]groups{{"a"}, {"a"}}, nil, false},
	} {
		if common, same := inCommon(c.taken, 3); !slices.Equal(common, c.common) || same != c.same {
			t.Errorf("%s: got %q and %t", name, common, same)
		}
	}
}

func FuzzOffer(f *testing.F) {
	codectest.Wire[offer]().Fuzz(f, map[string]offer{
		"09 08 01 02 07 01 0161 03 04 07 00": {
			vacancy: replica.Vacancy{Floor: 9, ResolvedBelow: 8},
			lists:   []raftgroup.Retirement{{Slot: 1, Epoch: 2, Ticket: 7, Groups: []raftgroup.ID{"a"}}, {Slot: 3, Epoch: 4, Ticket: 7}},
		},
	})
}
