package scenario

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/raftgroup"
)

var takes = flag.Uint64("takes", 2, "how many seeds to play each short script under")

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // Worlds are small and short-lived.
	os.Exit(m.Run())
}

var shift = flag.Uint64("shift", 0, "a number to add to every seed")

var three = trial.Shape{Nodes: 3}

// script is a cluster, and the client process that acts on it.
type script struct {
	*trial.Cluster
	process *sim.Process
	// patience is the deadline of each call.
	patience time.Duration
	names    int
}

// play runs a story on a founded cluster, under a few seeds. Afterwards the
// cluster is healed, and must come to rest with equal replicas.
func play(t *testing.T, shape trial.Shape, story func(*script)) {
	t.Helper()
	for seed := range *takes {
		playOnce(t, seed, shape, story)
	}
}

func playOnce(t *testing.T, seed uint64, shape trial.Shape, story func(*script)) {
	t.Helper()
	stage(t, seed, shape, func(s *script) {
		s.heal()
		story(s)
		s.settle()
	})
}

// stage runs a story on machines that are still off.
func stage(t *testing.T, seed uint64, shape trial.Shape, story func(*script)) {
	t.Helper()
	if err := run(seed, shape, story); err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
}

func run(seed uint64, shape trial.Shape, story func(*script)) error {
	w := sim.NewWorld(seed + *shift)
	return w.Run(1000*time.Hour, func(p *sim.Process) error {
		story(&script{Cluster: trial.NewCluster(w, shape), process: p, patience: 10 * time.Second})
		return nil
	})
}

// failf ends the world, and so does not return.
func (s *script) failf(format string, args ...any) {
	where := ""
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if name := filepath.Base(file); strings.HasSuffix(name, "_test.go") && name != "script_test.go" {
			where += fmt.Sprintf("%s:%d: ", name, line)
		}
	}
	s.World.Fail(fmt.Errorf(where+format, args...))
	s.sleep(sched.Forever)
}

func (s *script) must(err error) {
	if err != nil {
		s.failf("%w", err)
	}
}

// refused requires an error of a kind, whose message has some words in it.
func (s *script) refused(err error, kind dberr.Kind, words string) {
	if !dberr.Is(err, kind) || !strings.Contains(err.Error(), words) {
		s.failf("got the error %#v, want kind %d with %q", err, kind, words)
	}
}

func (s *script) sleep(d time.Duration) { s.World.Sleep(d) }

func (s *script) until(limit time.Duration, what string, holds func() bool) {
	end := s.World.Now() + limit
	for ; !holds(); s.sleep(min(limit/1000, 10*time.Millisecond)) {
		if s.World.Now() > end {
			s.failf("waited %v in vain until %s", limit, what)
		}
	}
}

// timed returns how long work takes in simulated time.
func (s *script) timed(work func()) time.Duration {
	began := s.World.Now()
	work()
	return s.World.Now() - began
}

// meanwhile starts work, and returns a function that waits for its end.
func (s *script) meanwhile(work func()) (wait func()) {
	tasks := sched.NewTasks(s.process)
	tasks.Go(func(context.Context) { work() })
	return tasks.Stop
}

func (s *script) together(n int, work func(i int)) {
	s.must(sched.Parallel(s.process, n, func(i int) error {
		work(i)
		return nil
	}))
}

// within returns the script with another deadline for its calls.
func (s *script) within(patience time.Duration) *script {
	hasty := *s
	hasty.patience = patience
	return &hasty
}

func (s *script) node(i int) *node.Node { return s.Machines[i].Node }

// heal mends everything, and waits until every node sees every other.
func (s *script) heal() {
	s.Network.Filter = nil
	s.must(s.Heal())
	s.until(10*time.Second, "all nodes are in touch", func() bool {
		return !slices.ContainsFunc(s.Members(), func(m *trial.Machine) bool {
			catalog := m.Node.Cluster.Catalog()
			return slices.ContainsFunc(catalog.NodeIDs(), func(id peer.NodeID) bool {
				return id != m.Node.Endpoint.ID() && !m.Node.Endpoint.UpToDate(id, catalog.Version)
			})
		})
	})
}

func (s *script) settle() {
	s.heal()
	s.must(s.Settle())
}

// restart starts a machine, and waits for its node but not for its peers.
func (s *script) restart(i int) {
	s.Start(i)
	s.until(time.Second, "the node has started", func() bool { return s.node(i) != nil })
}

// drop loses the frames that a test picks, in place of those picked before.
func (s *script) drop(picks func(sim.Frame) bool) {
	s.Network.Filter = func(f sim.Frame) bool { return !picks(f) }
}

// group is a root key, and the machines that fill its seats, the home first.
type group struct {
	*pb.Key
	id    raftgroup.ID
	seats []int
}

const project, kind = "p", "K"

func keyOf(elements ...*pb.Key_PathElement) *pb.Key { return &pb.Key{Path: elements} }

func named(name string) *pb.Key_PathElement {
	return &pb.Key_PathElement{Kind: kind, IdType: &pb.Key_PathElement_Name{Name: name}}
}

func (g group) child(n int) *pb.Key { return keyOf(g.Path[0], named(fmt.Sprint("child-", n))) }

// in reports whether a frame says anything of the group by name, as appends,
// votes, notices, probes and submissions do. Heartbeats and answers do not.
func (g group) in(f sim.Frame) bool { return bytes.Contains(f.Data, []byte(g.id)) }

// newGroup returns an unborn group. Every node must be running.
func (s *script) newGroup() group {
	s.names++
	key := keyOf(named(fmt.Sprint("group-", s.names)))
	root, err := entity.Partition{Project: project}.ReadKey(key)
	s.must(err)
	g := group{Key: key, id: raftgroup.ID(root)}
	for _, id := range s.node(0).Host.Layout().Of(g.id).FromHome() {
		g.seats = append(g.seats, slices.IndexFunc(s.Machines, func(m *trial.Machine) bool { return m.Node.Endpoint.ID() == id }))
	}
	return g
}

func (s *script) groupAt(home int) group {
	for {
		if g := s.newGroup(); g.seats[0] == home {
			return g
		}
	}
}

func (s *script) record(i int, g group) raftgroup.Record {
	record, err := raftgroup.ReadRecord(s.Machines[i].Disk, g.id)
	s.must(err)
	return record
}

func (s *script) locked(i int, g group) bool {
	return len(s.node(i).Replica.LocksOf(entity.Key(g.id))) > 0
}

// stored counts the rows of a machine that start with a prefix, and their bytes.
func (s *script) stored(i int, prefix ...kv.Space) (rows, size int) {
	var start []byte
	for _, space := range prefix {
		start = append(start, byte(space))
	}
	s.must(kv.Scan(s.Machines[i].Disk, start, func(key, value []byte) error {
		rows, size = rows+1, size+len(key)+len(value)
		return nil
	}))
	return rows, size
}
