package scenario

import (
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// A leader whose wall clock is slow, and which has not heard of a commit elsewhere,
// must still stamp a later commit above it. Otherwise a snapshot shows the later one alone.
func TestSlowClockDoesNotReverseCommitsInASnapshot(t *testing.T) {
	for _, skew := range []time.Duration{-3 * time.Millisecond, -200 * time.Millisecond, -900 * time.Millisecond, -time.Minute} {
		play(t, three, func(s *script) {
			s.Machines[2].Process.Skew = skew
			s.CutPower(0) // A restart moves a clock too.
			s.heal()
			earlier, later := s.groupAt(0), s.groupAt(2)
			s.sleep(5 * time.Second)

			var held []sim.Frame
			s.drop(func(f sim.Frame) bool {
				if f.To == 2 {
					held = append(held, f)
				}
				return f.To == 2
			})
			s.sleep(20 * time.Millisecond)
			h := s.beginReadOnly(0, nil)
			s.expect(0, h.reading(), 0, earlier.Key)
			s.put(0, earlier.Key, 1)
			wait := s.meanwhile(func() { s.put(2, later.Key, 1) })
			s.sleep(time.Millisecond)
			s.Network.Filter = nil
			for _, f := range held {
				f.Deliver()
			}
			wait()
			s.expect(0, h.reading(), 0, later.Key)
		})
	}
}

// A lookup that missed a stamped entry would place it after whatever was acknowledged
// before the lookup, while a snapshot places it by its stamp.
func TestLookupWaitsForAnEntryThatItsLeaderIsStillSyncing(t *testing.T) {
	for _, shape := range []trial.Shape{three, {Nodes: 5, Factor: 5}} {
		play(t, shape, func(s *script) {
			for reader := 1; reader < shape.Nodes; reader++ {
				slow, other := s.groupAt(0), s.groupAt(1)
				disk := s.Machines[0].Disk
				disk.OnSync = func() { s.sleep(100 * time.Millisecond) }
				wait := s.meanwhile(func() { s.put(0, slow.Key, 1) })
				s.sleep(5 * time.Millisecond)
				s.put(1, other.Key, 1)
				s.expect(reader, strong, 1, slow.Key)
				disk.OnSync = nil
				wait()
			}
		})
	}
}
