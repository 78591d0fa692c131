package scenario

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

var fiveSeats = trial.Shape{Nodes: 5, Factor: 5}

// smallPages makes a group of a few entities take several pages to copy.
func smallPages(shape trial.Shape) trial.Shape {
	shape.Limits = raftgroup.DefaultLimits()
	shape.Limits.MessageBytes = 2 << 10
	return shape
}

// fillUp stores some small groups and one of many entities, each holding 1.
func (s *script) fillUp(groups, children int) (keys []*pb.Key) {
	large := s.newGroup()
	for i := range children {
		keys = append(keys, large.child(i))
	}
	for range groups {
		keys = append(keys, s.newGroup().Key)
	}
	var mutations []*pb.Mutation
	for _, key := range keys {
		mutations = append(mutations, set(key, 1))
	}
	s.must(s.write(0, mutations...))
	s.must(s.Settle())
	return keys
}

func (s *script) placed() { s.must(s.Eventually(time.Minute, s.Placed)) }

func (s *script) id(i int) peer.NodeID { return s.node(i).Endpoint.ID() }

// join adds a machine, and returns once its node has seats and every move is over.
func (s *script) join() int {
	i := s.Add()
	s.restart(i)
	s.until(time.Minute, "the new node has seats", func() bool { return s.Catalog().SeatsOf(s.id(i)) > 0 })
	s.placed()
	return i
}

// drain moves a node's seats away, stops it, and waits until it is forgotten.
func (s *script) drain(through, i int) {
	id := s.id(i)
	s.must(s.Leave(through, trial.Name(i), placement.Drain))
	s.until(time.Minute, "the node has no seats", func() bool { return s.Catalog().SeatsOf(id) == 0 })
	s.Crash(i)
	s.Machines[i].Left = true
	s.until(time.Minute, "the node is forgotten", func() bool { return s.Catalog().Node(id) == nil })
}

// refill gives a machine an empty disk, and returns once its new node has taken the old one's seats.
func (s *script) refill(i int) {
	old := s.id(i)
	s.Wipe(i)
	s.restart(i)
	s.until(time.Minute, "the old node is forgotten", func() bool { return s.Catalog().Node(old) == nil && s.Catalog().Moving() == 0 })
}

// raftOf picks the frames in which seats speak of a group, and spares copies.
func raftOf(g group, f sim.Frame) bool { return f.Lane == peer.Replication && g.in(f) }

// An acknowledgement is the word of a disk. A leader that still counted it for the
// seat's next holder would commit an entry that only two of five seats have.
func TestLeaderForgetsWhatARebuiltSeatAcknowledged(t *testing.T) {
	play(t, fiveSeats, func(s *script) {
		g := s.newGroup()
		leader, lost, late := g.seats[0], g.seats[1], g.seats[2]
		s.put(leader, g.Key, 1)
		s.settle()
		only := func(follower int) {
			s.drop(func(f sim.Frame) bool {
				return raftOf(g, f) && [2]int{f.From, f.To} != [2]int{leader, follower} && [2]int{f.To, f.From} != [2]int{leader, follower}
			})
		}
		only(lost)
		s.strand(leader, g.Key, 2)
		s.sleep(time.Second) // Long enough for the leader to resend, and to hear the one answer afresh.

		// The seat is rebuilt from the three others, which lack the entry.
		s.drop(func(f sim.Frame) bool { return raftOf(g, f) || (f.Lane == peer.Bulk && f.From == leader) })
		old := s.id(lost)
		s.Wipe(lost)
		s.restart(lost)
		s.until(time.Second, "the rebuild is planned", func() bool { return s.Catalog().Moving() > 0 })
		s.Network.Sever(leader, lost)
		s.until(time.Minute, "the seat is rebuilt", func() bool {
			slot := s.Catalog().Slots.Of(g.id)
			return slot.SeatOf(old) == 0 && slot.Filling.Seat == 0
		})

		only(late)
		s.sleep(5 * time.Second)
		s.expect(leader, eventual, 1, g.Key)
	})
}

// The old home sent a group's first entries to one seat alone. Were the new one to
// use term 1 again, that seat would take its own entries for the new ones.
func TestRebuiltHomeDoesNotUseTermOneAgain(t *testing.T) {
	for _, mergedFirst := range []bool{false, true} {
		play(t, fiveSeats, func(s *script) {
			g := s.newGroup()
			home, witness := g.seats[0], g.seats[1]
			elects := func() bool { return s.Catalog().Slots.Of(g.id).Elects }
			s.drop(func(f sim.Frame) bool { return raftOf(g, f) && f.To != witness })
			s.strand(home, g.child(1), 1)
			s.sleep(50 * time.Millisecond)
			s.Crash(witness)
			s.refill(home)
			if s.Catalog().Slots.Of(g.id).HomeNode() != s.id(home) || !elects() {
				s.failf("the home was not rebuilt to hold elections: %+v", s.Catalog().Slots.Of(g.id))
			}

			s.drop(func(f sim.Frame) bool { return raftOf(g, f) && f.From == witness })
			if mergedFirst {
				s.restart(witness)
				s.until(time.Minute, "every seat is merged", func() bool { return !elects() })
			}
			s.put(home, g.child(2), 2)
			s.settle()
			s.expect(witness, strong, 2, g.child(2))

			s.until(time.Minute, "every seat is merged", func() bool { return !elects() })
			born := s.groupAt(home)
			s.put(home, born.Key, 1)
			if term := s.record(home, born).Term; term != 1 && !s.Catalog().Slots.Of(born.id).Elects {
				s.failf("a birth still needed an election, and is at term %d", term)
			}
		})
	}
}

// A step is a sync on any machine or a page of a copy. Whoever crashes at whichever, the move ends and loses nothing.
func TestMoveSurvivesACrashAtEachStep(t *testing.T) {
	changes := []struct {
		name  string
		shape trial.Shape
		begin func(*script) (newcomer int)
	}{
		{"hand-over", trial.Shape{Nodes: 3, Slots: 1}, func(s *script) int { return s.Add() }},
		{"hand-over of the only copy", trial.Shape{Nodes: 1, Slots: 1}, func(s *script) int {
			return s.Add()
		}},
		{"rebuild", trial.Shape{Nodes: 3, Slots: 1}, func(s *script) int { s.Wipe(1); return 1 }},
	}
	for _, change := range changes {
		t.Run(change.name, func(t *testing.T) {
			step := 0
			for crashed := true; crashed; step++ {
				// The victims take turns, so that each meets steps of every sort. More takes give each every step.
				for take := range (*takes + 1) / 2 {
					playOnce(t, uint64(step)<<8+take, smallPages(change.shape), func(s *script) {
						crashed = s.moveWithCrash(change.begin, step, (step+int(take))%3)
					})
				}
			}
			t.Logf("%d steps", step)
			if step < 15 {
				t.Errorf("the move took only %d steps", step)
			}
		})
	}
}

// moveWithCrash crashes the new node (0), the first old one (1) or all (2), and reports whether the move got that far.
func (s *script) moveWithCrash(begin func(*script) int, step, victims int) (crashed bool) {
	keys, first := s.fillUp(3, 8), s.id(0)
	newcomer := begin(s)
	count := func() {
		step--
		if step != -1 {
			return
		}
		crashed = true
		s.World.After(s.World.Between(0, time.Millisecond), func() {
			for i := range s.Machines {
				if victims == 2 || i == [...]int{newcomer, 0}[victims] {
					s.Crash(i)
					s.World.After(s.World.Between(0, 400*time.Millisecond), func() { s.Start(i) })
				}
			}
		})
	}
	for _, m := range s.Machines {
		m.Disk.OnSync = count
	}
	s.Network.Filter = func(f sim.Frame) bool {
		if f.Lane == peer.Bulk && f.To == newcomer {
			count()
		}
		return true
	}
	s.Start(newcomer)
	if len(s.Machines) != 3 {
		s.until(time.Minute, "the drain is accepted", func() bool { return s.Leave(0, trial.Name(0), placement.Drain) == nil })
		s.until(time.Minute, "the node has no seats", func() bool { c := s.Catalog(); return c != nil && c.SeatsOf(first) == 0 })
	}
	s.placed()
	step = -2
	s.sleep(500 * time.Millisecond)
	s.heal()
	s.expect(newcomer, strong, 1, keys...)
	s.put(newcomer, keys[0], 2)
	return crashed
}

func TestClusterGrowsAndShrinksWhileQueriesCountEachEntityOnce(t *testing.T) {
	for _, mode := range []placement.Mode{placement.Classic, placement.Firestore} {
		playOnce(t, 1, smallPages(trial.Shape{Nodes: 3, Slots: 9, Settings: placement.Settings{Mode: mode}}), func(s *script) {
			keys, over, answered := s.fillUp(40, 20), false, 0
			joined := map[int]bool{}
			wait := s.meanwhile(func() {
				for n := 0; !over; n++ {
					// A joiner has a catalog a moment before it has heard from anyone. From then on it must answer.
					via := n % len(s.Machines)
					joined[via] = s.node(via) != nil && (joined[via] || s.node(via).InService() == nil)
					if joined[via] {
						switch sum, err := s.trySum(via, strong, nil); {
						case err == nil && sum != int64(len(keys)):
							s.failf("a query on node %d found %d of %d entities", via, sum, len(keys))
						case err == nil:
							answered++
						case s.node(via) != nil:
							s.failf("a query on node %d failed: %v", via, err)
						}
					}
					s.sleep(4 * time.Millisecond)
				}
			})
			s.join()
			s.join()
			for i := range s.Machines {
				if seats := s.Catalog().SeatsOf(s.id(i)); seats != 6 {
					s.failf("node %d has %d of 30 seats", i, seats)
				}
			}
			s.drain(2, 0)
			s.drain(2, 1)
			over = true
			wait()
			if answered < 100 {
				s.failf("only %d queries were answered", answered)
			}
			s.expect(4, strong, 1, keys...)
		})
	}
}

func TestHandOverNeedsNoElection(t *testing.T) {
	play(t, trial.Shape{Nodes: 3, Slots: 11}, func(s *script) {
		s.fillUp(30, 1)
		newcomer := s.join()
		s.names = 0
		for range 30 {
			g := s.newGroup()
			s.put(newcomer, g.Key, 2)
			if s.record(g.seats[0], g).Term != 1 {
				s.failf("a group of node %d needed an election", g.seats[0])
			}
		}
	})
}

// With one copy, the source cannot stand down.
func TestSourceWhoseDiskIsStuckIsReported(t *testing.T) {
	var log bytes.Buffer
	play(t, trial.Shape{Nodes: 3, Factor: 1, Slots: 11, Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))}, func(s *script) {
		log.Reset()
		s.fillUp(30, 1)
		newcomer, stuck := s.Add(), -1
		s.restart(newcomer)
		release := s.withhold(func(f sim.Frame) bool {
			opens := bytes.Contains(f.Data, []byte("seat.open"))
			if opens {
				stuck = f.To
			}
			return opens
		})
		s.until(time.Minute, "the new node asks for a copy", func() bool { return stuck >= 0 })
		s.Machines[stuck].Disk.SyncTime = 10 * time.Hour
		release()
		s.until(3*time.Minute, "the stall is reported", func() bool {
			return strings.Contains(log.String(), fmt.Sprintf("node %s is up, but has not answered", s.id(stuck)))
		})
		s.Machines[stuck].Disk.SyncTime = time.Millisecond
		s.CutPower(stuck)
		s.heal()
		s.placed()
	})
}

func TestLeavingIsRefusedWhereItWouldLoseData(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		s.refused(s.Leave(0, trial.Name(1), placement.Drain), dberr.Precondition, "start another node")
		s.refused(s.Leave(0, trial.Name(1), placement.Remove), dberr.Precondition, "is alive")
		s.refused(s.Leave(0, "nobody", placement.Drain), dberr.NotFound, "no member")
		s.join()
		s.Crash(1)
		s.sleep(time.Second)
		s.refused(s.Leave(0, trial.Name(1), placement.Drain), dberr.Precondition, "is down")
		s.refused(s.Leave(0, trial.Name(2), placement.Drain), dberr.Precondition, "no majority")
		s.Crash(2)
		s.sleep(time.Second)
		s.refused(s.Leave(0, trial.Name(1), placement.Remove), dberr.Precondition, "kindred recover")
	})
}

func TestSeatsKeepToDifferentZones(t *testing.T) {
	stage(t, 1, trial.Shape{Nodes: 4, Factor: 3}, func(s *script) {
		for i, m := range s.Machines {
			m.Zone = []string{"a", "a", "b", "b"}[i]
		}
		s.heal()
		keys := s.fillUp(10, 1)
		third := s.Add()
		s.Machines[third].Zone = "c"
		s.restart(third)
		s.until(time.Minute, "every slot is in three zones", func() bool {
			c := s.Catalog()
			return !slices.ContainsFunc(c.Slots, func(slot raftgroup.Slot) bool {
				zones := map[string]bool{}
				for _, id := range slot.Seats {
					zones[c.Node(id).Zone] = true
				}
				return len(zones) < 3
			})
		})
		s.settle()
		s.Crash(0)
		s.Crash(1)
		s.expect(third, strong, 1, keys...)
	})
}

// While a seat stands empty, only what has changed since the copy may travel.
func TestSeatStandsEmptyForNoLongerWhenMoreIsStored(t *testing.T) {
	for _, wipe := range []bool{false, true} {
		playOnce(t, 1, three, func(s *script) {
			const groups = 1000
			s.fillUp(groups, 1)
			fenced := 0
			s.Network.Filter = func(f sim.Frame) bool {
				if f.Lane == peer.Bulk && slices.ContainsFunc(s.Catalog().Slots, func(slot raftgroup.Slot) bool { return slot.Filling.Seat != 0 }) {
					fenced += len(f.Data)
				}
				return true
			}
			if wipe {
				s.refill(0)
			} else {
				s.join()
			}
			if fenced == 0 || fenced > 10*groups { // That leaves room for the catalog, but not for a list of the groups.
				s.failf("%d bytes were copied while seats stood empty", fenced)
			}
		})
	}
}

func TestPastIsReadAfterEverySeatHasMoved(t *testing.T) {
	playOnce(t, 1, smallPages(trial.Shape{Nodes: 4, Factor: 3, Slots: 11}), func(s *script) {
		keys := s.fillUp(40, 10)
		then := s.put(0, s.newGroup().Key, 0)
		for _, key := range keys[1:] {
			s.put(0, key, 2)
		}
		s.must(s.write(0, remove(keys[0]), set(s.newGroup().Key, 2)))
		s.drain(0, 3)
		for i := range 3 {
			s.refill(i)
		}
		for i := range 3 {
			s.expectSum(i, asOf(then), nil, int64(len(keys)))
			s.expect(i, asOf(then), 1, keys...)
		}
	})
}
