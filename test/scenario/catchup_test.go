package scenario

import (
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

func (s *script) untilAsleep(machines ...int) {
	s.sleep(100 * time.Millisecond)
	for _, i := range machines {
		s.until(10*time.Second, "every group sleeps", func() bool { return s.node(i).Host.Counters.Awake.Load() == 0 })
	}
}

// keepBusy writes to a group through a machine, with a pause after each write, until stop.
func (s *script) keepBusy(machine int, g group, pause time.Duration) (stop func()) {
	busy := true
	wait := s.meanwhile(func() {
		for ; busy; s.sleep(pause) {
			s.put(machine, g.Key, 1)
		}
	})
	return func() {
		busy = false
		wait()
	}
}

func TestLateNoticeClearsNoNewerDebt(t *testing.T) {
	play(t, three, func(s *script) {
		g := s.newGroup()
		home, other, laggard := g.seats[0], g.seats[1], g.seats[2]
		var late []sim.Frame
		s.drop(func(f sim.Frame) bool {
			if f.From == laggard && g.in(f) {
				late = append(late, f)
			}
			return false
		})
		s.put(home, g.Key, 1)
		s.untilAsleep(home, other, laggard)
		s.Isolate(laggard)
		s.put(home, g.Key, 2)
		s.untilAsleep(home, other)
		for _, f := range late {
			f.Deliver()
		}
		s.untilAsleep(home, other)
		s.heal()
		s.converge(laggard, g.Key, 2)
	})
}

// The other seats never stall, so nothing but the laggard's own silence says that it needs its entries again.
func TestSeatCatchesUpWhileItsGroupStaysBusy(t *testing.T) {
	mishaps := map[string]func(s *script, g group, laggard int){
		"lost appends": func(s *script, g group, laggard int) {
			s.drop(func(f sim.Frame) bool { return f.To == laggard && raftOf(g, f) })
		},
		"lost replies": func(s *script, g group, laggard int) {
			s.drop(func(f sim.Frame) bool { return f.From == laggard && raftOf(g, f) })
		},
		"isolation": func(s *script, _ group, laggard int) { s.Isolate(laggard) },
		"crash":     func(s *script, _ group, laggard int) { s.Crash(laggard) },
	}
	for name, befall := range mishaps {
		t.Run(name, func(t *testing.T) {
			play(t, three, func(s *script) {
				g := s.newGroup()
				home, laggard := g.seats[0], g.seats[2]
				stop := s.keepBusy(home, g, 20*time.Millisecond)
				s.sleep(200 * time.Millisecond)
				befall(s, g, laggard)
				s.sleep(3 * time.Second)
				s.heal()
				missed := s.record(home, g).Applied
				s.until(5*time.Second, "the laggard has caught up", func() bool { return !s.record(laggard, g).Applied.Before(missed) })
				stop()
			})
		})
	}
}

func TestBusyGroupThatHasCaughtUpLeavesRoomForOthers(t *testing.T) {
	shape := three
	shape.Limits = raftgroup.DefaultLimits()
	shape.Limits.TailBytes, shape.Limits.CatchUpGroups = 2<<10, 1
	play(t, shape, func(s *script) {
		const home, other, laggard = 0, 1, 2
		stop := s.keepBusy(home, s.groupAt(home), 10*time.Millisecond)
		s.Isolate(laggard)
		for range 10 {
			s.put(home, s.groupAt(home).Key, 1)
		}
		s.sleep(3 * time.Second)
		s.heal()
		for _, i := range []int{home, other} {
			s.until(20*time.Second, "every debt is cleared", func() bool {
				debts, _ := s.stored(i, kv.Debts)
				return debts == 0
			})
		}
		stop()
	})
}

func TestNodeThatMissedManyGroupsCatchesUpFromOnePeer(t *testing.T) {
	const missed, perCommit = 5000, 500
	playOnce(t, 1, three, func(s *script) {
		old := s.newGroup()
		s.put(0, old.Key, 1)
		s.settle()
		var commits [missed / perCommit][]*pb.Mutation
		for i := range missed {
			commits[i/perCommit] = append(commits[i/perCommit], set(s.newGroup().Key, 1))
		}
		s.CutPower(2)
		for _, mutations := range commits {
			s.must(s.write(0, mutations...))
		}
		s.untilAsleep(0, 1)
		s.CutPower(0)
		s.CutPower(1)

		s.restart(2)
		s.expectSum(2, nil, nil, 1)
		_, err := s.tryRead(2, strong, old.Key)
		s.refused(err, dberr.Unavailable, "cannot reach a majority")

		// The peer that returns led only some of the groups.
		s.restart(1)
		s.until(5*time.Second, "it has every group", func() bool {
			s.sleep(100 * time.Millisecond)
			rows, _ := s.stored(2, kv.KindIndex)
			return rows > missed
		})
		s.untilAsleep(1, 2)
		s.expectSum(2, nil, nil, 1+missed)
	})
}

func TestIdleGroupsCostNoMessagesWithNodeDown(t *testing.T) {
	play(t, three, func(s *script) {
		groups := []group{s.groupAt(0), s.groupAt(1), s.groupAt(2)}
		s.CutPower(2)
		for _, g := range groups {
			s.put(0, g.Key, 1)
		}
		s.untilAsleep(0, 1)
		s.drop(func(f sim.Frame) bool {
			for _, g := range groups {
				if g.in(f) {
					s.World.Fail(dberr.New(dberr.Internal, "node %d told node %d of an idle group", f.From, f.To))
				}
			}
			return false
		})
		s.sleep(20 * time.Second)
	})
}

// transferring keeps no log for an absent seat, and streams in small chunks.
func transferring() trial.Shape {
	limits := raftgroup.DefaultLimits()
	limits.KeptBytes, limits.MessageBytes = 0, 100
	return trial.Shape{Nodes: 3, Limits: limits}
}

const children = 40

// outrun leaves a seat, which is off on return, with rows to change, to drop and to add.
// The group then sums to twice children. It returns the time of the state that the seat has.
func (s *script) outrun(g group, laggard int) (before time.Time) {
	var first, second []*pb.Mutation
	for n := range children {
		first, second = append(first, set(g.child(n), 1)), append(second, set(g.child(n+children/2), 2))
		if n < children/2 {
			second = append(second, remove(g.child(n)))
		}
	}
	resp, err := s.apply(g.seats[0], first...)
	s.must(err)
	s.settle()
	s.CutPower(laggard)
	s.must(s.write(g.seats[0], second...))
	s.untilAsleep(g.seats[0], g.seats[1])
	return resp.GetMutationResults()[0].GetUpdateTime().AsTime()
}

func TestTransferSurvivesCrashes(t *testing.T) {
	for name, crashes := range map[string]func(s *script, g group, laggard int){
		"of the receiver as it streams": func(s *script, _ group, laggard int) {
			s.untilStreaming(500*time.Millisecond, laggard)
			s.Crash(laggard)
		},
		"of the sender as it streams": func(s *script, g group, laggard int) {
			s.untilStreaming(500*time.Millisecond, laggard)
			s.CutPower(g.seats[0])
			s.converge(laggard, g.child(children), 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, transferring(), func(s *script) {
				g := s.newGroup()
				laggard := g.seats[2]
				s.outrun(g, laggard)
				s.restart(laggard)
				crashes(s, g, laggard)
				s.heal()
				s.expectSum(laggard, strong, g.Key, 2*children)
			})
		})
	}
}

func (s *script) untilStreaming(limit time.Duration, to int) {
	s.until(limit, "some chunks have come", func() bool {
		chunks, _ := s.stored(to, kv.Incoming)
		return chunks > 2
	})
}

// midInstall returns every state in which a power cut could leave a machine's install of a transfer.
func (s *script) midInstall(on int, g group) (states []*sim.Disk) {
	disk := s.Machines[on].Disk
	disk.OnSync = func() {
		for kept := range disk.Unsynced() {
			state := disk.AfterPowerCut(kept + 1)
			record, err := raftgroup.ReadRecord(state, g.id)
			s.must(err)
			if record.Installing != 0 {
				states = append(states, state)
			}
		}
	}
	s.until(time.Second, "a transfer is installed", func() bool {
		return s.installs(on) > 0 && s.record(on, g).Installing == 0
	})
	disk.OnSync = nil
	return states
}

func TestInstallGoesOnAfterCrashAtAnyChunk(t *testing.T) {
	for chunk, chunks := 0, 1; chunk < chunks; chunk++ {
		playOnce(t, 1, transferring(), func(s *script) {
			g := s.newGroup()
			laggard := g.seats[2]
			before := s.outrun(g, laggard)
			s.restart(laggard)
			s.untilStreaming(500*time.Millisecond, laggard)
			states := s.midInstall(laggard, g)
			if chunks = len(states); chunks < 10 {
				s.failf("the install took only %d steps", chunks)
			}
			s.CutPower(laggard)
			s.Machines[laggard].Disk = states[chunk]

			mixed, err := replica.Open(states[chunk], s.process, hlc.New(s.process))
			s.must(err)
			view := mixed.View(0)
			_, err = view.Group(entity.Key(g.id))
			view.Close()
			s.refused(err, dberr.Unavailable, "being replaced")

			// It needs no help to finish.
			s.Isolate(laggard)
			s.restart(laggard)
			s.until(5*time.Second, "the install ends", func() bool { return s.record(laggard, g).Installing == 0 })
			s.expectSum(laggard, eventual, g.Key, 2*children)
			s.heal()
			s.expectSum(laggard, asOf(before), g.Key, children)
			s.expect(laggard, asOf(before), 1, g.child(0), g.child(children-1))
		})
	}
}
