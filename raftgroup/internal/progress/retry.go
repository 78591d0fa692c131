package progress

import (
	"time"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Retry decides how to get a group moving when it stalls. Groups have no timers and no
// heartbeats, so every resend and election starts here.
type Retry struct {
	// activeAt is the time of the last progress, or of the last attempt to make some.
	activeAt time.Duration
	// attempts counts a leader's resends, or a follower's reminders, since the last progress.
	attempts int
	// requested asks for a leader to bring the live seats up to date, stalled or not.
	requested bool

	campaigns  int
	campaignAt time.Duration

	// silent has the seats that lacked entries at the last check, and have acknowledged none since.
	silent seating.SeatSet
	// silentChecks counts the checks in a row that found such a seat.
	silentChecks uint8
	checkAt      time.Duration
}

// Status is what a decision needs to know of a group that has work left.
type Status struct {
	// CanMakeProgress says that this seat takes part, and a majority is up.
	CanMakeProgress bool
	// Leads says that this seat won the group's term. Replicating adds that raft is at work for it.
	Leads, Replicating bool
	// LeaderUp says that another seat leads, and is up.
	LeaderUp bool
	// SeatsAhead counts the live seats with lower numbers, which stand for election first.
	SeatsAhead int
}

// Action is what to do about a group.
type Action uint8

// The actions.
const (
	Wait Action = iota
	// Resend sends each live seat whatever it has not acknowledged.
	Resend
	// RemindLeader tells the leader that this seat is stalled.
	RemindLeader
	// Campaign stands for election, if MayCampaign allows.
	Campaign
)

// Next decides for a group that has work left, and no Ready. The caller must carry the action out.
func (r *Retry) Next(t Timing, s Status) Action {
	// A live leader gets this many reminders, some seconds in all, before a follower stands against it.
	const reminders = 4
	stalled := t.Now-r.activeAt >= t.RetryTime(r.attempts)
	switch {
	case !s.CanMakeProgress:
		return Wait
	case s.Leads:
		if !stalled && !r.requested && s.Replicating {
			return Wait
		}
		r.requested = false
		r.attempted(t.Now)
		return Resend
	case r.requested:
		return Campaign
	case s.LeaderUp && r.attempts < reminders:
		if !stalled {
			return Wait
		}
		r.attempted(t.Now)
		return RemindLeader
	}
	// Every seat stands in the end, since the first in line may have the shorter log.
	if r.campaignAt <= r.activeAt {
		r.campaignAt = t.Now + time.Duration(s.SeatsAhead)*t.electionTime()
	}
	return Campaign
}

func (r *Retry) attempted(now time.Duration) {
	r.activeAt = now
	r.attempts++
}

// Progressed restarts the wait for something to go wrong.
func (r *Retry) Progressed(now time.Duration) { r.activeAt, r.attempts, r.campaigns = now, 0, 0 }

// Postpone restarts the wait, and keeps its length.
func (r *Retry) Postpone(now time.Duration) { r.activeAt = now }

// Acknowledged notes that a seat has taken more of this leader's log.
func (r *Retry) Acknowledged(seat seating.Seat, now time.Duration) {
	r.silent.Remove(seat)
	r.Progressed(now)
}

// Retrying reports whether there has been an attempt since the last progress.
func (r *Retry) Retrying() bool { return r.attempts > 0 }

// QuietFor returns the time since the last progress or attempt.
func (r *Retry) QuietFor(now time.Duration) time.Duration { return now - r.activeAt }

// RequestCatchUp asks for the live seats to be brought up to date soon, by this seat if no other leads.
func (r *Retry) RequestCatchUp() { r.requested = true }

// CancelCatchUp withdraws that, when a leader has appeared or nothing can be done.
func (r *Retry) CancelCatchUp() { r.requested = false }

// CatchUpRequested reports whether such a request stands.
func (r *Retry) CatchUpRequested() bool { return r.requested }

// MayCampaign reports whether it is not too soon to stand for election.
func (r *Retry) MayCampaign(now time.Duration) bool { return now >= r.campaignAt }

// Campaigned notes that this seat has stood. jitter lengthens the wait for the next time, so that rivals part.
func (r *Retry) Campaigned(t Timing, jitter func(time.Duration) time.Duration) {
	r.campaignAt = t.Now + jitter(t.electionTime()<<min(r.campaigns, longestBackoff))
	r.campaigns++
}

// YieldToCandidate gives another seat's election the time that it needs.
func (r *Retry) YieldToCandidate(t Timing) { r.campaignAt = max(r.campaignAt, t.Now+t.electionTime()) }

// SilenceCheckDue reports whether a busy leader should call CheckSilence.
func (r *Retry) SilenceCheckDue(now time.Duration) bool { return now >= r.checkAt }

// CheckSilence is given the live seats that lack entries, and returns those to resend to. Next would miss them:
//
//  1. The append to one seat is lost, or its reply is.
//  2. The other seats go on committing, so the group never stalls.
//  3. Raft, with no heartbeat, waits for that reply for ever.
func (r *Retry) CheckSilence(t Timing, lacking seating.SeatSet) (resend seating.SeatSet) {
	resend = r.silent & lacking
	if resend != 0 {
		r.silentChecks = min(r.silentChecks+1, longestBackoff)
		r.attempted(t.Now)
	} else {
		r.silentChecks = 0
	}
	r.silent, r.checkAt = lacking, t.Now+t.RetryTime(int(r.silentChecks))
	return resend
}
