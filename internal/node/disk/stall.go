package disk

import (
	"time"

	"github.com/kindred-db/kindred/raftgroup"
)

const (
	// hungAfter is how long a sync may take before its node stands down.
	hungAfter = 5 * time.Second
	// stalledAfter is when it tells the others. So nodes whose disks stop together know of each other before any stands down.
	stalledAfter = hungAfter / 2
	// A round of the loop may wait for the disk too. It gets this many times as long, since the largest commits take seconds.
	roundAllowance = 4
)

// stopwatch times the work under way. It counts looks, so that a process that was frozen does not blame its disk.
type stopwatch struct {
	work   uint64
	lasted time.Duration
}

func (s *stopwatch) look(a *raftgroup.Activity) time.Duration {
	if work := a.Current(); work == 0 || work != s.work {
		*s = stopwatch{work: work}
	} else {
		s.lasted += Interval
	}
	return s.lasted
}

// stallMeter tells, once in each Interval, how long a host has been waiting for its disk.
type stallMeter struct{ sync, round stopwatch }

func (m *stallMeter) look(host *raftgroup.Counters) time.Duration {
	return max(m.sync.look(&host.Syncing), m.round.look(&host.Running)/roundAllowance)
}
