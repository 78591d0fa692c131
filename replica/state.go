package replica

import (
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// State is what a group keeps in its record.
type State struct {
	// Written is the time of the latest commit that changed an entity, or zero.
	Written hlc.Timestamp
	// paidUntil is when the ceiling's token bucket will be full again.
	paidUntil hlc.Timestamp
	// reserves is set once the group has any reserved key.
	reserves bool

	// recent are the latest outcomes. Older ones are rows, expiring from firstRow to lastRow.
	recent            []outcome
	firstRow, lastRow hlc.Timestamp
}

// DecodeState reads a record's state. An empty one is that of an unborn group.
func DecodeState(data []byte) (State, error) {
	if len(data) == 0 {
		return State{}, nil
	}
	r := wire.NewReader(data)
	s := State{
		Written:   hlc.Timestamp(r.Int()),
		paidUntil: hlc.Timestamp(r.Int()),
		reserves:  r.Bool(),
		firstRow:  hlc.Timestamp(r.Int()),
		lastRow:   hlc.Timestamp(r.Int()),
		recent:    make([]outcome, r.Count()),
	}
	for i := range s.recent {
		s.recent[i] = readOutcome(ReadCommitID(r), r)
	}
	if err := r.Done(); err != nil {
		return s, fmt.Errorf("a group's state: %w", err)
	}
	return s, nil
}

func (s *State) encode() []byte {
	b := make([]byte, 0, 64+recentBytes)
	b = wire.AppendUint(b, s.Written)
	b = wire.AppendUint(b, s.paidUntil)
	b = wire.AppendBool(b, s.reserves)
	b = wire.AppendUint(b, s.firstRow)
	b = wire.AppendUint(b, s.lastRow)
	b = wire.AppendUint(b, len(s.recent))
	for _, o := range s.recent {
		b = o.id.Append(b)
		b = o.append(b)
	}
	return b
}

// charge counts a commit against the ceiling, which is a token bucket kept as the time
// at which it will be full (GCRA). That is replicated, so it outlives sleep and a change of leader.
func (s *State) charge(rate Rate, at hlc.Timestamp) {
	if rate.Interval > 0 {
		s.paidUntil = min(max(s.paidUntil, at).Add(rate.Interval), at.Add(rate.Span()))
	}
}

// Span is how long the ceiling takes to refill a whole burst.
func (rate Rate) Span() time.Duration { return rate.Interval * time.Duration(rate.Burst) }

// Unpaid returns how long the ceiling needs, from now, to refill the group's burst.
func (s *State) Unpaid(rate Rate, now hlc.Timestamp) time.Duration {
	return min(max(s.paidUntil, now).Sub(now), rate.Span())
}
