package seatcopy

import (
	"reflect"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func TestChangesAreKnownOnlySinceACopiersLastSession(t *testing.T) {
	for name, c := range map[string]struct {
		limit  int
		copier peer.NodeID
		since  uint64
		want   groupSet
	}{
		"its last session":     {2, 4, 1, groupSet{"a": {}, "b": {}}},
		"some other session":   {2, 4, 9, nil},
		"another copier":       {2, 5, 1, nil},
		"too much has changed": {1, 4, 1, nil},
	} {
		fs := feeds{maxGroups: c.limit}
		fs.advance(4, &openRequest{Slots: []int{1}}, before)
		fs.noteChange("a", 1)
		fs.noteChange("b", 1)
		fs.noteChange("of another slot", 0)
		if got := fs.peek(c.copier, &openRequest{Since: c.since}).changed; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAFeedKeepsUnbrokenLogsWithinItsRoom(t *testing.T) {
	entry := raftlog.Entry{Term: 1}
	fs, req := feeds{maxBytes: 4 * entrySize(entry)}, openRequest{Slots: []int{1}, Large: [][]byte{[]byte("large")}}
	apply := func(group seating.GroupID, indexes ...uint64) {
		for _, index := range indexes {
			fs.noteEntry(group, 1, raftlog.Position{Term: 1, Index: index - 1}, entry)
		}
	}
	want := func(when string, lengths map[seating.GroupID]int) {
		t.Helper()
		got := map[seating.GroupID]int{}
		for group, log := range fs.peek(4, &req).logs {
			got[group] = len(log.Entries)
		}
		if !reflect.DeepEqual(got, lengths) {
			t.Errorf("%s, the logs have the lengths %v, want %v", when, got, lengths)
		}
	}
	fs.advance(4, &req, before)
	apply("small", 1, 7, 8)
	want("after a gap", map[seating.GroupID]int{"small": 2})
	apply("large", 1, 2)
	apply("small", 9)
	want("once room is short", map[seating.GroupID]int{"large": 2})
	_, req.Since = fs.advance(4, &req, before)
	apply("large", 3)
	want("while a session may yet fail", map[seating.GroupID]int{"large": 3})
	fs.advance(4, &req, before)
	want("once it is taken in", map[seating.GroupID]int{"large": 1})
	apply("large", 4, 5, 6, 7)
	want("with no room even for the large", map[seating.GroupID]int{})

	fs.advance(4, &req, before)
	apply("large", 8)
	req.Erased++
	want("after an erasure", map[seating.GroupID]int{})
}

func TestChangesAloneWillDoOnlyForTheSameSortOfCopy(t *testing.T) {
	places := []seating.Place{{Slot: 1, Seat: 1}, {Slot: 2, Seat: 1}}
	last := lastCopy{token: 7, places: places[:1], exact: true}
	if got := []uint64{last.since(places[:1], true), last.since(places[:1], false), last.since(places, true)}; !slices.Equal(got, []uint64{7, 0, 0}) {
		t.Errorf("for the same, an inexact and a wider copy, the tokens are %v", got)
	}
}
