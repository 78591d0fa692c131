package monitor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/monitor"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
)

var ctx = context.Background()

// world is a simulated cluster. Its scripts report with Errorf, since they do not run on the test's goroutine.
type world struct {
	*testing.T
	*trial.Cluster
	script *sim.Process
}

func simulate(t *testing.T, shape trial.Shape, script func(w world)) {
	t.Helper()
	c := trial.NewCluster(sim.NewWorld(1), shape)
	if err := c.World.Run(time.Hour, func(p *sim.Process) error {
		err := c.Heal()
		if err == nil {
			script(world{t, c, p})
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}

func (w world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Error(err)
	}
}

func (w world) monitor(i int) *monitor.Monitor { return w.Machines[i].Node.Monitor }
func (w world) id(i int) string                { return w.Machines[i].Node.Endpoint.ID().String() }

func page(book string) *pb.Key {
	return &pb.Key{PartitionId: &pb.PartitionId{ProjectId: "p"}, Path: []*pb.Key_PathElement{
		{Kind: "Book", IdType: &pb.Key_PathElement_Name{Name: book}}, {Kind: "Page", IdType: &pb.Key_PathElement_Id{Id: 1}},
	}}
}

func literal(book string) string { return "KEY(PROJECT('p'), Book, '" + book + "')" }

func writing(text string, books ...string) *pb.CommitRequest {
	req := &pb.CommitRequest{ProjectId: "p", Mode: pb.CommitRequest_NON_TRANSACTIONAL}
	for _, book := range books {
		req.Mutations = append(req.Mutations, &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{
			Key: page(book), Properties: map[string]*pb.Value{"text": {ValueType: &pb.Value_StringValue{StringValue: text}}},
		}}})
	}
	return req
}

func (w world) write(text string, books ...string) {
	w.Helper()
	_, err := w.Client(0).Commit(ctx, writing(text, books...))
	w.ok(err)
}

func numbered(n int) (books []string) {
	for i := range n {
		books = append(books, fmt.Sprint("book-", i))
	}
	return books
}

func (w world) status(id string) (opsapi.Status, opsapi.NodeStatus) {
	s, err := w.monitor(0).Status(ctx)
	w.ok(err)
	return s, s.Nodes[slices.IndexFunc(s.Nodes, func(n opsapi.NodeStatus) bool { return n.ID == id })]
}

func TestStatusFollowsANodeOutAndBack(t *testing.T) {
	simulate(t, trial.Shape{Nodes: 3}, func(w world) {
		id := w.id(2)
		w.write("a", "before")
		w.ok(w.Settle())
		if s, n := w.status(id); !s.Healthy || s.CanLose != 1 || n.Lag != (opsapi.Lag{}) || n.Seats != s.Slots {
			w.Errorf("at rest: %+v", s)
		}

		w.Isolate(2)
		w.World.Sleep(2 * time.Second)
		began := w.World.Now()
		w.write("a", numbered(30)...)
		w.World.Sleep(10 * time.Second)
		w.write("b", numbered(40)...)
		w.World.Sleep(10 * time.Second)
		s, n := w.status(id)
		if age := (w.World.Now() - began).Seconds(); n.Lag.Groups != 40 || n.Lag.Seconds < 20 || n.Lag.Seconds > age {
			w.Errorf("%v s after missing 40 groups, the lag is %+v", age, n.Lag)
		}
		if s.Healthy || s.CanLose != 0 || s.SlotsShort != s.Slots || s.SlotsUnavailable != 0 || n.State != opsapi.Down {
			w.Errorf("with a node cut off: %+v", s)
		}
		w.ok(w.monitor(0).CaughtUp(ctx))
		if w.monitor(2).CaughtUp(ctx) == nil {
			w.Error("a node that is cut off claims to have caught up")
		}
		if c, err := w.monitor(0).Check(ctx); err != nil || len(c.Findings) != 0 || len(c.Unchecked) != 1 {
			w.Errorf("a check with a node cut off: %+v, %v", c, err)
		}

		w.Network.Heal()
		for end := w.World.Now() + time.Minute; w.monitor(2).CaughtUp(ctx) != nil && w.World.Now() < end; {
			w.World.Sleep(time.Millisecond)
		}
		for _, book := range numbered(40) {
			if row, _, _ := w.Machines[2].Disk.Get(kv.Entities.Key(string(entity.EncodeKey(page(book))))); !bytes.HasSuffix(row, []byte("b")) {
				w.Errorf("the node claims to have caught up, but has %q of %s", row, book)
			}
		}
		w.ok(w.Eventually(time.Minute, func() error {
			if s, _ := w.status(id); !s.Healthy {
				return errors.New(strings.Join(s.Problems, "; "))
			}
			return nil
		}))
	})
}

func TestANodeThatIsOutOfTouchCannotBlameAnother(t *testing.T) {
	simulate(t, trial.Shape{Nodes: 3}, func(w world) {
		w.Network.Sever(1, 2)
		for _, book := range numbered(10) {
			if g, _ := w.monitor(0).Group(ctx, entity.EncodeKey(page(book))); g.Leader.ID == w.id(0) {
				w.write("a", book)
			}
		}
		w.World.Sleep(10 * time.Second)
		// Both have every write, though neither can tell the other.
		for _, i := range []int{1, 2} {
			if s, n := w.status(w.id(i)); n.State != opsapi.CaughtUp || n.Lag != (opsapi.Lag{}) || s.Healthy {
				w.Errorf("node %d is %s with lag %+v, and the problems are %q", i, n.State, n.Lag, s.Problems)
			}
		}
	})
}

func TestStatusIsNotHealthyUntilAWipedNodeIsRefilled(t *testing.T) {
	simulate(t, trial.Shape{Nodes: 3}, func(w world) {
		w.write("a", numbered(200)...)
		w.ok(w.Settle())
		w.Wipe(2)
		w.Start(2)
		moved := false
		for end := w.World.Now() + time.Minute; w.World.Now() < end; w.World.Sleep(time.Millisecond) {
			s, _ := w.status(w.id(0))
			moved = moved || len(s.Moves) > 0
			if s.Healthy {
				break
			}
		}
		if c, err := w.monitor(2).Check(ctx); err != nil || !moved || c.Entities < 3*200 || len(c.Findings)+len(c.Unchecked) > 0 {
			w.Errorf("once healthy, having shown a move (%v): %+v, %v", moved, c, err)
		}
	})
}

func TestTopAndGroupShowTrouble(t *testing.T) {
	simulate(t, trial.Shape{Nodes: 5, Settings: placement.Settings{CommitRate: 1, CommitBurst: 3}}, func(w world) {
		key := entity.EncodeKey(page("calm"))
		if g, err := w.monitor(1).Group(ctx, key); err != nil || !g.Written.IsZero() || g.Allowance.Commits != 3 || g.Term != 1 {
			w.Errorf("an unborn group: %+v, %v", g, err)
		}
		w.write("a", "calm")
		g, err := w.monitor(1).Group(ctx, key)
		if err != nil || g.Key != literal("calm") || int(g.Allowance.Commits) != 2 || *g.Leader != g.Replicas[0].NodeName || g.Replicas[0].Applied.Index == 0 {
			w.Errorf("a group written once: %+v, %v", g, err)
		}
		if home := g.Replicas[0]; !home.Awake || home.Last != home.Applied {
			w.Errorf("its home, just after the write: %+v", home)
		}

		for range 8 {
			w.write("a", "paced")
		}
		begun, err := w.Client(1).BeginTransaction(ctx, &pb.BeginTransactionRequest{ProjectId: "p"})
		w.ok(err)
		_, err = w.Client(1).Lookup(ctx, &pb.LookupRequest{ProjectId: "p", Keys: []*pb.Key{page("raced")}, ReadOptions: &pb.ReadOptions{
			ConsistencyType: &pb.ReadOptions_Transaction{Transaction: begun.GetTransaction()},
		}})
		w.ok(err)
		w.write("a", "raced")
		loser := writing("b", "raced")
		loser.Mode, loser.TransactionSelector = pb.CommitRequest_TRANSACTIONAL, &pb.CommitRequest_Transaction{Transaction: begun.GetTransaction()}
		if _, err := w.Client(1).Commit(ctx, loser); err == nil {
			w.Error("the transaction did not conflict")
		}
		var refused int64
		_ = sched.Parallel(w.script, 20, func(i int) error {
			if _, err := w.Client(i%5).Commit(ctx, writing("a", "flooded")); err != nil {
				refused++
			}
			return nil
		})

		top, err := w.monitor(4).Top(ctx, 10)
		if err != nil || len(top) != 3 {
			w.Errorf("top: %+v, %v", top, err)
			return
		}
		for i, want := range []opsapi.HotGroup{
			{Key: literal("flooded"), Delayed: 17, Refused: refused}, {Key: literal("paced"), Delayed: 5}, {Key: literal("raced"), Conflicts: 1},
		} {
			top[i].Allowance = nil
			if top[i] != want {
				w.Errorf("place %d is %+v, want %+v", i+1, top[i], want)
			}
		}
	})
}

func TestCheckRaisesNoAlarmUnderWrites(t *testing.T) {
	simulate(t, trial.Shape{Nodes: 5}, func(w world) {
		const groups = 3500 // More than a page on each node.
		for some := range slices.Chunk(numbered(groups), 500) {
			w.write("a", some...)
		}
		w.Network.Weather.Delay = 5 * time.Millisecond
		checking := true
		_ = sched.Parallel(w.script, 7, func(i int) error {
			for n := 0; i > 0 && checking; n++ {
				w.write(fmt.Sprint(i, n), fmt.Sprint("book-", i%2))
			}
			for round := 0; i == 0 && round < 3; round++ {
				if c, err := w.monitor(round).Check(ctx); err != nil || len(c.Findings)+len(c.Unchecked) > 0 || c.Groups < groups || c.Groups > groups+10 || c.Entities < 3*groups {
					w.Errorf("check: %+v, %v", c, err)
				}
			}
			checking = false
			return nil
		})
	})
}

func TestCheckNamesTheDamagedGroupAndNode(t *testing.T) {
	// Each damages the victim's row in one space, and leaves the rest alone.
	for name, damage := range map[string]struct {
		space kv.Space
		do    func(b kv.Batch, key, value []byte)
	}{
		"changed entity":    {kv.Entities, func(b kv.Batch, k, v []byte) { b.Set(k, bytes.ReplaceAll(v, []byte("words"), []byte("sword"))) }},
		"changed version":   {kv.Entities, func(b kv.Batch, k, v []byte) { b.Set(k, append([]byte{v[0] ^ 1}, v[1:]...)) }},
		"unreadable entity": {kv.Entities, func(b kv.Batch, k, v []byte) { b.Set(k, v[:len(v)-2]) }},
		"lost entity":       {kv.Entities, func(b kv.Batch, k, _ []byte) { b.Delete(k) }},
		"lost record":       {kv.Records, func(b kv.Batch, k, _ []byte) { b.Delete(k) }},
		"lost kind row":     {kv.KindIndex, func(b kv.Batch, k, _ []byte) { b.Delete(k) }},
		"lost property row": {kv.PropertyIndex, func(b kv.Batch, k, _ []byte) { b.Delete(k) }},
		"surplus index row": {kv.PropertyIndex, func(b kv.Batch, k, v []byte) { b.Set(bytes.ReplaceAll(k, []byte("words"), []byte("sword")), v) }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, trial.Shape{Nodes: 3}, func(w world) {
				w.write("words", append(numbered(20), "victim")...)
				w.ok(w.Settle())
				disk := w.Machines[1].Disk
				batch := disk.NewBatch()
				w.ok(kv.Scan(disk, damage.space.Key(""), func(key, value []byte) error {
					if bytes.Contains(key, []byte("victim")) {
						damage.do(batch, key, value)
					}
					return nil
				}))
				w.ok(batch.Commit())
				c, err := w.monitor(0).Check(ctx)
				if err != nil || len(c.Findings) == 0 || len(c.Unchecked) > 0 {
					w.Errorf("check: %+v, %v", c, err)
				}
				for _, f := range c.Findings {
					if f.Group != literal("victim") || len(f.Nodes) != 1 || f.Nodes[0].ID != w.id(1) {
						w.Errorf("wrong finding: %+v", f)
					}
				}
			})
		})
	}
}
