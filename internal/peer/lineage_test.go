package peer

import (
	"math/rand/v2"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
)

// life restarts a disk many times, with a few syncs or none in each run, and returns every state that it passes.
func life(random *rand.Rand, l Lineage, from hlc.Timestamp, starts int) (states []Lineage) {
	for i := range starts {
		l = l.begin(random.Uint64(), from+hlc.Timestamp(i))
		states = append(states, l)
		for range random.IntN(3) {
			l.Syncs++
			states = append(states, l)
		}
	}
	return states
}

func TestStatesOfOneDiskNeverFork(t *testing.T) {
	states := life(rand.New(rand.NewPCG(1, 1)), Lineage{Syncs: 7}, 0, 5*maxRuns)
	for _, a := range states {
		for _, b := range states {
			want := within
			if a.Syncs > b.Syncs {
				want = beyond
			}
			if got := a.compare(b); got != want || len(a.Runs) > maxRuns {
				t.Fatalf("%+v stands to %+v as %d, want %d", a, b, got, want)
			}
		}
	}
}

func TestCopyForksOnceBothSidesHaveSynced(t *testing.T) {
	const starts = maxRuns / 2
	random := rand.New(rand.NewPCG(2, 2))
	original := life(random, Lineage{}, 0, starts)
	for i, copied := range original {
		for _, branch := range life(random, copied, starts, starts) {
			for _, remembered := range original[i:] {
				there, back := remembered.compare(branch), branch.compare(remembered)
				if want := min(branch.Syncs, remembered.Syncs) > copied.Syncs; (there == forkedEarlier) != want || (back == forkedLater) != want {
					t.Fatalf("after a copy at %d syncs, %+v and %+v stand as %d and %d", copied.Syncs, remembered, branch, there, back)
				}
			}
		}
	}
}
