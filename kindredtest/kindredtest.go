// Package kindredtest runs a Kindred cluster inside a Go test.
//
//	func TestSignup(t *testing.T) {
//		client := kindredtest.New(t).Client
//		...
//	}
//
// The cluster is three real nodes in memory, and the client is Google's own.
// No environment variable is set, so parallel tests each get their own data.
// Nothing is stale and nothing is throttled until the test asks for it.
package kindredtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
)

// patience bounds each operation on the cluster. None takes nearly so long.
const patience = time.Minute

// TB is the part of testing.TB that a Cluster uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Cluster is a running cluster, whose nodes are numbered from zero. A method
// that fails ends the test, so call them from the test's own goroutine.
type Cluster struct {
	// Client talks to node 0.
	Client *datastore.Client
	// Project is the project of Client.
	Project string

	t       TB
	cluster *devcluster.Cluster
	// scope is the one project that resets and hazards are limited to, if any.
	scope string

	mu      sync.Mutex
	clients []*datastore.Client
}

// New starts a cluster that ends with the test.
func New(t TB, options ...Option) *Cluster {
	t.Helper()
	c, err := start(t, options)
	if err != nil {
		t.Fatalf("kindredtest: %v", err)
	}
	t.Cleanup(func() { c.check(c.Close()) })
	return c
}

// Start is New for TestMain and examples. The caller must Close the cluster, and a method that fails panics.
func Start(options ...Option) (*Cluster, error) { return start(nil, options) }

func start(t TB, options []Option) (*Cluster, error) {
	s := defaults()
	for _, option := range options {
		option(&s)
	}
	s.SeedProject = s.project
	for _, load := range s.indexes {
		definitions, err := load()
		if err != nil {
			return nil, err
		}
		s.Server.Node.Indexes.File = append(s.Server.Node.Indexes.File, definitions...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cluster, err := devcluster.Start(ctx, s.Config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Project: s.project, t: t, cluster: cluster}
	if c.Client, err = c.dial(0); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// InProject returns a view of the cluster for a test that shares it with others. The view's
// client, reset and hazards are limited to the project, though nodes and the ceiling belong to all.
func (c *Cluster) InProject(t TB, project string) *Cluster {
	if project == "" {
		t.Fatalf("kindredtest: InProject needs a project")
	}
	view := &Cluster{Project: project, t: t, cluster: c.cluster, scope: project}
	view.Client = view.ClientOf(0)
	t.Cleanup(func() { view.check(view.Close()) })
	return view
}

// Close closes the clients and, unless it is a view from InProject, the cluster.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		_ = client.Close() // It fails only if the test has closed it already.
	}
	c.clients = nil
	if c.scope != "" {
		return nil
	}
	return c.cluster.Close()
}

// Nodes returns the number of nodes.
func (c *Cluster) Nodes() int { return c.cluster.Size() }

// Addr returns a node's HOST:PORT, which serves gRPC and HTTP. It is a value for DATASTORE_EMULATOR_HOST.
func (c *Cluster) Addr(node int) string {
	c.check(c.cluster.CheckNode(node))
	return c.cluster.Addr(node)
}

// ClientOf returns a new client of a node, which is closed with the cluster.
func (c *Cluster) ClientOf(node int) *datastore.Client {
	client, err := c.dial(node)
	c.check(err)
	return client
}

func (c *Cluster) dial(node int) (*datastore.Client, error) {
	client, err := dial.Client(context.Background(), c.Addr(node), c.Project)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.clients = append(c.clients, client)
	}
	return client, err
}

// Reset erases all data, and ends open transactions and every hazard but the ceiling. Indexes stay.
func (c *Cluster) Reset() {
	c.do(func(ctx context.Context) error { return c.cluster.Reset(ctx, c.scope) })
}

// Stop stops a node, which keeps its data.
func (c *Cluster) Stop(node int) {
	c.do(func(ctx context.Context) error { return c.cluster.Stop(ctx, node) })
}

// Restart starts a node again at the same address, stopping it first if it runs.
func (c *Cluster) Restart(node int) {
	c.do(func(ctx context.Context) error { return c.cluster.Restart(ctx, node) })
}

// Partition cuts the nodes given off from the rest. Clients still reach both sides.
func (c *Cluster) Partition(nodes ...int) {
	c.do(func(ctx context.Context) error { return c.cluster.Partition(ctx, nodes...) })
}

// Heal ends a partition.
func (c *Cluster) Heal() { c.do(c.cluster.Heal) }

func (c *Cluster) do(operation func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.check(operation(ctx))
}

func (c *Cluster) check(err error) {
	switch {
	case err == nil:
	case c.t == nil:
		panic(fmt.Errorf("kindredtest: %w", err))
	default:
		c.t.Fatalf("kindredtest: %v", err)
	}
}
