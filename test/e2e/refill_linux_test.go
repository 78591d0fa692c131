package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/faultport"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func binaryWithFaults(t *testing.T) string {
	path, err := procs.Build(t.Context(), t.TempDir(), "faults")
	check(t, err)
	return path
}

// shapeLinks puts a fault on every link to and from a node.
func (l *loaded) shapeLinks(of *procs.Node, fault shaped.Fault) {
	order := func(n *procs.Node, links map[peer.NodeID]shaped.Fault) (id peer.NodeID) {
		clustertest.Eventually(l.t, func() (err error) { // A node that has just started is not yet listening.
			id, err = faultport.Send(l.t.Context(), n.SpareAddr, faultport.Orders{Links: links})
			return err
		})
		return id
	}
	inward, outward := map[peer.NodeID]shaped.Fault{order(of, nil): fault}, map[peer.NodeID]shaped.Fault{}
	for _, n := range l.Nodes() {
		if n != of {
			outward[order(n, inward)] = fault
		}
	}
	order(of, outward)
}

func TestHeavyRefillOverALinkThatDrops(t *testing.T) {
	const groupBytes, children, childBytes = 300_000_000, 200, 10_000
	const up, down = 7 * time.Second, 3 * time.Second
	// Without a delay, the copy could end before the link has dropped.
	sound := shaped.Fault{Delay: time.Millisecond}
	l := startLoadedFrom(t, binaryWithFaults)
	root, refilled := l.newParent(), l.Node(2)
	for range groupBytes / (children * childBytes) {
		_, err := l.clients[0].PutMulti(t.Context(), l.newKeys(children, root), blobs(children, childBytes))
		check(t, err)
	}
	l.awaitRest()
	refilled.Kill()
	check(t, refilled.Wipe())
	check(t, refilled.Start())
	l.shapeLinks(refilled, sound)

	began, drops := time.Now(), 0
	_, before := l.spent()
	stopWriter, stopReader := l.repeat("the group's writer", l.rewriting(root)), l.repeat("a strong query", strongQuery("Other"))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	healthy := make(chan error, 1)
	go func() { healthy <- refilled.WaitHealthy(ctx) }()
	for wait, done := up/2, false; !done; wait = up {
		select {
		case err := <-healthy:
			done = true
			if err != nil {
				t.Error(err)
			}
		case <-time.After(wait):
			l.shapeLinks(refilled, shaped.Cut)
			time.Sleep(down)
			l.shapeLinks(refilled, sound)
			drops++
		}
	}
	writes, queries := stopWriter(), stopReader()
	_, after := l.spent()
	t.Logf("refilled in %.1f s, through %d drops and %d writes; %.2f times the group crossed loopback; the slowest of %d strong queries took %v; peak %d MiB",
		time.Since(began).Seconds(), drops, len(writes), float64(after-before)/groupBytes, len(queries), queries[len(queries)-1].Round(time.Millisecond), l.peak())
}
