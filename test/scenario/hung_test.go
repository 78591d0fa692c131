package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

// Each call is about a group that the hung node holds, and may be passed to it.
func TestCallsThroughOtherNodesGoOnBesideAHungDisk(t *testing.T) {
	calls := map[string]func(s *script, via int, g, other group){
		"lookup":          func(s *script, via int, g, _ group) { s.expect(via, strong, 1, g.Key) },
		"eventual lookup": func(s *script, via int, g, _ group) { s.read(via, eventual, g.Key) },
		"wider lookup":    func(s *script, via int, g, other group) { s.expect(via, strong, 1, g.Key, other.Key) },
		"ancestor query":  func(s *script, via int, g, _ group) { s.expectSum(via, strong, g.Key, 1) },
		"eventual query":  func(s *script, via int, _, _ group) { s.sum(via, eventual, nil) },
		"write":           func(s *script, via int, g, _ group) { s.put(via, g.Key, 1) },
		"transaction": func(s *script, via int, g, other group) {
			s.must(s.commit(via, s.lock(via, g.Key, other.Key), set(g.Key, 1), set(other.Key, 1)))
		},
	}
	for mode, shape := range map[string]trial.Shape{"classic": {Nodes: 9, Slots: 18}, "firestore": lockingNine} {
		for name, call := range calls {
			t.Run(mode+"/"+name, func(t *testing.T) {
				playOnce(t, 1, shape, func(s *script) {
					hung := slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return !slices.Contains(s.Catalog().Slots[0].Seats, m.Node.Endpoint.ID()) })
					var groups []group
					for len(groups) < 3*len(s.Machines) {
						if g := s.newGroup(); slices.Index(g.seats, hung) == len(groups)%3 {
							groups = append(groups, g)
							s.put(0, g.Key, 1)
						}
					}
					s.sleep(2 * time.Second)
					defer s.hang(hung)()
					s.sleep(time.Second)
					took := s.timed(func() {
						for i, g := range groups {
							if via := i / 3; via != hung {
								call(s, via, g, groups[(i+1)%len(groups)])
							}
						}
					})
					if took > 7*time.Second {
						s.failf("the calls took %v between them", took)
					}
				})
			})
		}
	}
}

// hang stops the syncs of some machines.
func (s *script) hang(machines ...int) (mend func()) {
	hung := true
	for _, i := range machines {
		s.Machines[i].Disk.OnSync = func() {
			for hung {
				s.sleep(100 * time.Millisecond)
			}
		}
	}
	return func() { hung = false }
}

func TestNodeWhoseDiskHangsStandsDownUntilItAnswers(t *testing.T) {
	for hung := range 3 {
		playOnce(t, 1, firestore, func(s *script) {
			g, other := s.groupAt(hung), (hung+1)%3
			mend := s.hang(hung)
			s.put(other, g.Key, 1)
			s.until(2*time.Second, "it stands down", func() bool { return s.stoodDown(hung) })
			s.sleep(time.Second)
			s.expectProblem(other, "has a disk that hangs")
			s.refused(s.write(hung, set(g.Key, 2)), dberr.Unavailable, "has a disk that hangs")
			s.refused(s.node(hung).Ready(), dberr.Unavailable, "has a disk that hangs")
			s.promptly(func() { s.put(other, s.groupAt(hung).Key, 1) })
			mend()
			s.until(time.Second, "it returns", func() bool { return !s.stoodDown(hung) })
			s.converge(hung, g.Key, 1)
		})
	}
}

func TestNodesWhoseDisksHangTogetherStayUp(t *testing.T) {
	play(t, three, func(s *script) {
		mend := s.hang(0, 1, 2)
		wait := s.meanwhile(func() {
			s.together(3, func(i int) {
				s.sleep(time.Duration(i) * time.Second)
				s.within(time.Minute).put(i, s.groupAt(i).Key, 1)
			})
		})
		for range 150 {
			if s.sleep(100 * time.Millisecond); s.stoodDown(0) || s.stoodDown(1) || s.stoodDown(2) {
				s.failf("a node stood down")
			}
		}
		s.expectProblem(1, "has been waiting for its disk")
		mend()
		wait()
	})
}

func TestNodeJoinsBesideAHungDisk(t *testing.T) {
	for hung := range 3 {
		playOnce(t, 1, trial.Shape{Nodes: 3, Slots: 11}, func(s *script) {
			keys := s.fillUp(10, 1)
			mend := s.hang(hung)
			newcomer := s.Add()
			s.restart(newcomer)
			s.until(time.Minute, "the new node is in service", func() bool { return s.node(newcomer).InService() == nil })
			s.expect(newcomer, strong, 1, keys...)
			mend()
			s.placed()
		})
	}
}
