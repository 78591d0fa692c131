package replica

import (
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// latestGroup returns the group "g" as it is now.
func (s *store) latestGroup(t *testing.T) *Group {
	view := s.View(0)
	t.Cleanup(view.Close)
	group := must(view.Group(entity.EncodeKey(keyIn("g", 1)).Root()))
	return &group
}

func TestALockLeavesAGroupUnsettledPastTheConfirmedTime(t *testing.T) {
	s := newStore()
	want := func(confirmed, settled hlc.Timestamp) {
		t.Helper()
		if got := must(s.latestGroup(t).SettledAt(confirmed)); got != settled {
			t.Errorf("confirmed up to %d, the group is settled at %d, want %d", confirmed, got, settled)
		}
	}
	s.put(keyIn("g", 1), nil)
	confirmed := s.stamp + 1
	want(confirmed, confirmed)
	s.put(keyIn("g", 2), nil)
	want(confirmed, s.stamp)
	s.lock(keyIn("g", 3))
	want(confirmed, 0)
}

func TestALockIsOvertakenByALaterWrite(t *testing.T) {
	s := newStore()
	s.put(keyIn("g", 1), nil)
	l := s.lock(keyIn("g", 2))
	if must(s.latestGroup(t).Overtaken(CommitID{})) {
		t.Error("a lock above the last write is overtaken")
	}
	group, c := s.command(deleteOf(keyIn("g", 1)))
	c.PerEntity = true
	s.apply(group, c)
	if g := s.latestGroup(t); !must(g.Overtaken(CommitID{})) || must(g.Overtaken(l.ID)) {
		t.Error("a lock below the last write must count, except for its owner")
	}
}

func TestAnAbsentKeyMayHaveBeenDeletedOnlyIfItWas(t *testing.T) {
	s := newStore()
	s.put(keyIn("g", 1), nil)
	before := s.stamp
	s.put(keyIn("g", 2), nil)
	s.commit(deleteOf(keyIn("g", 2)))
	deleted := s.stamp
	s.put(keyIn("g", 4), nil)
	for _, c := range []struct {
		id    int
		since hlc.Timestamp
		want  bool
	}{{2, before, true}, {2, deleted - 1, true}, {2, deleted, false}, {3, before, false}} {
		if got := must(s.latestGroup(t).MayHaveDeleted(entity.EncodeKey(keyIn("g", c.id)), c.since)); got != c.want {
			t.Errorf("key %d since %d: got %v", c.id, c.since, got)
		}
	}
}
