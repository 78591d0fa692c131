package checker

import (
	"maps"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// mirror is one consumer's copy of the bank.
type mirror struct {
	entities map[string]history.Entity
	// settled is the time of the last line that had no more to come.
	settled int64
	// sums has the branches that do not sum to zero.
	sums map[string]int64
	// last is the consumer's latest operation. spoiled stops one fault from being reported at every later line.
	last    *history.Op
	spoiled bool
}

// mirrorsFollow builds each consumer's copy from its lines. It must keep every total all the way, and end equal to the store.
func mirrorsFollow(c *checker) {
	mirrors := map[int]*mirror{}
	for op := range c.ops {
		if op.Kind != history.Follow && op.Kind != history.FinalFollow {
			continue
		}
		m := mirrors[op.Client]
		if m == nil || op.Afresh {
			m = &mirror{entities: map[string]history.Entity{}, sums: map[string]int64{}}
			mirrors[op.Client] = m
		}
		m.last = op
		for i := 0; i < len(op.Lines) && !m.spoiled; i++ {
			m.take(c, op.Lines[i])
		}
		if strings.HasPrefix(op.Error, "FailedPrecondition") && !m.spoiled {
			m.report(c, "lost position", "a position was refused, though history goes back that far")
		}
	}
	for _, client := range slices.Sorted(maps.Keys(mirrors)) {
		switch m := mirrors[client]; {
		case m.spoiled || c.final == nil:
		case m.last.Kind != history.FinalFollow || m.last.Outcome != history.OK:
			m.report(c, "stuck feed", "a consumer did not catch up after healing")
		default:
			if keys := history.Differences(c.final.Reads, slices.Collect(maps.Values(m.entities))); len(keys) > 0 {
				m.report(c, "diverged mirror", "the mirror ends unlike the store in %v", keys)
			}
		}
	}
}

func (m *mirror) report(c *checker, name, format string, args ...any) {
	m.spoiled = true
	c.report(name, by(m.last), format, args...)
}

func (m *mirror) take(c *checker, line history.Line) {
	if line.Time < m.settled || (line.Time == m.settled && len(line.Changes) > 0) {
		m.report(c, "feed out of order", "a line of time %d came after the end of time %d", line.Time, m.settled)
		return
	}
	for _, change := range line.Changes {
		key := change.New.Key
		held := history.Entity{Key: key, Values: m.entities[key].Values}
		branch, _, isAccount := strings.Cut(key, ".")
		switch {
		case !change.Old.Equal(held):
			m.report(c, "gap or repeat", "at time %d the feed changed %s to %s, but the mirror has %s", line.Time, change.Old, change.New, held)
		case change.Old.Equal(change.New):
			m.report(c, "empty change", "at time %d the feed changed %s to itself", line.Time, change.Old)
		case isAccount && !line.Initial && change.New.Value(transfers) != held.Value(transfers)+1:
			m.report(c, "merged commits", "at time %d the feed changed %s to %s, which is not one transfer", line.Time, change.Old, change.New)
		}
		if m.spoiled {
			return
		}
		m.entities[key] = change.New
		m.sums[branch] += change.New.Value(balance) - held.Value(balance)
		if m.sums[branch] == 0 {
			delete(m.sums, branch)
		}
	}
	if line.More {
		return
	}
	m.settled = line.Time
	if len(m.sums) > 0 {
		m.report(c, "torn mirror", "after the line of time %d, these branches do not sum to 0: %v", line.Time, m.sums)
	}
}
