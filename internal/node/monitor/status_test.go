package monitor

import (
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

func TestWhatAnyNodeRefusesIsAProblem(t *testing.T) {
	catalog := &placement.Catalog{Nodes: []placement.Node{{ID: 1, ClientAddr: "a"}, {ID: 2, ClientAddr: "b"}, {ID: 3, ClientAddr: "c"}}}
	got := refusals(catalog, map[peer.NodeID]Report{1: {ShortOfSpace: 3}, 2: {ShortOfSpace: 3, CutOff: true}, 3: {}})
	want := []string{"node c is short of disk space, so commits are refused", "node b does not reach a majority of every slot"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
