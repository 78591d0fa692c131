package scenario

import (
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// A read goes to its transaction's node, and from there to the group's only holder, which dies.
func TestThirdNodesFailureIsNotBlamedOnTheOwner(t *testing.T) {
	play(t, trial.Shape{Nodes: 3, Factor: 1}, func(s *script) {
		const via, owner, holder = 0, 1, 2
		near, far, h := s.groupAt(owner), s.groupAt(holder), s.begin(owner)
		s.expect(via, h.reading(), 0, near.Key)
		s.Isolate(holder)
		_, err := s.tryRead(via, h.reading(), far.Key)
		s.refused(err, dberr.Unavailable, "out of reach")
		s.heal()
		s.expect(via, h.reading(), 0, far.Key)
		s.must(s.commit(via, h, set(far.Key, 1)))
	})
}
