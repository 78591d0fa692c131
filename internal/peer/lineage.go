package peer

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// maxRuns bounds the runs that a lineage names. Syncs before those are told apart by their count alone.
const maxRuns = 16

// Lineage is the history of a disk: how many syncs it has made that backed a promise, and which run of its node
// made each. A run starts from one state of the disk, so two lineages that credit a sync to the same run
// agree on every sync before it.
type Lineage struct {
	Syncs uint64 `json:"Syncs"`
	// Runs are the latest ones, oldest first. The slice is never changed.
	Runs []Run `json:"Runs,omitempty"`
}

// Run is one start of a node.
type Run struct {
	// ID is random.
	ID uint64 `json:"ID"`
	// After is the count of syncs that it started from.
	After uint64 `json:"After"`
	// Began is by the wall clock. It decides only which side of a fork is called the original.
	Began hlc.Timestamp `json:"Began"`
}

// begin returns the lineage with one more run, and without a last one that made no sync.
func (l Lineage) begin(id uint64, now hlc.Timestamp) Lineage {
	runs := slices.DeleteFunc(slices.Clone(l.Runs), func(r Run) bool { return r.After >= l.Syncs })
	runs = append(runs, Run{ID: id, After: l.Syncs, Began: now})
	return Lineage{Syncs: l.Syncs, Runs: runs[max(len(runs)-maxRuns, 0):]}
}

// runOf returns the run that made the nth sync, if the lineage still names it.
func (l Lineage) runOf(n uint64) (Run, bool) {
	for _, r := range slices.Backward(l.Runs) {
		if r.After < n {
			return r, true
		}
	}
	return Run{}, false
}

// kinship is how one lineage of a disk stands to another.
type kinship uint8

const (
	// within means that it has no sync that the other lacks.
	within kinship = iota
	// beyond means that it continues the other.
	beyond
	// forkedEarlier and forkedLater mean that each has a sync that the other lacks, and say whose came first.
	forkedEarlier
	forkedLater
)

func (l Lineage) compare(other Lineage) kinship {
	shared := min(l.Syncs, other.Syncs)
	ours, named := l.runOf(shared)
	theirs, alsoNamed := other.runOf(shared)
	forked := named && alsoNamed && ours.ID != theirs.ID
	switch {
	case forked && ours.Began < theirs.Began:
		return forkedEarlier
	case forked:
		return forkedLater
	case l.Syncs > other.Syncs:
		return beyond
	}
	return within
}

func (l Lineage) appendWire(b []byte) []byte {
	b = wire.AppendUint(b, l.Syncs)
	b = wire.AppendUint(b, len(l.Runs))
	for _, r := range l.Runs {
		b = wire.AppendUint(b, r.ID)
		b = wire.AppendUint(b, r.After)
		b = wire.AppendUint(b, r.Began)
	}
	return b
}

func readLineage(r *wire.Reader) Lineage {
	l := Lineage{
		Syncs: r.Uint(),
		Runs:  make([]Run, r.Count()),
	}
	for i := range l.Runs {
		l.Runs[i] = Run{
			ID:    r.Uint(),
			After: r.Uint(),
			Began: hlc.Timestamp(r.Int()),
		}
	}
	return l
}
