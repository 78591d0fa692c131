package hotspot

import (
	"strconv"
	"testing"
	"time"
)

func TestAHotGroupStandsOutOfACrowdAndIsForgotten(t *testing.T) {
	const crowd, every = 100_000, 100
	var tally Tally
	for i := range crowd {
		now := time.Duration(i) * time.Millisecond
		tally.Note(strconv.Itoa(i), Delayed, now)
		if i%every == 0 {
			tally.Note("hot", Conflicted, now)
		}
	}
	recent := tally.Recent(2 * time.Minute)
	if len(recent) > Minutes*capacity {
		t.Errorf("%d groups are tracked", len(recent))
	}
	if got := recent["hot"][Conflicted]; got > crowd/every || got < crowd/every-2*crowd/capacity {
		t.Errorf("the hot group has %d conflicts of its %d", got, crowd/every)
	}
	if got, want := tally.Total(), (Counts{Delayed: crowd, Conflicted: crowd / every}); got != want {
		t.Errorf("the total is %v, want %v", got, want)
	}
	if left := tally.Recent((Minutes + 1) * time.Minute); len(left) != 0 {
		t.Errorf("%d groups outlast the window", len(left))
	}
}
