package seatcopy

import (
	"reflect"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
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
		changes := changeTracker{limit: c.limit}
		changes.begin(4, []bool{false, true})
		changes.note("a", 1)
		changes.note("b", 1)
		changes.note("of another slot", 0)
		if got := changes.take(c.copier, c.since); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestChangesAloneWillDoOnlyForTheSameSortOfCopy(t *testing.T) {
	places := []seating.Place{{Slot: 1, Seat: 1}, {Slot: 2, Seat: 1}}
	last := lastCopy{token: 7, places: places[:1], exact: true}
	if got := []uint64{last.since(places[:1], true), last.since(places[:1], false), last.since(places, true)}; !slices.Equal(got, []uint64{7, 0, 0}) {
		t.Errorf("for the same, an inexact and a wider copy, the tokens are %v", got)
	}
}
