package scenario

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

func (s *script) resize(factor int) {
	s.must(s.SetFactor(0, factor))
	s.placed()
}

func (s *script) slotOf(g group) raftgroup.Slot { return s.Catalog().Slots.Of(g.id) }

func (s *script) machineOf(id peer.NodeID) int {
	return slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return m.Node != nil && m.Node.Endpoint.ID() == id })
}

func TestOneNodeBecomesThreeCopiesThenFiveThenThreeThenOne(t *testing.T) {
	var log bytes.Buffer
	play(t, trial.Shape{Nodes: 1, Log: slog.New(slog.NewTextHandler(&log, nil))}, func(s *script) {
		keys, counter, writes, over := s.fillUp(20, 5), s.newGroup(), int64(0), false
		writer := s.meanwhile(func() {
			for ; !over; s.sleep(5 * time.Millisecond) {
				writes++
				s.put(0, counter.Key, writes)
				s.expect(0, strong, writes, counter.Key)
				s.put(0, keyOf(named(strings.Repeat("n", int(writes%200)+1))), 1)
			}
		})
		s.Shape.Factor = 3 // As for a joiner that is given no flag.
		for _, factor := range []int{3, 5, 3, 1} {
			for len(s.Machines) < factor {
				s.refused(s.SetFactor(0, factor), dberr.Precondition, "more with --join")
				s.join()
			}
			s.resize(factor)
			s.expect(len(s.Machines)-1, strong, 1, keys...)
		}
		over = true
		writer()
	})
	if !strings.Contains(log.String(), "still only one copy of everything") {
		t.Error("a node that joined was not told that there is one copy")
	}
}

// Each change of the catalog is a step, and ends with a power cut on every node. Every other run then turns back.
func TestChangeOfFactorSurvivesAPowerCutAtEachStep(t *testing.T) {
	for _, way := range [][2]int{{1, 3}, {3, 1}, {3, 5}, {5, 3}} {
		for step, more := uint64(0), true; more; step++ {
			playOnce(t, step, trial.Shape{Nodes: max(way[0], way[1]), Factor: way[0], Slots: 2}, func(s *script) {
				keys := s.fillUp(6, 2)
				s.must(s.SetFactor(0, way[1]))
				version := s.Catalog().Version + step
				s.until(time.Second*5, "the step is taken", func() bool { return s.Catalog().Version >= version || s.Placed() == nil })
				more = s.Catalog().Resizing() > 0
				for i := range s.Machines {
					s.CutPower(i)
				}
				s.heal()
				s.resize(way[1-step%2])
				s.expect(1, strong, 1, keys...)
			})
		}
	}
}

// The seat that is to stay alone hears nothing of the group, so the write is only on the two that are to go.
func TestNoSeatGoesWithAWriteThatTheLastOneLacks(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.drop(func(f sim.Frame) bool { return f.To == 0 && g.in(f) })
		s.put(1, g.Key, 1)
		s.must(s.SetFactor(1, 1))
		s.sleep(10 * time.Second)
		if seats := s.slotOf(g).Seats; len(seats) != 3 {
			s.failf("the slot is down to the seats %v", seats)
		}
		s.heal()
		s.placed()
		s.expect(0, strong, 1, g.Key)
	})
}

func TestSlotGoesBackToOneSeatIfItsSecondDiesOnTheWayToThree(t *testing.T) {
	play(t, trial.Shape{Nodes: 3, Factor: 1}, func(s *script) {
		g := s.groupAt(0)
		s.put(0, g.Key, 1)
		s.must(s.SetFactor(0, 3))
		s.until(5*time.Second, "the slot has two seats", func() bool { return len(s.slotOf(g).Seats) == 2 })
		s.Crash(s.machineOf(s.slotOf(g).Node(2)))
		s.until(10*time.Second, "it has one again", func() bool { return len(s.slotOf(g).Seats) == 1 })
		s.put(0, g.Key, 2)
		s.heal()
		s.placed()
		s.expect(1, strong, 2, g.Key)
	})
}

func TestFiveCopiesBecomeThreeWithoutADeadNode(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Factor: 5, DeadAfter: 3 * time.Second}, func(s *script) {
		keys, dead := s.fillUp(20, 2), s.id(2)
		s.Crash(2)
		for _, key := range keys {
			s.put(0, key, 2)
		}
		s.until(time.Minute, "it is dead", func() bool { return s.Catalog().Node(dead).Dead })
		s.resize(3)
		s.expect(1, strong, 2, keys...)
	})
}

func inZones(t *testing.T, story func(*script)) {
	t.Helper()
	inZonesWith(t, three, story)
}

func inZonesWith(t *testing.T, shape trial.Shape, story func(*script)) {
	t.Helper()
	for seed := range *takes {
		stage(t, seed, shape, func(s *script) {
			for i, m := range s.Machines {
				m.Zone = string(rune('a' + i))
			}
			s.heal()
			story(s)
			s.settle()
		})
	}
}

func (s *script) leads(i int, g group) bool {
	record := s.record(i, g)
	return record.LedBy(s.slotOf(g).SeatOf(s.id(i)))
}

func (s *script) elections() (n int64) {
	for i := range s.Machines {
		n += s.node(i).Host.Counters.Campaigns.Load()
	}
	return n
}

func TestLeadersFollowTheLeaderZone(t *testing.T) {
	inZones(t, func(s *script) {
		old, unborn := s.groupAt(0), s.groupAt(1)
		s.put(0, old.Key, 1)
		s.refused(s.SetLeaderZone(0, "z"), dberr.Precondition, "no node is in the zone")
		s.must(s.SetLeaderZone(0, "c"))
		s.settle()
		before := s.elections()
		s.put(2, unborn.Key, 1)
		if !s.leads(2, unborn) || s.elections() != before {
			s.failf("a birth left the record %+v in the zone, after %d elections", s.record(2, unborn), s.elections()-before)
		}
		s.put(2, old.Key, 2)
		s.until(time.Second, "the older group is led from the zone", func() bool { return s.leads(2, old) })
	})
}

func TestGroupThatIsNeverIdleFollowsTheLeaderZone(t *testing.T) {
	for _, delay := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
		inZones(t, func(s *script) {
			s.Network.Weather.Delay = delay
			g, writes, slowest := s.groupAt(0), int64(0), time.Duration(0)
			stop := s.repeatedly(6, func(i int) {
				slowest = max(slowest, s.timed(func() { s.must(s.write(i%3, increment(g.Key))) }))
				writes++
			})
			s.sleep(200 * time.Millisecond)
			s.must(s.SetLeaderZone(0, "c"))
			// Its node may first have to stand in the cluster's own groups, and then lets things settle.
			s.until(10*time.Second, "the group is led from the zone", func() bool { return s.leads(2, g) })
			stop()
			s.expect(1, strong, writes, g.Key)
			if slowest > 200*time.Millisecond+20*delay {
				s.failf("a write took %v", slowest)
			}
		})
	}
}

func TestBusyGroupsThatHaveGoneHomeLeaveRoomForMore(t *testing.T) {
	shape := trial.Shape{Nodes: 3, Limits: raftgroup.DefaultLimits()}
	shape.Limits.CatchUpGroups = 1
	inZonesWith(t, shape, func(s *script) {
		s.Network.Weather.Delay = 5 * time.Millisecond
		groups := []group{s.groupAt(0), s.groupAt(0)}
		stop := s.repeatedly(6, func(i int) { s.must(s.write(i%3, increment(groups[i%2].Key))) })
		s.sleep(200 * time.Millisecond)
		s.must(s.SetLeaderZone(0, "c"))
		s.until(20*time.Second, "both are led from the zone", func() bool { return s.leads(2, groups[0]) && s.leads(2, groups[1]) })
		stop()
	})
}

func TestLeaderGoesBackToItsHomeOnceThingsHaveSettled(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.groupAt(0)
		s.Crash(0)
		s.put(1, g.Key, 1)
		s.heal()
		s.put(1, g.Key, 2)
		s.sleep(6 * time.Second)
		if s.leads(0, g) {
			s.failf("the group went back just after an election, or with no write")
		}
		s.put(1, g.Key, 3)
		s.until(time.Second, "the home leads", func() bool { return s.leads(0, g) })
	})
}

func TestNewHomeDoesNotUseTermOneAgain(t *testing.T) {
	inZones(t, func(s *script) {
		g := s.groupAt(0)
		s.drop(func(f sim.Frame) bool { return f.To == 2 && g.in(f) })
		s.put(0, g.child(1), 1)
		s.must(s.SetLeaderZone(0, "c"))
		s.until(5*time.Second, "the home has changed", func() bool { return s.node(2).Host.Layout().Of(g.id).HomeNode() == s.id(2) })
		write := s.meanwhile(func() { s.put(2, g.child(2), 2) })
		s.sleep(50 * time.Millisecond)
		s.heal()
		write()
		s.expectSum(1, strong, g.Key, 3)
	})
}

// Machines 0 and 1 each take themselves for the first live member, and the other for down.
func TestTwoPlannersDoNotUndoEachOthersMoves(t *testing.T) {
	play(t, smallPages(trial.Shape{Nodes: 6, Slots: 12, DeadAfter: 4 * time.Second}), func(s *script) {
		s.fillUp(20, 2)
		dead := s.id(5)
		s.Network.Sever(0, 1)
		s.Crash(5)
		s.drop(func(f sim.Frame) bool { return f.Lane == peer.Bulk }) // So no move ends.
		s.until(time.Minute, "its seats are to move", func() bool { return s.Catalog().Node(dead).Dead })
		s.sleep(2 * time.Second)
		before := s.Catalog()
		s.sleep(10 * time.Second)
		if now := s.Catalog(); now.Version != before.Version || len(now.Moves) == 0 {
			s.failf("the catalog changed %d times more, from the moves %v to %v", now.Version-before.Version, before.Moves, now.Moves)
		}
	})
}

// Every kind of call goes through every node, and none is tried again.
func TestNoCallFailsWhileTheFactorChanges(t *testing.T) {
	for name, rules := range map[string]placement.Settings{"classic": {}, "optimistic": {Mode: placement.Firestore}, "pessimistic": lockingRules} {
		t.Run(name, func(t *testing.T) {
			play(t, trial.Shape{Nodes: 5, Factor: 1, Slots: 6, Settings: rules}, func(s *script) {
				var counters [5][2]group
				var counts [5]int64
				for i := range counters {
					counters[i] = [2]group{s.newGroup(), s.newGroup()}
				}
				stop := s.repeatedly(len(counters), func(via int) {
					a, b := counters[via][0].Key, counters[via][1].Key
					s.transact(via, a, b)
					counts[via]++
					s.expect(via, strong, counts[via], a, b)
					s.expectSum(via, strong, a, counts[via])
					s.read(via, eventual, a, b)
					s.sum(via, nil, nil)
					s.put(via, s.newGroup().Key, 1)
					s.sleep(s.World.Between(0, 40*time.Millisecond))
				})
				for _, factor := range []int{3, 5, 3, 1} {
					s.resize(factor)
				}
				stop()
			})
		})
	}
}

// That is how a cluster of one node begins to grow. For a moment, no node holds the slot.
func TestReadsWaitForALoneSeatThatChangesHands(t *testing.T) {
	for name, rules := range map[string]placement.Settings{"classic": {}, "pessimistic": lockingRules} {
		t.Run(name, func(t *testing.T) {
			play(t, trial.Shape{Nodes: 2, Factor: 1, Slots: 6, Settings: rules}, func(s *script) {
				keys := s.fillUp(12, 1)
				reads := []func(via int){
					func(via int) { s.expect(via, strong, 1, keys...) },
					func(via int) { s.expect(via, eventual, 1, keys...) },
					func(via int) { s.expectSum(via, nil, nil, int64(len(keys))) },
					func(via int) { s.expectSum(via, strong, pickOne(s, keys[1:]), 1) },
					func(via int) { s.must(s.rollback(via, s.lock(via, pickOne(s, keys)))) },
				}
				stop := s.repeatedly(2*len(reads), func(i int) {
					reads[i/2](i % 2)
					s.sleep(5 * time.Millisecond)
				})
				s.join()
				stop()
			})
		})
	}
}

func pickOne[T any](s *script, from []T) T { return from[s.World.Rand.IntN(len(from))] }

// There is no sixth node to fill the seat, so it is the way back that must be open.
func TestFactorTurnsBackAfterANodeDiesAsItTakesAFifthSeat(t *testing.T) {
	play(t, trial.Shape{Nodes: 5, Factor: 3, DeadAfter: 3 * time.Second}, func(s *script) {
		keys := s.fillUp(20, 2)
		s.must(s.SetFactor(0, 5))
		s.until(time.Second, "a fifth seat is being taken", func() bool { return s.Catalog().Slots[raftgroup.SystemSlot].Filling.Seat == 5 })
		dead := s.Catalog().Slots[raftgroup.SystemSlot].Node(5)
		victim := s.machineOf(dead)
		other := (victim + 1) % 5
		s.Crash(victim)
		s.until(time.Minute, "it is dead", func() bool { return s.Catalog().Node(dead).Dead })
		s.must(s.SetFactor(other, 3))
		s.placed()
		s.expect(other, strong, 1, keys...)
	})
}

// A node keeps a half-made copy for a while, and hears of no deletion in it.
func TestPurgeWaitsForCopiesThatAreNoLongerASeats(t *testing.T) {
	play(t, smallPages(trial.Shape{Nodes: 5, Factor: 3, Slots: 1}), func(s *script) {
		root := keyOf(named("copied-and-erased"))
		s.put(0, root, 1)
		s.fillUp(300, 1)
		s.must(s.SetFactor(0, 5))
		s.until(time.Second, "a half-made copy has the entity", func() bool {
			return slices.ContainsFunc(s.Machines, func(m *trial.Machine) bool {
				return m.Node.Host.Holdings().Copying(1) && s.traceOn(m, "copied-and-erased") != nil
			})
		})
		s.must(s.SetFactor(0, 3))
		s.must(s.write(0, remove(root)))
		s.purge(0)
		s.expectNoTrace("copied-and-erased")
	})
}
