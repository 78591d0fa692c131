// Package hlc is a node's hybrid clock: close to the time of day, never going
// back, and ahead of every time that the node has heard of. Order comes from
// messages alone; the wall clock only keeps timestamps meaningful to people.
package hlc

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
)

// Timestamp is microseconds since 1970 on the hybrid clock.
type Timestamp int64

// FromTime rounds t down to a Timestamp.
func FromTime(t time.Time) Timestamp { return Timestamp(t.UnixMicro()) }

// Time returns the time of day that t stands for.
func (t Timestamp) Time() time.Time { return time.UnixMicro(int64(t)) }

// RFC3339 formats the time in UTC, exactly.
func (t Timestamp) RFC3339() string { return t.Time().UTC().Format(time.RFC3339Nano) }

// Add returns t+d.
func (t Timestamp) Add(d time.Duration) Timestamp { return t + Timestamp(d/time.Microsecond) }

// Sub returns t-u.
func (t Timestamp) Sub(u Timestamp) time.Duration { return time.Duration(t-u) * time.Microsecond }

// tolerance is how far the wall clock may stray from its peers' median and still be used.
const tolerance = time.Second

// Clock is safe for concurrent use.
type Clock struct {
	sched sched.Scheduler
	last  atomic.Int64
	// origin is the time of day at monotonic zero. Only Align consults the wall,
	// so a jump of that has no effect until it has been compared with peers.
	origin      atomic.Int64
	ignoresWall atomic.Bool
	// alignedAt is the monotonic time of the last Align.
	alignedAt atomic.Int64
}

// New returns a clock set by the wall.
func New(s sched.Scheduler) *Clock {
	c := &Clock{sched: s}
	c.alignedAt.Store(int64(s.Now()))
	c.Align(nil)
	return c
}

// IgnoreWall makes the clock ignore the wall until that has been compared with a peer's.
// A single wild reading would otherwise spread to every node, and never go back.
func (c *Clock) IgnoreWall() {
	c.ignoresWall.Store(true)
	c.origin.Store(0)
}

// IgnoresWall reports whether the clock may be far behind the time of day, for want of a peer.
func (c *Clock) IgnoresWall() bool { return c.ignoresWall.Load() }

// Now returns a time above every one returned or observed before.
func (c *Clock) Now() Timestamp {
	physical := int64(Timestamp(c.origin.Load()).Add(c.sched.Now()))
	for {
		last := c.last.Load()
		if next := max(last+1, physical); c.last.CompareAndSwap(last, next) {
			return Timestamp(next)
		}
	}
}

// Latest returns the highest time returned or observed, without consulting the wall.
func (c *Clock) Latest() Timestamp { return Timestamp(c.last.Load()) }

// Observe makes every later Now exceed t, and the clock run on from there. So a
// node trails the fastest of its peers by a frame's flight, whatever its wall says,
// and stamps a commit above one that another node finished before it began.
func (c *Clock) Observe(t Timestamp) {
	Raise(&c.last, t)
	Raise(&c.origin, c.Origin(t))
}

// Raise sets a shared time to another, unless it is past that.
func Raise(value *atomic.Int64, to Timestamp) {
	for old := value.Load(); old < int64(to) && !value.CompareAndSwap(old, int64(to)); {
		old = value.Load()
	}
}

// Origin returns what a wall clock that reads wall now would have read at monotonic zero.
func (c *Clock) Origin(wall Timestamp) Timestamp { return wall.Add(-c.sched.Now()) }

// Align steers the clock by the wall, unless that is far from the median of it
// and the peers' origins. Of two middle values it takes the lower, since a
// clock that has run ahead can only be slowed until the wall catches up.
func (c *Clock) Align(peers []Timestamp) {
	own := c.Origin(FromTime(c.sched.Wall()))
	all := append(slices.Clone(peers), own)
	slices.Sort(all)
	if median := all[(len(all)-1)/2]; own.Sub(median).Abs() > tolerance {
		own = median
	}
	if len(peers) > 0 {
		c.ignoresWall.Store(false)
	}
	now := c.sched.Now()
	elapsed := now - time.Duration(c.alignedAt.Swap(int64(now)))
	if c.IgnoresWall() {
		return
	}
	// A small lead is given up gently, so that the nodes stay in step as they do it.
	origin, yielded := Timestamp(c.origin.Load()), elapsed/1000
	if origin.Sub(own) > tolerance {
		yielded = elapsed / 2
	}
	// If Observe has just raised the origin, that stands.
	c.origin.CompareAndSwap(int64(origin), int64(max(own, origin.Add(-max(yielded, 0)))))
	Raise(&c.origin, own)
}
