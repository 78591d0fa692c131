package seatcopy

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// node is an end of a copy with no Raft: its groups are all asleep, and each has one row.
type node struct {
	Node
	*Copier
	source *Source
	// tail, if it names a group, is the one log that is not all applied.
	tail raftlog.GroupTail
}

func must(err error) {
	if err != nil {
		panic(err) // The world reports it, with the stack.
	}
}

func rowKey(id seating.GroupID) []byte { return kv.Entities.Key(string(id)) }

func (n *node) Export(r kv.Reader, id seating.GroupID, _ []byte, visit func(key, value []byte) bool) error {
	value, found, err := r.Get(rowKey(id))
	if found {
		visit(rowKey(id), value)
	}
	return err
}

func (n *node) Import(w kv.Writer, _ kv.Reader, id seating.GroupID, chunk transfer.Chunk) ([]byte, error) {
	w.Delete(rowKey(id))
	for _, row := range chunk.Rows {
		w.Set(row.Key, row.Value)
	}
	return nil, nil
}

func (n *node) ExportsHistoryFrom(seating.GroupID) hlc.Timestamp       { return 0 }
func (n *node) LacksHistory(kv.Writer, seating.GroupID, hlc.Timestamp) {}

func (n *node) Checkpoint(_ []bool, visit func(raftlog.GroupTail)) bool {
	if visit != nil && n.tail.Group != "" {
		visit(n.tail)
	}
	return true
}

func (n *node) Adopt(id seating.GroupID, record logstore.Record, entries []raftlog.Entry) {
	n.tail = raftlog.GroupTail{Group: id, Tail: raftlog.Tail{Before: record.Applied, Entries: entries}}
}

func (n *node) StoreRecord(id seating.GroupID)     { n.Store.StageRecord(id, &logstore.Record{Term: 1}) }
func (n *node) Unsure(int) bool                    { return false }
func (n *node) TakingSeats([]seating.Place, []int) {}
func (n *node) SeatsTaken()                        {}
func (n *node) Unload([]bool) bool                 { return true }
func (n *node) Sync(context.Context) error         { return nil }
func (n *node) Flushing(kv.Writer)                 {}
func (n *node) Flushed()                           {}

// write makes a group's row some text, as if an entry had added each byte.
func (n *node) write(id seating.GroupID, text string) {
	record := logstore.Unborn()
	record.Applied.Index = uint64(len(text))
	n.Store.Batch().Set(rowKey(id), []byte(text))
	n.Store.StageRecord(id, &record)
	must(n.Store.Flush())
}

// contents lists the groups that have records, with their rows.
func (n *node) contents() (text string) {
	must(logstore.ScanGroups(n.Engine, "", "", func(g logstore.StoredGroup) error {
		row, _, err := n.Engine.Get(rowKey(g.ID))
		text += fmt.Sprintf("%s=%s ", g.ID, row)
		return err
	}))
	return strings.TrimSpace(text)
}

var (
	founded = seating.Slot{Epoch: 1, Seats: []peer.NodeID{1, 2, 3}}
	before  = seating.Layout{founded, founded}
	// after has slot 1's home on its way to node 4.
	after = seating.Layout{founded, {Epoch: 2, Seats: []peer.NodeID{4, 2, 3}, Filling: seating.Filling{Seat: seating.FirstSeat, From: 1, Since: 2}}}
	home  = []seating.Place{{Slot: 1, Seat: seating.FirstSeat}}
)

type cluster map[peer.NodeID]*node

func (c cluster) adopt(layout seating.Layout) {
	for _, n := range c {
		n.Seats.Adopt(layout)
	}
}

// simulate runs a story on four nodes whose pages have room for one group.
func simulate(t *testing.T, story func(context.Context, cluster)) {
	world, c, ids := sim.NewWorld(1), cluster{}, []peer.NodeID{1, 2, 3, 4}
	network := world.NewNetwork()
	if err := world.Run(2*feedLife, func(p *sim.Process) (err error) {
		for _, id := range ids {
			n, clock := &node{}, hlc.New(p)
			n.Node = Node{Groups: n, Rows: n, Engine: kv.NewMemory(), Sched: p, Tasks: sched.NewTasks(p), MessageBytes: 32, Copied: new(atomic.Int64)}
			n.Endpoint = peer.NewEndpoint(peer.Member{ID: id, Cluster: 1}, network.Plug(int(id), p), p, clock)
			n.Seats = seating.NewTable(before, nil, &peertest.View{Self: id}, nil)
			n.Store, err = logstore.Open(n.Engine, clock, n)
			must(err)
			n.Loop = loop.New(p, func(work []func()) time.Duration {
				for _, do := range work {
					do()
				}
				must(n.Store.Flush())
				return sched.Forever
			})
			n.Tasks.Go(func(ctx context.Context) { must(n.Loop.Run(ctx)) })
			n.Copier, c[id] = NewCopier(&n.Node), n
			n.source = Serve(&n.Node, 0)
			n.Endpoint.SetPeers(ids)
			must(n.Endpoint.Start())
		}
		world.Sleep(time.Second) // Heartbeats cross.
		story(t.Context(), c)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func wantContents(t *testing.T, n *node, want string) {
	t.Helper()
	if got := n.contents(); got != want {
		t.Errorf("node %d has %q, want %q", n.Endpoint.ID(), got, want)
	}
}

func TestAHandOverFetchesOnlyWhatChangedSinceTheCopy(t *testing.T) {
	simulate(t, func(ctx context.Context, c cluster) {
		for _, id := range []seating.GroupID{"\x00of another slot", "a", "b", "c"} {
			c[1].write(id, "x")
		}
		_, err := c[4].Copy(ctx, before, 1, home)
		must(err)
		wantContents(t, c[4], "a=x b=x c=x")

		c[1].write("b", "xy")
		c[1].write("d", "z")
		c[1].Adopt("d", logstore.Record{Applied: raftlog.Position{Term: 1, Index: 1}}, []raftlog.Entry{{Term: 1, Data: []byte("unapplied")}})
		c.adopt(after)
		must(c[4].HandOver(ctx, after, 1, home))
		wantContents(t, c[4], "a=x b=xy c=x d=z")
		if copied := c[4].Copied.Load(); copied != 5 || !reflect.DeepEqual(c[4].tail, c[1].tail) {
			t.Errorf("%d groups were fetched, and the log is %v", copied, c[4].tail)
		}
		must(c[4].Announce(ctx, after, home))
		if !c[2].Seats.Slots[1].Up(seating.FirstSeat) {
			t.Error("the others do not count the seat")
		}

		must(c[1].Drop(ctx, []int{1}, func() bool { return false }))
		wantContents(t, c[1], "\x00of another slot=x")
	})
}

func TestAFeedEndsIfItsCopierNeverComesBack(t *testing.T) {
	simulate(t, func(ctx context.Context, c cluster) {
		c[1].write("a", "x")
		for range 2 {
			_, err := c[4].Copy(ctx, before, 1, home)
			must(err)
			must(sched.Sleep(ctx, c[4].Sched, feedLife*2/3))
			if len(c[1].source.feeds.all) != 1 {
				t.Error("the feed ended too soon after its last session")
			}
		}
		must(sched.Sleep(ctx, c[4].Sched, feedLife/2))
		if len(c[1].source.feeds.all) != 0 {
			t.Error("the feed is still kept")
		}
	})
}

func TestNoSeatIsTakenWithAPartialGroup(t *testing.T) {
	simulate(t, func(ctx context.Context, c cluster) {
		// A source that has since died was ahead in all three. The holder has a record of only two.
		for _, id := range []seating.GroupID{"a", "b", "c"} {
			c[4].write(id, "mixed")
			partial := change{id: id, before: logstore.Unborn()}
			partial.before.Applied.Index = 5
			partial.markPartial(c[4].Store)
		}
		c[1].write("a", "x")
		c[1].Store.StageRecord("b", new(logstore.Unborn()))
		c.adopt(after)
		must(c[4].HandOver(ctx, after, 1, home))
		wantContents(t, c[4], "a=x b=")
		must(kv.Scan(c[4].Engine, partialKey(""), func(key, _ []byte) error { return fmt.Errorf("%q is left", key) }))
	})
}

func TestAHolderThatMayStillServeHandsNothingOver(t *testing.T) {
	simulate(t, func(ctx context.Context, c cluster) {
		c[4].Seats.Adopt(after)
		if err := c[4].HandOver(ctx, after, 1, home); !dberr.Is(err, dberr.Unavailable) || c[4].Seats.Holdings().Has(1) {
			t.Errorf("the seat is taken, or the error is %v", err)
		}
	})
}

func TestARebuiltHomeMergesTheOtherSeats(t *testing.T) {
	simulate(t, func(ctx context.Context, c cluster) {
		c[2].write("a", "xy")
		c[3].write("a", "x")
		c[3].write("b", "z")
		c.adopt(after)
		must(c[4].Rebuild(ctx, after, home))
		wantContents(t, c[4], "a=xy b=z")

		c[3].write("unknown", "z")
		must(c[4].MergeBirths(ctx, after, home))
		wantContents(t, c[4], "a=xy b=z unknown=")
	})
}
