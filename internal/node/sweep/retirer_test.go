package sweep

import (
	"slices"
	"testing"

	"github.com/kindred-db/kindred/raftgroup"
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
