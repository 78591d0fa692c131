package progress

import (
	"slices"
	"testing"
	"time"
)

// lulls returns the whole seconds at which lulls begin, and how long they last between them, in a group that never goes home.
func lulls(homeLag time.Duration) (began []int, paused time.Duration) {
	const tick = 10 * time.Millisecond
	var l Lull
	for now := homeLag + tick; now < homeLag+200*time.Second; now += tick {
		was := l.Active()
		l.Tick(Timing{Now: now}, uint64(now), uint64(now-homeLag))
		if l.Active() {
			paused += tick
			if !was {
				began = append(began, int((now - homeLag).Seconds()))
			}
		}
	}
	return began, paused
}

func TestLullsThatFailAreBriefAndGrowRare(t *testing.T) {
	want := []int{1, 3, 7, 15, 31, 63, 123, 184}
	if began, paused := lulls(time.Millisecond); !slices.Equal(began, want) || paused != time.Duration(len(want))*lullTime {
		t.Errorf("lulls began at %v s, and lasted %v in all", began, paused)
	}
}

func TestNoLullWaitsForAHomeThatIsFarBehind(t *testing.T) {
	if began, _ := lulls(2 * firstLull); len(began) > 0 {
		t.Errorf("lulls began at %v s", began)
	}
}

func TestACancelledLullEndsAtOnceAndCountsAsAFailure(t *testing.T) {
	var l Lull
	activeAt := func(now time.Duration) bool {
		l.Tick(Timing{Now: now}, 1, 1)
		return l.Active()
	}
	if activeAt(0) || !activeAt(firstLull) {
		t.Fatalf("the first lull is %+v", l)
	}
	if l.Cancel(firstLull); l.Active() || activeAt(2*firstLull) || !activeAt(3*firstLull) {
		t.Errorf("the second lull is %+v", l)
	}
}
