package scenario

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
)

var lockingNine = trial.Shape{Nodes: 9, Slots: 18, Settings: lockingRules}

// framesOf returns the frames, other than heartbeats, that are sent during some work.
func (s *script) framesOf(work func()) (sent []sim.Frame) {
	s.Network.Filter = func(f sim.Frame) bool {
		if f.Lane != peer.Heartbeats {
			sent = append(sent, f)
		}
		return true
	}
	work()
	s.Network.Filter = nil
	return sent
}

// firstNode is the machine that takes the cuts of a busy cluster.
func (s *script) firstNode() int {
	first := slices.Min(s.Catalog().NodeIDs())
	return slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return m.Node.Endpoint.ID() == first })
}

func TestLookupAndLockingTransactionInvolveOnlyTheirGroupsNodes(t *testing.T) {
	play(t, lockingNine, func(s *script) {
		a, b := s.newGroup(), s.newGroup()
		s.sleep(2 * time.Second)
		for via := range s.Machines {
			involved := slices.Concat(a.seats, b.seats, []int{via})
			for _, f := range s.framesOf(func() {
				s.read(via, strong, a.Key)
				s.read(via, strong, a.Key, b.Key)
				s.must(s.commit(via, s.lock(via, a.Key, b.Key), increment(a.Key), increment(b.Key)))
				s.sleep(50 * time.Millisecond)
			}) {
				if !slices.Contains(involved, f.From) || !slices.Contains(involved, f.To) {
					s.failf("through %d, with the seats %v and %v, a frame went from %d to %d: %q", via, a.seats, b.seats, f.From, f.To, f.Data)
				}
			}
		}
	})
}

func TestStrongQueriesThroughAllNodesShareCutsAndNeedNoPoll(t *testing.T) {
	play(t, lockingNine, func(s *script) {
		const each = 10
		s.put(0, s.newGroup().Key, 1)
		s.sleep(2 * time.Second)
		nodes := len(s.Machines)
		sent := s.framesOf(func() {
			s.together(nodes, func(via int) {
				for range each {
					s.expectSum(via, strong, nil, 1)
				}
			})
		})
		if slices.ContainsFunc(sent, func(f sim.Frame) bool { return bytes.Contains(f.Data, []byte("group.poll")) }) {
			s.failf("a node polled")
		}
		// Each node has one reader, so with cuts of their own they would share nothing.
		forCuts := slices.DeleteFunc(sent, func(f sim.Frame) bool { return f.Lane != peer.Replication })
		if perQuery, alone := len(forCuts)/(nodes*each), 4*(nodes-1); perQuery > alone/2 {
			s.failf("a query's cut took %d frames, where one of its own takes %d", perQuery, alone)
		}
	})
}

// Each query's nodes lack a write that was acknowledged just before it, and only the census tells them so.
func TestCensusMakesALaggingReplicaWait(t *testing.T) {
	play(t, lockingNine, func(s *script) {
		g := s.newGroup()
		lagging := g.seats[2]
		for via := range s.Machines {
			s.drop(func(f sim.Frame) bool { return f.To == lagging && g.in(f) })
			s.put(g.seats[0], g.Key, int64(via+1))
			s.Network.Filter = nil
			s.expectSum(via, strong, nil, int64(via+1))
			s.expectSum(lagging, strong, nil, int64(via+1))
		}
	})
}

func TestSharedCutsSoonGoOnWithoutTheNodeThatTookThem(t *testing.T) {
	for name, c := range map[string]struct {
		befall func(s *script, first int)
		pause  time.Duration
	}{
		"dies":           {func(s *script, first int) { s.CutPower(first) }, time.Second},
		"is cut off":     {func(s *script, first int) { s.Isolate(first) }, time.Second},
		"loses one link": {func(s *script, first int) { s.Network.Sever(first, (first+1)%9) }, time.Second},
		// It also leads the catalog's group, so nothing is decided until it has stood down.
		"has a hung disk": {func(s *script, first int) { s.Machines[first].Disk.SyncTime = 10 * time.Minute }, 7 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			playOnce(t, 1, lockingNine, func(s *script) {
				s.Network.Weather.Delay = 5 * time.Millisecond
				first, longest := s.firstNode(), time.Duration(0)
				s.put(0, s.newGroup().Key, 1)
				stop := s.repeatedly(4, func(i int) {
					longest = max(longest, s.timed(func() { s.within(time.Minute).expectSum((first+1+i)%9, strong, nil, 1) }))
				})
				s.sleep(300 * time.Millisecond)
				c.befall(s, first)
				s.sleep(time.Second)
				stop()
				if longest > c.pause {
					s.failf("a query took %v", longest)
				}
				s.Machines[first].Disk.SyncTime = time.Millisecond
				s.CutPower(first)
			})
		})
	}
}

func TestQueryInAConfinedNamespaceAsksOnlyItsHolders(t *testing.T) {
	shape := lockingNine
	shape.SlotsPerNamespace = 2
	play(t, shape, func(s *script) {
		const groups = 20
		var holders []int
		for i := range groups {
			g := s.newGroup()
			s.put(i%len(s.Machines), g.Key, 1)
			holders = append(holders, g.seats...)
		}
		s.sleep(2 * time.Second)
		for via := range s.Machines {
			asked := map[int]bool{}
			for _, f := range s.framesOf(func() { s.expectSum(via, strong, nil, groups) }) {
				if f.Lane == peer.Calls && f.From == via {
					asked[f.To] = true
					if !slices.Contains(holders, f.To) {
						s.failf("node %d asked node %d, and the namespace is on %v", via, f.To, holders)
					}
				}
			}
			if len(asked) > shape.SlotsPerNamespace {
				s.failf("node %d asked %v", via, asked)
			}
		}
	})
}

func TestEveryNodeFindsAndListsEveryConfinedNamespace(t *testing.T) {
	shape := lockingNine
	shape.SlotsPerNamespace = 2
	play(t, shape, func(s *script) {
		const namespaces, groups = 12, 4
		tenant := func(i int) *pb.PartitionId {
			return &pb.PartitionId{ProjectId: project, NamespaceId: fmt.Sprint("tenant-", i)}
		}
		for i := range namespaces * groups {
			key := s.newKey()
			key.PartitionId = tenant(i / groups)
			s.put(i%len(s.Machines), key, 1)
		}
		s.sleep(2 * time.Second)
		expectCount := func(via int, in *pb.PartitionId, kind string, want int) {
			q := &pb.Query{Kind: []*pb.KindExpression{{Name: kind}}}
			resp, err := call(s, s.Client(via).RunQuery, &pb.RunQueryRequest{ProjectId: project, PartitionId: in, QueryType: &pb.RunQueryRequest_Query{Query: q}})
			s.must(err)
			if got := len(resp.GetBatch().GetEntityResults()); got != want {
				s.failf("node %d finds %d of the kind %s in %v, want %d", via, got, kind, in, want)
			}
		}
		for via := range s.Machines {
			expectCount(via, nil, "__namespace__", namespaces)
			for i := range namespaces {
				expectCount(via, tenant(i), kind, groups)
				expectCount(via, tenant(i), "__kind__", 1)
			}
		}
	})
}

func TestConfinementOutlastsMovesAndRecovery(t *testing.T) {
	play(t, trial.Shape{Nodes: 3, Slots: 10, SlotsPerNamespace: 2}, func(s *script) {
		var keys []*pb.Key
		for range 10 {
			keys = append(keys, s.newGroup().Key)
			s.put(0, keys[len(keys)-1], 1)
		}
		s.settle()
		s.recoverFrom(0)
		s.Shape.SlotsPerNamespace = 0 // A joiner needs no flag.
		joiner := s.Add()
		s.heal()
		s.settle()
		s.expect(joiner, strong, 1, keys...)
		s.expectSum(joiner, nil, nil, int64(len(keys)))
		if got := s.node(joiner).Host.Layout().PerNamespace(); got != 2 {
			s.failf("a namespace has %d slots", got)
		}
	})
}

func TestFoundersMustAgreeOnSlotsPerNamespace(t *testing.T) {
	shape, log := logged(three)
	stage(t, 1, shape, func(s *script) {
		s.restart(0)
		s.restart(1)
		s.Shape.SlotsPerNamespace = 2
		s.restart(2)
		s.sleep(5 * time.Second)
		for i := range s.Machines {
			s.refused(s.node(i).Ready(), dberr.Unavailable, "has not found")
		}
	})
	if !strings.Contains(log.String(), "has --slots-per-namespace") {
		t.Errorf("the logs do not name the difference:\n%s", log)
	}
}
