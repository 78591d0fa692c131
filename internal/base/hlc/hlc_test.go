package hlc

import (
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

var noon = FromTime(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC))

// machine has clocks that a test moves. Its wall is ahead of the truth by skew.
type machine struct {
	sched.Real
	elapsed, skew time.Duration
}

func (m *machine) Now() time.Duration { return m.elapsed }
func (m *machine) Wall() time.Time    { return noon.Add(m.elapsed + m.skew).Time() }

// wantAhead checks how far the clock is from the true time, a second later.
func (m *machine) wantAhead(t *testing.T, c *Clock, want time.Duration) {
	t.Helper()
	m.elapsed += time.Second
	if got := c.Now().Sub(noon.Add(m.elapsed)); got != want {
		t.Errorf("the clock is ahead by %v, want %v", got, want)
	}
}

func TestNowRisesWhileTheWallStandsOrGoesBack(t *testing.T) {
	m := new(machine)
	c := New(m)
	first := c.Now()
	m.skew = -time.Hour
	c.Align(nil)
	if second := c.Now(); first != noon || second != first+1 || c.Latest() != second {
		t.Errorf("got %d and then %d", first, second)
	}
}

func TestClockRunsOnFromWhatItObserves(t *testing.T) {
	m := new(machine)
	c := New(m)
	c.Observe(noon.Add(time.Minute))
	c.Observe(noon)
	if got := c.Now(); got != noon.Add(time.Minute)+1 {
		t.Errorf("got %v", got.Time())
	}
	m.wantAhead(t, c, time.Minute)
}

func TestJumpOfTheWallCountsOnlyIfPeersAgree(t *testing.T) {
	m := new(machine)
	c := New(m)
	m.skew = time.Hour
	m.wantAhead(t, c, 0)
	c.Align([]Timestamp{noon})
	m.wantAhead(t, c, 0)
	c.Align([]Timestamp{noon, noon.Add(time.Hour)})
	m.wantAhead(t, c, time.Hour)
}

func TestLeadIsGivenUpGradually(t *testing.T) {
	for lead, lostInASecond := range map[time.Duration]time.Duration{time.Minute: time.Second / 2, time.Second / 2: time.Millisecond} {
		m := new(machine)
		c := New(m)
		c.Observe(noon.Add(lead))
		m.wantAhead(t, c, lead)
		c.Align(nil)
		m.wantAhead(t, c, lead-lostInASecond)
	}
}

func TestWallIsIgnoredUntilAPeerIsHeard(t *testing.T) {
	m := &machine{skew: time.Hour}
	c := New(m)
	c.IgnoreWall()
	c.Align(nil)
	if now := c.Now(); !c.IgnoresWall() || now >= noon {
		t.Errorf("alone, the clock reads %v", now.Time())
	}
	c.Align([]Timestamp{noon})
	m.wantAhead(t, c, 0)
	if c.IgnoresWall() {
		t.Error("the wall is still ignored")
	}
}
