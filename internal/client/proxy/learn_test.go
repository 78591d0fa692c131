package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
)

// mockCatalog is what the mock nodes say of their cluster. It has one slot for clients.
type mockCatalog struct {
	version uint64
	nodes   []opsapi.NodeName
	holders []string
}

func (n *mockNode) layout(*http.Request, struct{}) (opsapi.Layout, error) {
	holders := n.catalog.Load().holders
	return opsapi.Layout{Slots: [][]string{holders, holders}}, nil
}

// publish makes some mocks the members, and seats them in that order.
func (f *fixture) publish(members ...int) {
	next := &mockCatalog{version: f.catalog.Load().version + 1}
	for _, i := range members {
		n := f.mocks[i]
		next.nodes, next.holders = append(next.nodes, opsapi.NodeName{ID: n.id, Addr: n.Addr().String()}), append(next.holders, n.id)
	}
	f.catalog.Store(next)
}

// awaitLearned waits until the proxy has the latest catalog, and its learned nodes are as given.
func (f *fixture) awaitLearned(t *testing.T, want ...fitness) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		a := f.learned.atlas.Load()
		var got []fitness
		for _, u := range f.learned.others() {
			if s := u.state.Load(); s != nil {
				got = append(got, s.fitness)
			}
		}
		if a == nil || a.version != f.catalog.Load().version || len(got) != len(f.learned.others()) || !slices.Equal(got, want) {
			return fmt.Errorf("the proxy has the atlas %v, and has learned of nodes that are %v", a, got)
		}
		return nil
	})
}

func (f *fixture) expectWritesAt(t *testing.T, mock int) {
	t.Helper()
	for range 3 {
		if err := f.invoke(t.Context(), data+"Commit", upsert(keyAt(ringAtlas(0), "a"))); err != nil {
			t.Fatal(err)
		}
	}
	if got := f.mocks[mock].calls.Swap(0); got != 3 {
		t.Errorf("node %d got %d of 3 writes", mock, got)
	}
}

func givenOne(f *fixture, c *Config) {
	c.Nodes = c.Nodes[:1]
	f.publish(1, 0, 2)
}

func TestProxyLearnsItsNodesAndFollowsTheLayout(t *testing.T) {
	t.Parallel()
	f := startWith(t, succeed, givenOne)
	f.awaitLearned(t, caughtUp, caughtUp)
	f.expectCalls(t, codes.OK, 2, 2, 2)
	f.expectWritesAt(t, 1)

	f.publish(2, 0)
	f.awaitLearned(t, caughtUp)
	f.expectCalls(t, codes.OK, 3, 0, 3)
	f.expectWritesAt(t, 2)

	// The only node that it was given is replaced.
	f.mocks[0].Close()
	f.await(t, unready)
	f.publish(1, 2)
	f.awaitLearned(t, caughtUp, caughtUp)
	f.expectCalls(t, codes.OK, 0, 3, 3)
}

func TestProxyGoesRoundLearnedAddressesThatAreUnreachableOrForeign(t *testing.T) {
	t.Parallel()
	f := startWith(t, succeed, func(f *fixture, c *Config) {
		givenOne(f, c)
		f.mocks[1].Close()
		f.mocks[2].foreign.Store(true)
	})
	f.awaitLearned(t, unready, caughtUp)
	f.expectWritesAt(t, 0)
	f.expectCalls(t, codes.OK, 6, 0, 0)
}

// As behind Docker's ports, the cluster's addresses are of no use, and the given ones reach the same nodes.
func TestProxyRoutesByGivenAddressesAlone(t *testing.T) {
	t.Parallel()
	f := startWith(t, succeed, func(f *fixture, _ *Config) {
		f.catalog.Store(&mockCatalog{version: 1, holders: []string{f.mocks[2].id, f.mocks[0].id}})
	})
	f.awaitLearned(t)
	f.expectWritesAt(t, 2)
}

func TestOnlyGivenDialsNoOtherNode(t *testing.T) {
	t.Parallel()
	f := startWith(t, succeed, func(f *fixture, c *Config) {
		givenOne(f, c)
		c.OnlyGiven = true
	})
	f.awaitLearned(t)
	f.expectCalls(t, codes.OK, 6, 0, 0)
}

func TestANodeWithTwoAddressesGetsOneShare(t *testing.T) {
	t.Parallel()
	f := startWith(t, succeed, func(f *fixture, c *Config) {
		f.mocks[0].id = f.mocks[1].id
		c.Nodes = []dial.Target{c.Nodes[0]}
		f.publish(1, 2)
	})
	f.awaitLearned(t, caughtUp, caughtUp)
	f.expectCalls(t, codes.OK, 0, 3, 3)
}

func TestACallLeavesALearnedNodeThatFreezes(t *testing.T) {
	t.Parallel()
	f := startWith(t, func(ctx context.Context, n *mockNode, _ transport.Call, attempt int32) error {
		if attempt == 1 {
			n.unready.Store(true)
			<-ctx.Done()
		}
		return ctx.Err()
	}, givenOne)
	f.awaitLearned(t, caughtUp, caughtUp)
	request := upsert(keyAt(ringAtlas(0), "a"))
	request.TransactionSelector = &pb.CommitRequest_Transaction{Transaction: []byte{1, 1}} // Node 1 began it.
	if err := f.invoke(t.Context(), data+"Commit", request); err != nil || f.mocks[1].calls.Load() != 1 || f.attempts.Load() != 2 {
		t.Errorf("got %v after %d attempts", err, f.attempts.Load())
	}
}

func TestANodeIsSuspectOnceACallFailsOrAllHang(t *testing.T) {
	var calls traffic
	for i, step := range []struct {
		befall  func()
		suspect bool
	}{
		{func() {}, false},
		{calls.begin, true},
		{func() { calls.begin(); calls.end(answered, nil) }, false},
		{func() {}, true},
		{func() { calls.end(lost, context.Canceled) }, true},
		{func() {}, false},
	} {
		step.befall()
		if got := calls.suspect(); got != step.suspect {
			t.Errorf("after step %d suspect is %v", i, got)
		}
	}
}
