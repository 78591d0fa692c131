package scenario

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

// journalEnd returns the bytes ever written to a machine's journal, which must have a row.
func (s *script) journalEnd(i int) (end uint64) {
	s.must(kv.Scan(s.Machines[i].Disk, kv.Journal.Key(""), func(key, value []byte) error {
		end = binary.BigEndian.Uint64(key[1:]) + uint64(len(value))
		return nil
	}))
	return end
}

// A disk that is slower than such rewriting would take longer for each sync than for the last, and never catch up.
func TestWaitingEntriesThatOverfillTheJournalAreNotRewrittenForEver(t *testing.T) {
	const groups, size = 20, 1 << 10
	shape := trial.Shape{Nodes: 3, Slots: 3, Limits: raftgroup.DefaultLimits()}
	shape.Limits.JournalBytes = 2 * size
	play(t, shape, func(s *script) {
		s.drop(func(f sim.Frame) bool { return f.Lane == peer.Replication })
		for range groups {
			if s.within(20*time.Millisecond).write(0, heavy(s.groupAt(0).Key, size)) == nil {
				s.failf("a write was acknowledged that no majority can have")
			}
		}
		s.sleep(3 * time.Second)
		if written := s.journalEnd(0); written < groups*size || written > 4*groups*size {
			s.failf("the journal took %d bytes for entries of %d", written, groups*size)
		}
		s.Network.Filter = nil
	})
}
