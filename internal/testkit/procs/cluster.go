// Package procs runs a cluster of real kindred processes on loopback, for tests,
// benchmarks and fault injection. No process outlives the one that started it.
package procs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Config describes a cluster.
type Config struct {
	// Binary is the kindred program; see Build.
	Binary string
	// Dir receives each node's data directory and log.
	Dir string
	// Nodes is the number of founders.
	Nodes int
	// Flags are added to every node's command line.
	Flags []string
	// Env, if set, gives NAME=value pairs to add to a node's environment.
	Env func(*Node) []string
	// TLS is how to reach nodes that are given --certs-dir.
	TLS *tls.Config
}

// Cluster is a set of nodes. It is safe for concurrent use.
type Cluster struct {
	config Config

	mu    sync.Mutex
	nodes []*Node
}

// Start founds a cluster and waits until every node is ready. The context bounds
// only that wait; Close ends the processes.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if config.Nodes < 1 {
		return nil, fmt.Errorf("a cluster needs at least one node, not %d", config.Nodes)
	}
	c := &Cluster{config: config}
	if err := c.found(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) found(ctx context.Context) error {
	if err := os.MkdirAll(c.config.Dir, 0o750); err != nil {
		return err
	}
	for range c.config.Nodes {
		if _, err := c.newNode(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes() {
		c.configure(n, []string{"--bootstrap-expect", strconv.Itoa(c.config.Nodes)})
	}
	return c.StartAll(ctx)
}

// Add starts a node that joins the founders, with any further flags. It does not
// wait for the node to be ready.
func (c *Cluster) Add(flags ...string) (*Node, error) {
	n, err := c.newNode()
	if err != nil {
		return nil, err
	}
	c.configure(n, flags)
	return n, n.Start()
}

func (c *Cluster) newNode() (*Node, error) {
	ports, err := ClaimPorts()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	name := fmt.Sprintf("n%d", len(c.nodes)+1)
	n := &Node{
		Name:      name,
		Addr:      ports.Addr(1),
		PeerAddr:  ports.Addr(2),
		SpareAddr: ports.Addr(3),
		DataDir:   filepath.Join(c.config.Dir, name),
		LogPath:   filepath.Join(c.config.Dir, name+".log"),
		ports:     ports,
		binary:    c.config.Binary,
		tls:       c.config.TLS,
	}
	c.nodes = append(c.nodes, n)
	return n, nil
}

// configure fixes the command line with which n always starts.
func (c *Cluster) configure(n *Node, flags []string) {
	var founders []string
	for _, founder := range c.Nodes()[:c.config.Nodes] {
		founders = append(founders, founder.PeerAddr)
	}
	n.args = slices.Concat([]string{
		"serve", "--data-dir", n.DataDir, "--listen", n.Addr, "--peer-listen", n.PeerAddr,
		"--join", strings.Join(founders, ","),
	}, c.config.Flags, flags)
	if c.config.Env != nil {
		n.env = c.config.Env(n)
	}
}

// Nodes lists every node, running or not, in the order in which they were made.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Node returns the node at index i of Nodes.
func (c *Cluster) Node(i int) *Node { return c.Nodes()[i] }

// Addrs lists the client addresses of Nodes.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.Nodes() {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// StartAll starts the nodes that are not running, and waits until all are ready.
func (c *Cluster) StartAll(ctx context.Context) error {
	var errs []error
	for _, n := range c.Nodes() {
		errs = append(errs, n.Start())
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, n := range c.Nodes() {
		if err := n.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// KillAll kills every node at once, and waits until they are gone.
func (c *Cluster) KillAll() {
	var killing sync.WaitGroup
	for _, n := range c.Nodes() {
		killing.Go(n.Kill)
	}
	killing.Wait()
}

// Close kills every node and frees its ports. Data and logs stay.
func (c *Cluster) Close() {
	c.KillAll()
	for _, n := range c.Nodes() {
		n.ports.Release()
	}
}
