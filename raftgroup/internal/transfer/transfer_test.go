package transfer

import (
	"errors"
	"fmt"
	"slices"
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
	codectest.Wire[Chunk]().Fuzz(f, map[string]Chunk{
		"0167 07 ac02 01 026869 05 0409 0173": {
			To: frame.Address{Group: "g", Epoch: 7}, Transfer: 300, Number: 1, Rows: []byte("hi"),
			Term: 5, Applied: raftlog.Position{Term: 4, Index: 9}, State: []byte("s"),
		},
	})
}

// letters is a state machine whose every group has the rows a, b and c, a chunk each.
type letters struct{}

func (letters) Export(_ kv.Reader, _ seating.GroupID, cursor []byte, _ int) (chunk, next []byte, err error) {
	if cursor == nil {
		cursor = []byte("abc")
	}
	if len(cursor) > 1 {
		next = cursor[1:]
	}
	return cursor[:1], next, nil
}

func (letters) Flushing(kv.Writer) {}
func (letters) Flushed()           {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) (*logstore.Store, kv.Engine) {
	engine := kv.NewMemory()
	store, err := logstore.Open(engine, hlc.New(sched.Real{}), letters{})
	must(t, err)
	return store, engine
}

// stream returns the chunks that the leader of term 2 sends of a group with some record.
func stream(t *testing.T, record logstore.Record) (chunks []Chunk, err error) {
	store, engine := newStore(t)
	store.StageRecord("g", &record)
	must(t, store.Flush())
	err = Outgoing{To: frame.Address{Group: "g"}, ID: 7, Term: 2}.Stream(engine, letters{}, 1, func(c Chunk) error {
		chunks = append(chunks, c)
		return nil
	})
	return chunks, err
}

func TestOnlyTheLastChunkSaysWhatTheRowsAmountTo(t *testing.T) {
	chunks, err := stream(t, logstore.Record{Term: 2, Applied: raftlog.Position{Term: 1, Index: 9}, State: []byte("s")})
	var got []string
	for _, c := range chunks {
		got = append(got, fmt.Sprintf("%s %d %v %s", c.Rows, c.Term, c.Applied, c.State))
	}
	if want := []string{"a 0 {0 0} ", "b 0 {0 0} ", "c 2 {1 9} s"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("sent %q, %v, want %q", got, err, want)
	}
}

func TestNothingIsSentOfALaterTermOrOfMixedRows(t *testing.T) {
	for _, record := range []logstore.Record{{Term: 3}, {Term: 2, Installing: 5}} {
		if chunks, err := stream(t, record); len(chunks) > 0 || !errors.Is(err, ErrRefused) {
			t.Errorf("%+v: sent %d chunks, %v", record, len(chunks), err)
		}
	}
}

func TestChunksComeInOrderAndStayOnlyIfRaftAcceptsThem(t *testing.T) {
	chunks, err := stream(t, logstore.Record{Term: 2})
	must(t, err)
	for want, ends := range map[string][]func(*Receiver){
		"abc": {func(r *Receiver) { r.Finish(7, true) }},
		"":    {func(r *Receiver) { r.Finish(7, false) }, func(r *Receiver) { r.Expire(IdleTime + 1) }},
	} {
		for _, end := range ends {
			store, engine := newStore(t)
			r := Receiver{Store: store}
			for i, step := range []struct {
				chunk int
				want  error
			}{{1, ErrRefused}, {0, nil}, {2, ErrRefused}, {1, nil}, {0, nil}, {2, nil}} {
				if err := r.Receive(&chunks[step.chunk], 0); !errors.Is(err, step.want) {
					t.Fatalf("step %d gives %v, want %v", i, err, step.want)
				}
			}
			r.Expire(IdleTime)
			if !r.Receiving("g") {
				t.Fatal("the transfer is forgotten too soon")
			}
			end(&r)
			must(t, store.Flush())
			var got string
			must(t, kv.Scan(engine, kv.Incoming.Key(""), func(_, rows []byte) error {
				got += string(rows)
				return nil
			}))
			if got != want || r.Busy() {
				t.Errorf("%q is stored, want %q; Busy is %v", got, want, r.Busy())
			}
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
