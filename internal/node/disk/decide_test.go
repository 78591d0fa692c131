package disk

import (
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

func TestStandDown(t *testing.T) {
	type (
		ids   = []peer.NodeID
		heard = map[peer.NodeID]peer.Space
	)
	const ample, low, out = peer.SpaceAmple, peer.SpaceLow, peer.SpaceOut
	three := raftgroup.Layout{{Seats: ids{1, 2, 3}}}
	shutOut := raftgroup.Layout{{Seats: ids{1, 2, 3}, Out: ids{3}}}
	five := raftgroup.Layout{{Seats: ids{1, 2, 3}}, {Seats: ids{3, 4, 5}}}
	handedOverBy9 := func(seats ...peer.NodeID) raftgroup.Layout {
		return raftgroup.Layout{{Seats: seats, Filling: raftgroup.Filling{Seat: 1, From: 9}}}
	}
	for name, c := range map[string]struct {
		layout raftgroup.Layout
		heard  heard
		want   ids
	}{
		"none is short":                {three, heard{1: ample, 2: ample, 3: ample}, nil},
		"one is short":                 {three, heard{1: ample, 2: low, 3: ample}, ids{2}},
		"one is short, one stopped":    {three, heard{1: ample, 2: out}, nil},
		"it hears nobody":              {three, heard{2: low}, ids{2}},
		"two can take deletes":         {three, heard{1: ample, 2: low, 3: low}, nil},
		"one of two can take deletes":  {three, heard{1: ample, 2: low, 3: out}, ids{3}},
		"two run out":                  {three, heard{1: ample, 2: out, 3: out}, nil},
		"one copy":                     {raftgroup.Layout{{Seats: ids{1}}, {Seats: ids{2}}}, heard{1: out, 2: ample}, nil},
		"another is shut out":          {shutOut, heard{1: low, 2: ample, 3: ample}, nil},
		"it is shut out":               {shutOut, heard{1: ample, 2: ample, 3: low}, ids{3}},
		"it is shut out, and needed":   {shutOut, heard{1: ample, 3: low}, nil},
		"it hands over the only copy":  {handedOverBy9(1), heard{1: ample, 9: low}, nil},
		"it hands over one of three":   {handedOverBy9(1, 2, 3), heard{1: ample, 2: ample, 3: ample, 9: low}, ids{9}},
		"it hands over, one stopped":   {handedOverBy9(1, 2, 3), heard{1: ample, 2: ample, 9: low}, nil},
		"two share no slot":            {five, heard{1: low, 2: ample, 3: ample, 4: low, 5: ample}, ids{1, 4}},
		"two share a slot":             {five, heard{1: low, 2: ample, 3: low, 4: ample, 5: ample}, nil},
		"another's slot is lost":       {five, heard{1: low, 2: ample, 3: ample}, ids{1}},
		"two of five copies are short": {raftgroup.Layout{{Seats: ids{1, 2, 3, 4, 5}}}, heard{1: low, 2: out, 3: ample, 4: ample, 5: ample}, ids{1, 2}},
	} {
		if got := standDown(c.layout, c.heard, func(_, _ peer.NodeID) bool { return true }); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v stand down, want %v", name, got, c.want)
		}
	}
}

func TestACutLinkMattersOnlyIfItTakesTheMajority(t *testing.T) {
	oneIsDeafToTwo := func(listener, speaker peer.NodeID) bool { return listener != 1 || speaker != 2 }
	heard := map[peer.NodeID]peer.Space{1: peer.SpaceAmple, 2: peer.SpaceAmple, 3: peer.SpaceLow, 4: peer.SpaceAmple, 5: peer.SpaceAmple}
	for copies, spared := range map[int]int{3: 0, 5: 1} {
		layout := raftgroup.Layout{{Seats: []peer.NodeID{1, 2, 3, 4, 5}[:copies]}}
		if got := standDown(layout, heard, oneIsDeafToTwo); len(got) != spared {
			t.Errorf("with %d copies, %v stand down", copies, got)
		}
	}
}
