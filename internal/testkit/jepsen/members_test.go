package jepsen

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/testkit/faultport"
	"github.com/kindred-db/kindred/internal/testkit/nemesis"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func TestAGuestSharesItsHostsLinks(t *testing.T) {
	const host, other, visitor peer.NodeID = 1, 2, 3
	type links = map[peer.NodeID]shaped.Fault
	got := make(chan links, 1)
	obedient := func(id peer.NodeID, heard chan links) *procs.Node {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var orders faultport.Orders
			if err := json.NewDecoder(r.Body).Decode(&orders); err != nil {
				t.Error(err)
			}
			heard <- orders.Links
			_ = json.NewEncoder(w).Encode(id)
		}))
		t.Cleanup(server.Close)
		return &procs.Node{SpareAddr: server.Listener.Addr().String()}
	}
	gotByGuest := make(chan links, 2)
	r := &roster{ids: []peer.NodeID{host, other}, guest: &guest{Node: obedient(visitor, gotByGuest), id: visitor}}
	for i, c := range []struct {
		given []shaped.Fault
		want  links
	}{
		{[]shaped.Fault{{}, shaped.Cut}, links{host: {}, other: shaped.Cut, visitor: {}}},
		{[]shaped.Fault{shaped.Cut, {}}, links{host: shaped.Cut, other: {}, visitor: shaped.Cut}},
	} {
		if err := (localNode{r, obedient(r.id(i), got), i}).Surround(t.Context(), nemesis.Surroundings{Links: c.given}); err != nil {
			t.Fatal(err)
		}
		if links := <-got; !maps.Equal(links, c.want) {
			t.Errorf("node %d was given %v, want %v", i, links, c.want)
		}
	}
	if len(gotByGuest) != 1 || (<-gotByGuest)[other] != shaped.Cut {
		t.Error("the guest was not given its host's links, and those alone")
	}
}
