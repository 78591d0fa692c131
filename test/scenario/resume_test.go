package scenario

import (
	"slices"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// These stories count the bytes that a copy of a large group costs.

const (
	heavyChildren, heavyChildBytes = 500, 4 << 10
	heavyBytes                     = heavyChildren * heavyChildBytes
)

func (s *script) makeHeavy(g group) {
	for first := 0; first < heavyChildren; first += 50 {
		var mutations []*pb.Mutation
		for n := range 50 {
			mutations = append(mutations, heavy(g.child(first+n), heavyChildBytes))
		}
		s.must(s.write(g.seats[0], mutations...))
	}
}

// inChunks keeps no log for an absent seat, and makes a heavy group take hundreds of round trips.
func inChunks(shape trial.Shape, messageBytes int) trial.Shape {
	shape.Limits = raftgroup.DefaultLimits()
	shape.Limits.KeptBytes, shape.Limits.MessageBytes = 0, messageBytes
	return shape
}

// meter counts the bytes of copies to and from a machine, and those sent while a seat stood empty.
type meter struct{ all, fenced int }

func (s *script) meter(machine int) *meter {
	m := &meter{}
	s.Network.Weather.Delay = 20 * time.Millisecond
	s.Network.Filter = func(f sim.Frame) bool {
		if f.Lane == peer.Bulk && (f.To == machine || f.From == machine) {
			m.all += len(f.Data)
			if c := s.Catalog(); c != nil && slices.ContainsFunc(c.Slots, func(slot raftgroup.Slot) bool { return slot.Filling.Seat != 0 }) {
				m.fenced += len(f.Data)
			}
		}
		return true
	}
	return m
}

// A mishap befalls a copy to a machine from another, and is over on return.
type mishap func(s *script, from, to int)

func flap(s *script, _, to int) {
	s.Isolate(to)
	s.sleep(3 * time.Second)
	s.Network.Heal()
}

func (s *script) bounce(i int) {
	s.Crash(i)
	s.sleep(3 * time.Second)
	s.restart(i)
}

var mishaps = map[string]mishap{
	"nothing":               func(*script, int, int) {},
	"flaps":                 flap,
	"the receiver restarts": func(s *script, _, to int) { s.bounce(to) },
	"the source restarts":   func(s *script, from, _ int) { s.bounce(from) },
}

// endure has a mishap befall a copy at each quarter of its way.
func (s *script) endure(befall mishap, sent *meter, from, to int) {
	for quarter := 1; quarter < 4; quarter++ {
		s.until(time.Minute, "the copy has come further", func() bool { return sent.all > quarter*heavyBytes/4 })
		befall(s, from, to)
	}
}

func (s *script) expectOneCopy(sent *meter) {
	if sent.all < heavyBytes || sent.all > heavyBytes*5/4 {
		s.failf("%d bytes were sent for a group of %d", sent.all, heavyBytes)
	}
}

// keepWriting is keepBusy for a cluster that may be out of service now and then.
func (s *script) keepWriting(machine int, g group) (stop func()) {
	busy := true
	wait := s.meanwhile(func() {
		for n := int64(0); busy; n++ {
			_ = s.write(machine, set(g.Key, n)) // The replicas are compared in the end.
			s.sleep(100 * time.Millisecond)
		}
	})
	return func() {
		busy = false
		wait()
	}
}

func (s *script) holds(i int, g group) bool {
	n := s.node(i)
	return n != nil && n.Host != nil && n.Host.Holdings().HasGroup(g.id) && n.Coordinator.Reader.Holds(entity.Key(g.id))
}

func TestBusyGroupIsCopiedOnceForItsNewSeat(t *testing.T) {
	for name, befall := range mishaps {
		for _, move := range []string{"hand-over", "rebuild"} {
			t.Run(move+", "+name, func(t *testing.T) {
				playOnce(t, 1, inChunks(trial.Shape{Nodes: 4, Factor: 3, Slots: 1}, 64<<10), func(s *script) {
					g := s.newGroup()
					s.makeHeavy(g)
					s.settle()
					from, to := g.seats[2], s.outsider(g)
					stop, sent := s.keepWriting(g.seats[1], g), s.meter(to)
					if move == "rebuild" {
						s.CutPower(from)
						s.Machines[from].Left = true
						s.sleep(3 * time.Second)
						s.must(s.Leave(g.seats[0], trial.Name(from), placement.Remove))
						from = g.seats[0]
					} else {
						s.must(s.Leave(g.seats[0], trial.Name(from), placement.Drain))
					}
					s.endure(befall, sent, from, to)
					s.until(time.Minute, "the seat is taken", func() bool { return s.holds(to, g) })
					stop()
					s.expectOneCopy(sent)
					t.Logf("%d bytes for %d, %d of them while a seat stood empty", sent.all, heavyBytes, sent.fenced)
				})
			})
		}
	}
}

// Comparing rows sends little, so it is the time that tells whether the last pass followed the log.
func TestSeatStandsEmptyForNoLongerWhenItsGroupIsLarge(t *testing.T) {
	playOnce(t, 1, inChunks(trial.Shape{Nodes: 3, Slots: 1}, 64<<10), func(s *script) {
		g := s.newGroup()
		s.makeHeavy(g)
		s.settle()
		stop, to := s.keepWriting(g.seats[0], g), g.seats[2]
		s.meter(to)
		old := s.id(to)
		s.Wipe(to)
		s.restart(to)
		s.until(time.Minute, "the seat changes hands", func() bool { return s.Catalog().Slots.Of(g.id).SeatOf(old) == 0 })
		if empty := s.timed(func() { s.until(time.Minute, "the seat is taken", func() bool { return s.holds(to, g) }) }); empty > time.Second {
			s.failf("the seat stood empty for %v", empty)
		}
		stop()
	})
}

// Each source is ahead of the last, so the group is compared with every one, and its history grows meanwhile.
func TestRebuildOutrunsAWriterWithNoEntriesKept(t *testing.T) {
	shape := inChunks(trial.Shape{Nodes: 5, Factor: 5, Slots: 1}, 2<<10)
	shape.Limits.FeedBytes = 0
	playOnce(t, 1, shape, func(s *script) {
		g := s.newGroup()
		for n := range int64(500) {
			s.must(s.write(g.seats[0], set(g.Key, n)))
		}
		stop, to := s.keepWriting(g.seats[0], g), g.seats[4]
		s.meter(to)
		s.Wipe(to)
		s.restart(to)
		s.until(time.Minute, "the seat is taken", func() bool { return s.holds(to, g) })
		stop()
	})
}

func TestLargeGroupHoldsUpOnlyItsOwnSlot(t *testing.T) {
	playOnce(t, 1, inChunks(trial.Shape{Nodes: 3, Slots: 8}, 64<<10), func(s *script) {
		g := s.newGroup()
		s.makeHeavy(g)
		s.fillUp(40, 1)
		to, old := g.seats[2], s.id(g.seats[2])
		sent := s.meter(to)
		s.Wipe(to)
		s.restart(to)
		s.until(time.Minute, "all but one slot are whole", func() bool { return s.Catalog().SeatsOf(old) <= 1 && s.Catalog().Moving() <= 1 })
		if s.holds(to, g) || sent.all > heavyBytes/2 {
			s.failf("the other slots waited for %d bytes", sent.all)
		}
		s.until(time.Minute, "the last seat is taken", func() bool { return s.holds(to, g) })
		s.expectOneCopy(sent)
	})
}

func (s *script) untilLevel(i int, g group, with raftgroup.Position) {
	s.until(time.Minute, "the seat is level", func() bool {
		record := s.record(i, g)
		return record.Installing == 0 && !record.Applied.Before(with)
	})
}

// When the source restarts, another seat comes to lead.
func TestTransferGoesOnFromItsLastChunk(t *testing.T) {
	for name, befall := range mishaps {
		t.Run(name, func(t *testing.T) {
			playOnce(t, 1, inChunks(three, 8<<10), func(s *script) {
				g := s.newGroup()
				laggard := g.seats[2]
				s.CutPower(laggard)
				s.sleep(time.Second) // The log is kept for a seat that seems live.
				s.makeHeavy(g)
				s.untilAsleep(g.seats[0], g.seats[1])
				missed := s.record(g.seats[0], g).Applied
				stop, sent := s.keepWriting(g.seats[1], g), s.meter(laggard)
				s.restart(laggard)
				s.endure(befall, sent, g.seats[0], laggard)
				s.untilLevel(laggard, g, missed)
				stop()
				s.expectOneCopy(sent)
				t.Logf("%d bytes for %d", sent.all, heavyBytes)
			})
		})
	}
}

func TestTransferSendsOnlyWhatTheSeatLacks(t *testing.T) {
	playOnce(t, 1, inChunks(three, 64<<10), func(s *script) {
		g := s.newGroup()
		home, laggard := g.seats[0], g.seats[2]
		s.makeHeavy(g)
		s.settle()
		s.CutPower(laggard)
		s.must(s.write(home, remove(g.child(7)), set(g.child(300), 2), heavy(g.child(heavyChildren), heavyChildBytes)))
		s.untilAsleep(home, g.seats[1])
		sent := s.meter(laggard)
		s.restart(laggard)
		s.untilLevel(laggard, g, s.record(home, g).Applied)
		if s.installs(laggard) == 0 || sent.all > heavyBytes/20 {
			s.failf("%d transfers took %d bytes, for three changes to a group of %d", s.installs(laggard), sent.all, heavyBytes)
		}
	})
}
