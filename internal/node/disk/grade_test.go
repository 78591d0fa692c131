package disk

import (
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
)

func TestRegrade(t *testing.T) {
	ample, out := peer.Disk{}, peer.Disk{Space: peer.SpaceOut}
	lowDown, outDown := peer.Disk{Space: peer.SpaceLow, StoodDown: true}, peer.Disk{Space: peer.SpaceOut, StoodDown: true}
	for _, c := range []struct {
		last              peer.Disk
		freeMiB, totalMiB uint64
		want              peer.Space
	}{
		{ample, 512, 1 << 20, peer.SpaceAmple},
		{ample, 511, 1 << 20, peer.SpaceLow},
		{ample, 250, 1000, peer.SpaceAmple},
		{ample, 124, 1000, peer.SpaceOut},
		{out, 250, 1000, peer.SpaceAmple},
		{lowDown, 124, 1000, peer.SpaceOut},
		{lowDown, 200, 1000, peer.SpaceLow},
		{lowDown, 499, 1000, peer.SpaceLow},
		{lowDown, 500, 1000, peer.SpaceAmple},
		{outDown, 249, 1000, peer.SpaceOut},
		{outDown, 250, 1000, peer.SpaceLow},
		{outDown, 500, 1000, peer.SpaceAmple},
	} {
		if got := new(grader).regrade(c.last, c.freeMiB<<20, c.totalMiB<<20); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestPatienceGrowsWithEachRelapseAndIsWonBack(t *testing.T) {
	const total, low, enough = 1000 << 20, 200 << 20, 300 << 20
	var g grader
	var vitals peer.Disk
	hold := func(free uint64, d time.Duration) {
		for range d / Interval {
			vitals.Space = g.regrade(vitals, free, total)
			vitals.StoodDown = vitals.Space != peer.SpaceAmple
		}
	}
	returnsAfter := func(want time.Duration) {
		t.Helper()
		hold(low, Interval)
		if hold(enough, want-Interval); !vitals.StoodDown {
			t.Fatalf("it returned in less than %v", want)
		}
		if hold(enough, Interval); vitals.StoodDown {
			t.Fatalf("it has not returned in %v", want)
		}
	}
	for range 10 { // A swing never lasts.
		hold(low, Interval)
		if hold(enough, firstPatience-Interval); !vitals.StoodDown {
			t.Fatal("it returned on a swing")
		}
	}
	for _, seconds := range []time.Duration{5, 10, 20, 40, 80, 160, 300, 300} {
		returnsAfter(seconds * time.Second)
	}
	hold(enough, maxPatience)
	returnsAfter(firstPatience)
}
