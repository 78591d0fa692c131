package flow

import (
	"maps"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

const (
	window, large, small = 1 << 20, 400 << 10, 100
	follower             = peer.NodeID(2)
)

func allUp(peer.NodeID) bool { return true }

func due(w *Windows, now time.Duration) (Mark, bool) {
	m, ok := maps.Collect(w.Due(now, allUp))[follower]
	return m, ok
}

func TestFewSmallMessagesNeedNoMark(t *testing.T) {
	w := New(window, 7)
	end, ok := w.Reserve(follower, small, Mark{})
	if _, marked := due(w, time.Hour); !ok || end.Lane != peer.Replication || marked || w.Carrying(follower, end) {
		t.Errorf("a small message ended at %+v, with a mark: %v", end, marked)
	}
}

func TestManySmallMessagesAreCarriedUntilTheirMarkReturns(t *testing.T) {
	w := New(window, 7)
	var end Mark
	for range 20 {
		end, _ = w.Reserve(follower, small, Mark{})
	}
	mark, _ := due(w, 0)
	if mark != end || !w.Carrying(follower, end) {
		t.Fatalf("the mark is %+v, after a message that ended at %+v", mark, end)
	}
	w.Confirm(follower, mark)
	if w.Carrying(follower, end) {
		t.Error("the message is still carried")
	}
}

func TestFullWindowRefusesUntilAMarkReturns(t *testing.T) {
	w := New(window, 7)
	for sent := 0; sent < window; sent += large {
		if _, ok := w.Reserve(follower, large, Mark{}); !ok {
			t.Fatalf("refused after %d bytes", sent)
		}
	}
	if _, ok := w.Reserve(follower, large, Mark{}); ok {
		t.Error("a full window took more")
	}
	if _, ok := w.Reserve(follower, small, Mark{}); !ok {
		t.Error("large messages kept a small one out")
	}
	if _, ok := w.Reserve(follower+1, large, Mark{}); !ok {
		t.Error("one peer's window kept a message from another")
	}
	mark, _ := due(w, 0)
	w.Confirm(follower, Mark{mark.Lane, mark.Offset + 1})
	if _, ok := w.Reserve(follower, large, Mark{}); ok {
		t.Error("a mark that this run never sent made room")
	}
	w.Confirm(follower, mark)
	if _, ok := w.Reserve(follower, 10*window, Mark{}); !ok {
		t.Error("an empty window refused a message larger than itself")
	}
}

func TestSmallMessageDoesNotOvertakeItsGroupsLargeOne(t *testing.T) {
	w := New(window, 7)
	first, _ := w.Reserve(follower, large, Mark{})
	second, _ := w.Reserve(follower, small, first)
	mark, _ := due(w, 0)
	w.Confirm(follower, mark)
	third, _ := w.Reserve(follower, small, second)
	if first.Lane != peer.Payloads || second.Lane != peer.Payloads || third.Lane != peer.Replication {
		t.Errorf("the lanes were %v, %v and %v", first.Lane, second.Lane, third.Lane)
	}
}

func TestLostMarkIsRepeatedUntilThePeerIsDown(t *testing.T) {
	w := New(window, 7)
	end, _ := w.Reserve(follower, large, Mark{})
	for now, want := range []bool{true, false, true} {
		if _, marked := due(w, time.Duration(now)*askAgain/2); marked != want {
			t.Errorf("look %d: marked is %v", now, marked)
		}
	}
	for range w.Due(time.Hour, func(peer.NodeID) bool { return false }) {
		t.Error("a mark went to a node that is down")
	}
	if w.Carrying(follower, end) {
		t.Error("a message to a node that is down is still carried")
	}
}

func FuzzMark(f *testing.F) {
	codectest.Record(func(m Mark, b []byte) []byte { return m.AppendWire(b) }, func(r *wire.Reader) (m Mark) {
		m.ReadWire(r)
		return m
	}).Fuzz(f, map[string]Mark{"03 ac02": {peer.Payloads, 300}})
}
