package transfer

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func FuzzChunk(f *testing.F) {
	codectest.Codec[Chunk]{Encode: Chunk.encode, Decode: DecodeChunk}.Fuzz(f, map[string]Chunk{
		"0161 017a  016b 0176  016c 00": {Range{[]byte("a"), []byte("z")}, []Row{{[]byte("k"), []byte("v")}, {[]byte("l"), nil}}},
	})
}

func FuzzMessage(f *testing.F) {
	codectest.Wire[Message]().Fuzz(f, map[string]Message{
		"0167 07 ac02 05 01  017a 02 03 02 00 016b 0176  0409 06 0173": {
			To: frame.Address{Group: "g", Epoch: 7}, Transfer: 300, Term: 5, Ticket: 1,
			Patch:   Patch{[]byte("z"), []step{{first: 2, count: 3}, {row: Row{[]byte("k"), []byte("v")}}}},
			Applied: raftlog.Position{Term: 4, Index: 9}, Summary: Summary{6, []byte("s")},
		},
	})
}

func FuzzReply(f *testing.F) {
	codectest.Wire[Reply]().Fuzz(f, map[string]Reply{"07 0161 017a 026869": {7, Want{Range{[]byte("a"), []byte("z")}, []byte("hi")}}})
}

// oneGroup is a state machine whose entity rows are all of one group.
type oneGroup struct{}

func (oneGroup) Export(r kv.Reader, _ seating.GroupID, start []byte, visit func(key, value []byte) bool) error {
	it := r.Iter(kv.Entities.Key(""), kv.PrefixEnd(kv.Entities.Key("")))
	for ok := it.SeekGE(start); ok && visit(it.Key(), it.Value()); {
		ok = it.Next()
	}
	return it.Close()
}

func (oneGroup) ExportsHistoryFrom(seating.GroupID) hlc.Timestamp { return 3 }
func (oneGroup) Flushing(kv.Writer)                               {}
func (oneGroup) Flushed()                                         {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rows are a group's, by key.
type rows map[string]string

func (r rows) changeAtRandom(random *rand.Rand, changes int) rows {
	for range changes {
		key := string(kv.Entities.Key(fmt.Sprint(random.IntN(200))))
		r[key] = fmt.Sprint(random.Int())[:random.IntN(8)]
		if random.IntN(3) == 0 {
			delete(r, key)
		}
	}
	return r
}

// newSeat returns the receiver of a seat that has a record and some rows.
func newSeat(t *testing.T, record logstore.Record, has rows) *Receiver {
	engine := kv.NewMemory()
	store, err := logstore.Open(engine, hlc.New(sched.Real{}), oneGroup{})
	must(t, err)
	store.StageRecord("g", &record)
	for key, value := range has {
		store.Batch().Set([]byte(key), []byte(value))
	}
	must(t, store.Flush())
	return &Receiver{Store: store, Engine: engine, Rows: oneGroup{}, ChunkBytes: 40}
}

var (
	led    = logstore.Record{Term: 2, Applied: raftlog.Position{Term: 1, Index: 9}, State: []byte("s")}
	errCut = errors.New("the link is cut")
)

// stream sends some rows as the leader of term 2, but no more than so many messages, each of them twice.
func stream(t *testing.T, record logstore.Record, has rows, id uint64, to *Receiver, limit int) (sent []Message, err error) {
	from := newSeat(t, record, has)
	err = Outgoing{To: frame.Address{Group: "g"}, ID: id, Term: 2}.Stream(from.Engine, oneGroup{}, 30, func(m Message) (Reply, error) {
		if len(sent) == limit {
			return Reply{}, errCut
		}
		sent = append(sent, m)
		_, err := to.Receive(&m, 0)
		must(t, err)
		next, err := to.Receive(&m, 0)
		return next.Reply(), err
	})
	return sent, err
}

// waiting returns the rows of a receiver's chunks, which must leave no gap.
func waiting(t *testing.T, r *Receiver) rows {
	must(t, r.Store.Flush())
	all, end := rows{}, ""
	must(t, kv.Scan(r.Engine, kv.Incoming.Key(""), func(_, data []byte) error {
		c, err := DecodeChunk(data)
		if string(c.Start) != end {
			t.Fatalf("a chunk starts at %q, and the last ended at %q", c.Start, end)
		}
		end = string(c.End)
		for _, row := range c.Rows {
			all[string(row.Key)] = string(row.Value)
		}
		return err
	}))
	return all
}

func TestTheRowsArriveWhateverTheReceiverHad(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		group := rows{}.changeAtRandom(random, random.IntN(200))
		to := newSeat(t, led, group)
		for id := range uint64(4) {
			_, err := stream(t, led, group.changeAtRandom(random, random.IntN(60)), 1+id, to, random.IntN(20))
			if err == nil {
				to.Finish("g", false)
			}
		}
		sent, err := stream(t, led, group.changeAtRandom(random, random.IntN(60)), 9, to, -1)
		must(t, err)
		if got := waiting(t, to); !maps.Equal(got, group) {
			t.Fatalf("seed %d: got %q, want %q", seed, got, group)
		}
		if last := sent[len(sent)-1]; last.Applied != led.Applied || string(last.Summary.State) != "s" || last.Summary.HistoryFrom != 3 {
			t.Fatalf("seed %d: the last message is %+v", seed, last)
		}
	}
}

func TestNoRowIsSentThatTheReceiverHas(t *testing.T) {
	group := rows{}.changeAtRandom(rand.New(rand.NewPCG(1, 0)), 200)
	size := func(sent []Message, _ error) (size int) {
		for i := range sent {
			size += sent[i].Patch.Size()
		}
		return size
	}
	whole, to := size(stream(t, led, group, 1, newSeat(t, led, nil), -1)), newSeat(t, led, nil)
	first := size(stream(t, led, group, 1, to, 10))
	if second := size(stream(t, led, group, 2, to, -1)); first == 0 || second == 0 || first+second != whole {
		t.Errorf("two transfers sent %d and %d bytes of %d", first, second, whole)
	}
	to = newSeat(t, led, group)
	group[string(kv.Entities.Key("5x"))] = "new"
	if got := size(stream(t, led, group, 1, to, -1)); got != 1+len("5xnew") {
		t.Errorf("%d bytes were sent for one new row", got)
	}
}

func TestRowsThatAgreeTakeFewRoundTrips(t *testing.T) {
	group := rows{}
	for i := range 4000 {
		group[string(kv.Entities.Key(fmt.Sprint(i)))] = "the same on both"
	}
	to := newSeat(t, led, group)
	group[string(kv.Entities.Key("2000"))] = "changed"
	sent, err := stream(t, led, group, 1, to, -1)
	must(t, err)
	if len(sent) > 20 || !maps.Equal(waiting(t, to), group) {
		t.Errorf("one changed row of %d took %d messages, and %d rows arrived", len(group), len(sent), len(waiting(t, to)))
	}
}

func TestNothingIsSentOfALaterTermOrOfMixedRows(t *testing.T) {
	for _, record := range []logstore.Record{{Term: 3}, {Term: 2, Installing: logstore.Received}} {
		if sent, err := stream(t, record, nil, 1, newSeat(t, led, nil), -1); len(sent) > 0 || !errors.Is(err, ErrRefused) {
			t.Errorf("%+v: sent %d messages, %v", record, len(sent), err)
		}
	}
}

func TestALatePatchMeetsNoOtherBasis(t *testing.T) {
	to := newSeat(t, led, nil)
	sent, err := stream(t, led, rows{}.changeAtRandom(rand.New(rand.NewPCG(1, 0)), 200), 1, to, -1)
	must(t, err)
	to.Finish("g", false)
	_, err = to.Receive(&sent[0], 0)
	must(t, err)
	if _, err := to.Receive(&sent[1], 0); !errors.Is(err, ErrRefused) {
		t.Errorf("a patch of the transfer's first delivery gives %v", err)
	}
	if _, err := to.Receive(&Message{To: sent[0].To, Transfer: 2, Term: 1}, 0); !errors.Is(err, ErrRefused) {
		t.Errorf("an earlier leader's transfer gives %v", err)
	}
}

func TestChunksStayOnlyIfRaftAcceptsThemOrALeaderMayReturn(t *testing.T) {
	for name, c := range map[string]struct {
		end        func(*Receiver)
		stay, busy bool
	}{
		"accepted":  {func(r *Receiver) { r.Finish("g", true) }, true, false},
		"refused":   {func(r *Receiver) { r.Finish("g", false) }, false, false},
		"idle":      {func(r *Receiver) { r.Expire(keepTime) }, true, true},
		"abandoned": {func(r *Receiver) { r.Expire(keepTime + 1) }, false, false},
	} {
		to := newSeat(t, led, nil)
		_, err := stream(t, led, rows{}.changeAtRandom(rand.New(rand.NewPCG(1, 0)), 200), 1, to, -1)
		must(t, err)
		to.Expire(IdleTime)
		if !to.Receiving("g") {
			t.Fatal("the transfer is forgotten too soon")
		}
		c.end(to)
		if left := len(waiting(t, to)); left > 0 != c.stay || to.Busy() != c.busy || to.Receiving("g") {
			t.Errorf("%s: %d rows are left, Busy is %v, and Receiving is %v", name, left, to.Busy(), to.Receiving("g"))
		}
	}
}

func TestATransferPastTheBoundWaitsForAnotherToEnd(t *testing.T) {
	var s Sender
	started := 0
	for range maxSending + 2 {
		s.Queue(func() { started++ })
	}
	for _, want := range []int{maxSending, maxSending + 1} {
		s.StartQueued()
		if started != want {
			t.Errorf("%d have started, want %d", started, want)
		}
		s.Ended()
	}
}
