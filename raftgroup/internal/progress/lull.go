package progress

import "time"

// A leader gives a group back to its home once nothing is under way, which in a busy group is never.
// So it makes a lull: it appends nothing for a moment, while the home catches up.

const (
	// firstLull is how long a leader waits for one to come by itself. The wait doubles after each lull that fails, up to lastLull.
	firstLull, lastLull = time.Second, time.Minute
	// lullTime is the longest that a lull holds writes up, beyond its round trips.
	lullTime = 150 * time.Millisecond
)

// Lull decides when a leader makes a lull in one group. The zero value is not waiting to.
type Lull struct {
	// At beginAt the home must have applied the log as far as it went at the start of the wait, or it would keep writes waiting in vain.
	wait, beginAt time.Duration
	target        uint64
	// endAt is set during a lull.
	endAt time.Duration
}

// Active reports whether the leader must append nothing.
func (l *Lull) Active() bool { return l.endAt != 0 }

// Cancel ends any lull, as if it had failed.
func (l *Lull) Cancel(now time.Duration) {
	if l.Active() {
		l.fail(now)
	}
}

// Tick is for a group that may go home. last is the end of the log, and homeApplied how far the home has applied it.
func (l *Lull) Tick(t Timing, last, homeApplied uint64) {
	switch {
	case l.wait == 0:
		*l = Lull{wait: firstLull, beginAt: t.Now + firstLull, target: last}
	case l.Active():
		if t.Now >= l.endAt {
			l.fail(t.Now)
			l.target = last
		}
	case t.Now < l.beginAt:
	case homeApplied >= l.target:
		l.endAt = t.Now + lullTime + 3*t.RoundTrip
	default:
		l.beginAt, l.target = t.Now+l.wait, last
	}
}

func (l *Lull) fail(now time.Duration) {
	l.wait = min(2*l.wait, lastLull)
	l.beginAt, l.endAt = now+l.wait, 0
}
