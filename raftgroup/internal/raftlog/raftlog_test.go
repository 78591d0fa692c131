package raftlog

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

// tailOf returns the entries of some terms, after one.
func tailOf(before Position, terms ...uint64) Tail {
	t := Tail{Before: before}
	for _, term := range terms {
		t.Entries = append(t.Entries, Entry{Term: term})
	}
	return t
}

func FuzzGroupTail(f *testing.F) {
	codectest.Wire[GroupTail]().Fuzz(f, map[string]GroupTail{
		"0167 01 00 00": {"g", Tail{Before: Position{1, 0}}},
		"0167 02 ac02 02 0300 0309 0000000000000102 78": {"g", Tail{Position{2, 300}, []Entry{{Term: 3}, {Term: 3, Data: Stamped(0x102, []byte("x"))}}}},
	})
}

func TestTheTermDecidesWhichPositionIsMoreAdvanced(t *testing.T) {
	rising := []Position{{1, 0}, {1, 9}, {2, 3}, {2, 4}}
	for i, p := range rising {
		for j, q := range rising {
			if p.Before(q) != (i < j) {
				t.Errorf("%v.Before(%v) is %v", p, q, p.Before(q))
			}
		}
	}
}

func TestAnEntryIsAStampAndACommand(t *testing.T) {
	tail := Tail{Before: Position{1, 4}, Entries: []Entry{{}, {Data: Stamped(7, nil)}, {Data: Stamped(8, []byte("put"))}}}
	for i, want := range []string{`0 ""`, `7 ""`, `8 "put"`} {
		if got := fmt.Sprintf("%d %q", tail.Entries[i].Stamp(), tail.Entries[i].Command()); got != want {
			t.Errorf("entry %d is %s, want %s", i, got, want)
		}
	}
	for after, want := range map[uint64]hlc.Timestamp{0: 7, 5: 7, 6: 8, 7: 0} {
		if got := tail.FirstStamp(after); got != want {
			t.Errorf("the first stamp after %d is %d, want %d", after, got, want)
		}
	}
}

func TestReplace(t *testing.T) {
	start := Position{1, 4}
	for name, c := range map[string]struct {
		before Position
		want   Tail
	}{
		"at the end it appends":              {Position{2, 6}, tailOf(start, 1, 2, 3)},
		"in the middle it cuts off the rest": {Position{1, 5}, tailOf(start, 1, 3)},
		"past a gap it starts again":         {Position{2, 9}, tailOf(Position{2, 9}, 3)},
		"after another term it starts again": {Position{3, 6}, tailOf(Position{3, 6}, 3)},
		"before the start it starts again":   {Position{1, 2}, tailOf(Position{1, 2}, 3)},
	} {
		tail := tailOf(start, 1, 2)
		tail.Replace(c.before, []Entry{{Term: 3}})
		if !reflect.DeepEqual(tail, c.want) {
			t.Errorf("%s: got %v, want %v", name, tail, c.want)
		}
	}
}

func TestDroppingKeepsTheEndOfTheLog(t *testing.T) {
	tail := tailOf(Position{1, 4}, 1, 2, 3)
	tail.DropTo(6)
	tail.DropTo(5)
	if want := tailOf(Position{2, 6}, 3); !reflect.DeepEqual(tail, want) {
		t.Errorf("got %v, want %v", tail, want)
	}
}

func TestOnlyALogWithACommittedEntryCanFollowIt(t *testing.T) {
	tail := tailOf(Position{1, 4}, 1, 1)
	for committed, want := range map[Position]int{{1, 4}: 2, {1, 5}: 1, {2, 5}: 0, {1, 3}: 0, {1, 7}: 0} {
		if got := len(tail.Following(committed)); got != want {
			t.Errorf("%d entries follow %v, want %d", got, committed, want)
		}
	}
}

func TestTheMostAdvancedLogNeedNotBeTheLongest(t *testing.T) {
	best := MostAdvanced{}
	for _, terms := range [][]uint64{{1, 1}, {2}, {1, 1, 1}} {
		best.Offer("g", tailOf(Position{1, 0}, terms...))
	}
	if got := best["g"]; got.Last() != (Position{2, 1}) {
		t.Errorf("it ends at %v", got.Last())
	}
}
