package placement

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Settings are the choices that change answers, and so belong to the cluster.
type Settings struct {
	Mode Mode `json:"Mode"`
	// CommitRate is the commits a second that one entity group sustains in classic mode. Zero lifts the ceiling.
	CommitRate float64 `json:"CommitRate"`
	// CommitBurst is how many commits a rested group takes at once.
	CommitBurst int `json:"CommitBurst"`
	// RequireIndexes refuses the queries that Google would refuse for want of an index.
	RequireIndexes bool        `json:"RequireIndexes"`
	Concurrency    Concurrency `json:"Concurrency"`
	// History is how far back a read may go. Catalog.ChangeSettings must make any change to it.
	History Retention `json:"History,omitzero"`
}

// DefaultSettings returns Google's classic behaviour.
func DefaultSettings() Settings { return Settings{CommitRate: 1, CommitBurst: 10} }

// Validate names the flag of any setting that is out of range.
func (s Settings) Validate() error {
	const slowest, fastest, largestBurst = 0.001, 1e6, 1_000_000
	if math.IsNaN(s.CommitRate) || (s.CommitRate != 0 && (s.CommitRate < slowest || s.CommitRate > fastest)) {
		return fmt.Errorf("--group-commit-rate is %v; give commits a second from %v to %.0f, or 0 for no ceiling", s.CommitRate, slowest, fastest)
	}
	if s.CommitBurst < 1 || s.CommitBurst > largestBurst {
		return fmt.Errorf("--group-commit-burst is %d; give a number from 1 to %d", s.CommitBurst, largestBurst)
	}
	if s.Mode == Classic && s.Concurrency == Pessimistic {
		return errors.New("--concurrency pessimistic needs --mode firestore; classic mode's transactions are always optimistic")
	}
	return s.History.Check(Retention(time.Second))
}

// Rules returns the rules of the mode, under this concurrency.
func (s Settings) Rules() Rules {
	if s.Mode == Firestore {
		return Rules{PerEntity: true, Snapshots: true, Locks: s.Concurrency == Pessimistic}
	}
	return Rules{MaxGroups: 25, Ceiling: true}
}

// Flag is a setting as a command line gives it.
type Flag struct{ Name, Value string }

// Flags lists the settings, always in the same order.
func (s Settings) Flags() []Flag {
	return []Flag{
		{"--mode", s.Mode.String()},
		{"--concurrency", s.Concurrency.String()},
		{"--group-commit-rate", fmt.Sprint(s.CommitRate)},
		{"--group-commit-burst", fmt.Sprint(s.CommitBurst)},
		{"--require-indexes", fmt.Sprint(s.RequireIndexes)},
		{"--history", s.History.String()},
	}
}

// Factor returns the replication factor for a number of founders. asked is zero for the default.
func Factor(founders, asked int) (int, error) {
	switch {
	case asked != 0 && checkFactor(asked) != nil:
		return 0, checkFactor(asked)
	case founders < 0:
		return 0, fmt.Errorf("--bootstrap-expect is %d; give the number of founding nodes", founders)
	case asked == 0 && founders == 1:
		return 1, nil
	case founders == 2 && asked != 1:
		return 0, fmt.Errorf("two founders cannot outvote a lost node, so they are no safer than one; start three, or give --replication-factor 1 to keep a single copy")
	case asked == 0:
		return 3, nil
	case founders != 0 && asked > founders:
		return 0, fmt.Errorf("--replication-factor %d needs as many founders, but --bootstrap-expect is %d", asked, founders)
	}
	return asked, nil
}
