package watermark

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func TestAWatermarkCoversJustTheGroupsThatHaveNotChangedSince(t *testing.T) {
	groups := make([]seating.GroupID, 8)
	for i := range groups {
		groups[i] = seating.GroupID(fmt.Sprint("group-", i))
	}
	for seed := range uint64(20) {
		random, table := rand.New(rand.NewPCG(seed, 0)), New(7)
		type announcement struct {
			mark    peer.Watermark
			changed map[seating.GroupID]bool
		}
		var made []announcement
		for range 100 {
			var changed []seating.GroupID
			switch n := random.IntN(20); {
			case n == 0:
				table.ChangeAll()
				changed = groups
			case n < 10:
				changed = append(changed, groups[random.IntN(len(groups))])
				table.Change(changed[0])
			default:
				mark, _ := table.Raise()
				made = append(made, announcement{mark, map[seating.GroupID]bool{}})
			}
			for _, a := range made {
				for _, group := range changed {
					a.changed[group] = true
				}
				for _, group := range groups {
					if table.Covers([]peer.Watermark{a.mark}, group) == a.changed[group] {
						t.Fatalf("seed %d: %v is wrong about %s, which has changed: %v", seed, a.mark, group, a.changed[group])
					}
				}
			}
		}
	}
}

func TestOnlyThisRunsWatermarksCover(t *testing.T) {
	table := New(7)
	own, raised := table.Raise()
	if _, again := table.Raise(); !raised || again {
		t.Errorf("raised at the start: %v; and with no change since: %v", raised, again)
	}
	others := []peer.Watermark{{}, {Run: 7}, {Run: 8, Count: own.Count + 1}}
	if table.Covers(others, "a") {
		t.Errorf("%v cover a group of run 7", others)
	}
	if !table.Covers(append(others, own), "a") {
		t.Error("the run's own watermark does not count among others")
	}
}
