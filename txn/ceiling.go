package txn

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

func rateOf(s placement.Settings) replica.Rate {
	if s.CommitRate == 0 || !s.Rules().Ceiling {
		return replica.Rate{}
	}
	return replica.Rate{Interval: time.Duration(float64(time.Second) / s.CommitRate), Burst: s.CommitBurst}
}

// Allowance returns how many commits a group in some state would take at once, if it has a ceiling.
func Allowance(s placement.Settings, state replica.State, now hlc.Timestamp) (commits float64, limited bool) {
	rate := rateOf(s)
	if rate.Interval == 0 {
		return 0, false
	}
	return float64(rate.Span()-state.Unpaid(rate, now)) / float64(rate.Interval), true
}

// gate is the ceiling at one group's leader. Each commit runs up a debt of one
// interval, time pays it off, and a commit must wait while a whole burst is owed.
type gate struct {
	settings func() placement.Settings
	// paidAt is when the debt will be paid, on the leader's monotonic clock.
	paidAt time.Duration
}

// Gates returns the maker of a leader's gate. A gate starts from the allowance
// in the log, and then trusts no clock but the leader's own.
func Gates(settings func() placement.Settings, s sched.Scheduler, clock *hlc.Clock) func(state []byte) raftgroup.Gate {
	return func(data []byte) raftgroup.Gate {
		state, _ := replica.DecodeState(data) // Applying the next entry reports a damaged state.
		return &gate{settings, s.Now() + state.Unpaid(rateOf(settings()), clock.Now())}
	}
}

// Take implements raftgroup.Gate.
func (g *gate) Take(now time.Duration) time.Duration {
	rate := rateOf(g.settings())
	owed := min(max(g.paidAt-now, 0), rate.Span())
	g.paidAt = now + owed
	if wait := owed + rate.Interval - rate.Span(); wait > 0 {
		return wait
	}
	g.paidAt += rate.Interval
	return 0
}

// Refund implements raftgroup.Gate.
func (g *gate) Refund() { g.paidAt -= rateOf(g.settings()).Interval }
