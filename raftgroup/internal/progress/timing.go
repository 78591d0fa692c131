// Package progress keeps what a seat knows of the others in a group, and decides what to do
// when a group stalls. It reads no clock, and does no I/O.
//
// Nothing is forgotten. Until a seat is known to have applied a group's log durably, every other
// seat keeps the group either in its journal or as a debt. Followers keep them too, so they
// outlive the leader. Catching up then costs what was missed, however much is stored.
package progress

import "time"

// Timing is the present moment, and what timeouts are reckoned from.
type Timing struct {
	Now time.Duration
	// RoundTrip is to the slowest live peer.
	RoundTrip time.Duration
}

// longestBackoff is how many times a wait may double.
const longestBackoff = 4

// RetryTime is how long to wait for an answer after some failed attempts.
func (t Timing) RetryTime(attempts int) time.Duration {
	return (150*time.Millisecond)<<min(max(attempts, 0), longestBackoff) + 2*t.RoundTrip
}

// electionTime is how long an election should take: two round trips and two syncs.
func (t Timing) electionTime() time.Duration { return 50*time.Millisecond + 3*t.RoundTrip }
