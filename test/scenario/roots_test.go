package scenario

import (
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

// insertRoots has a machine choose the IDs of some new roots, and returns how many each machine leads.
func (s *script) insertRoots(via, count int) (led []int) {
	led = make([]int, len(s.Machines))
	for left := count; left > 0; left -= 10 {
		var mutations []*pb.Mutation
		for range 10 {
			mutations = append(mutations, heavy(newRoot(), rootSize))
		}
		resp, err := s.apply(via, mutations...)
		s.must(err)
		for _, result := range resp.GetMutationResults() {
			led[s.machineOf(s.Catalog().Slots.Of(raftgroup.ID(entity.EncodeKey(result.GetKey()))).HomeNode())]++
		}
	}
	return led
}

// rootSize makes a node's lead 256 roots.
const rootSize = 62 << 10

func TestNewRootsSpreadEvenlyThroughOneNode(t *testing.T) {
	playOnce(t, 1, trial.Shape{Nodes: 4, Factor: 1, Slots: 8}, func(s *script) {
		if led := s.insertRoots(0, 250); led[0] < 220 {
			s.failf("the first roots are led by %v", led)
		}
		s.insertRoots(0, 10)
		if led := s.insertRoots(0, 200); slices.Min(led) < 30 {
			s.failf("later roots are led by %v", led)
		}
	})
}

func TestNewRootsStayNearWhileAllNodesAreCalled(t *testing.T) {
	playOnce(t, 1, trial.Shape{Nodes: 2, Factor: 1, Slots: 8}, func(s *script) {
		for round := range 4 {
			if led := s.insertRoots(round%2, 200); led[round%2] < 195 {
				s.failf("in round %d, the roots are led by %v", round, led)
			}
			s.sleep(200 * time.Millisecond)
		}
	})
}
