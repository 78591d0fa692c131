// Package hotspot finds the groups that are most often in trouble, among any
// number of groups, in a fixed amount of memory.
package hotspot

import (
	"maps"
	"sync"
	"time"
)

// Trouble is something that befalls a commit to one group.
type Trouble int

// The troubles.
const (
	// Delayed is a wait for a turn under the ceiling, and Refused is such a wait that ran out.
	Delayed Trouble = iota
	Refused
	// Conflicted is a transaction lost to another.
	Conflicted
	troubles
)

// Counts has a number for each Trouble.
type Counts [troubles]int64

// Plus returns the sum of two counts.
func (c Counts) Plus(other Counts) Counts {
	for i := range c {
		c[i] += other[i]
	}
	return c
}

// Sum returns the number of troubles of all sorts.
func (c Counts) Sum() int64 { return c[Delayed] + c[Refused] + c[Conflicted] }

const (
	// Minutes is how many minutes a Tally remembers, the current one included.
	Minutes = 5
	// capacity is the number of groups tracked in each.
	capacity = 256
)

// Tally keeps a Misra-Gries summary of each minute. It never overcounts, and it
// lists every group that had more than 1/capacity of a minute's trouble.
// The zero value is ready, and safe for concurrent use.
type Tally struct {
	mu      sync.Mutex
	total   Counts
	minutes [Minutes]summary
}

type summary struct {
	minute time.Duration
	groups map[string]*tracked
}

type tracked struct {
	Counts
	// lead is the group's count, less one for each untracked trouble since it was admitted.
	lead int
}

// Note counts one trouble, at a monotonic time.
func (t *Tally) Note(group string, trouble Trouble, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total[trouble]++
	minute := now / time.Minute
	s := &t.minutes[minute%Minutes]
	if s.groups == nil || s.minute != minute {
		*s = summary{minute, map[string]*tracked{}}
	}
	g := s.groups[group]
	if g == nil && len(s.groups) == capacity {
		maps.DeleteFunc(s.groups, func(_ string, other *tracked) bool {
			other.lead--
			return other.lead == 0
		})
		return
	}
	if g == nil {
		g = new(tracked)
		s.groups[group] = g
	}
	g.lead++
	g.Counts[trouble]++
}

// Total returns the exact counts, over all groups and all time.
func (t *Tally) Total() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total
}

// Recent returns the counts of the groups that are remembered.
func (t *Tally) Recent(now time.Duration) map[string]Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	recent := map[string]Counts{}
	for _, s := range t.minutes {
		if now/time.Minute-s.minute >= Minutes {
			continue
		}
		for group, g := range s.groups {
			recent[group] = recent[group].Plus(g.Counts)
		}
	}
	return recent
}
