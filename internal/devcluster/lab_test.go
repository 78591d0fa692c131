package devcluster_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

func TestNodesThatAreCutOffDoNotReachEachOther(t *testing.T) {
	type (
		cut struct {
			Node int  `json:"node"`
			Cut  bool `json:"cut"`
		}
		lab struct {
			Nodes []struct {
				Reaches []int `json:"reaches"`
			} `json:"nodes"`
		}
	)
	c := ct.Start(t, devcluster.Config{})
	target := dial.Target{Addr: c.Addr(0)}
	for _, step := range []struct {
		cut     cut
		reaches string
	}{
		{cut{1, true}, "[{[2]} {[]} {[0]}]"},
		{cut{2, true}, "[{[]} {[]} {[]}]"},
		{cut{0, true}, "[{[]} {[]} {[]}]"},
		{cut{1, false}, "[{[]} {[]} {[]}]"},
		{cut{2, false}, "[{[]} {[2]} {[1]}]"},
	} {
		if _, err := dial.Call[struct{}](t.Context(), target, http.MethodPost, opsapi.ControlsPath+"cut", step.cut); err != nil {
			t.Fatal(err)
		}
		state, err := dial.Call[lab](t.Context(), target, http.MethodGet, opsapi.ControlsPath+"lab", struct{}{})
		if got := fmt.Sprint(state.Nodes); err != nil || got != step.reaches {
			t.Fatalf("after %+v the nodes reach %s, want %s: %v", step.cut, got, step.reaches, err)
		}
		for i, node := range state.Nodes {
			up := 0
			for _, id := range c.Node(i).Cluster.Catalog().NodeIDs() {
				if id != c.Node(i).Endpoint.Self().ID && c.Node(i).Endpoint.Up(id) {
					up++
				}
			}
			if up != len(node.Reaches) {
				t.Errorf("after %+v node %d finds %d peers up, and is said to reach %v", step.cut, i, up, node.Reaches)
			}
		}
	}
	if _, err := dial.Call[struct{}](t.Context(), target, http.MethodPost, opsapi.ControlsPath+"cut", struct{}{}); !dberr.Is(err, dberr.Invalid) {
		t.Errorf("a cut that names no node gave %v", err)
	}
}
