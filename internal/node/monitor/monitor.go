// Package monitor answers an operator's questions about a whole cluster from any
// of its nodes: how it is, what one group is doing, which groups are hot, who
// waits for locks, and whether the replicas agree. It only ever reads.
package monitor

import (
	"context"
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/node/sweep"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/query/gql"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// askTime is how long a node gets to answer a question that takes it no work.
const askTime = 3 * time.Second

// Monitor is one node's part in that. It is safe for concurrent use.
type Monitor struct {
	// Traffic is for whoever serves the node's clients to fill in.
	Traffic Traffic

	endpoint     *peer.Endpoint
	sched        sched.Scheduler
	clock        *hlc.Clock
	engine       kv.Engine
	cluster      *placement.Cluster
	replica      *replica.Replica
	host         *raftgroup.Host
	expirer      *sweep.Expirer
	started      time.Duration
	shortOfSpace func() peer.NodeID
	certificates func() opsapi.Certificates
}

// Config is what a Monitor looks at.
type Config struct {
	Cluster  *placement.Cluster
	Replica  *replica.Replica
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Clock    *hlc.Clock
	Engine   kv.Engine
	// ShortOfSpace returns the node for whose lack of disk this one refuses commits, or zero.
	ShortOfSpace func() peer.NodeID
	// Certificates describes those of a secured node, and is nil for any other.
	Certificates func() opsapi.Certificates
}

// New returns a monitor that refuses questions until the node has a cluster.
func New(c Config) *Monitor {
	return &Monitor{
		cluster: c.Cluster, replica: c.Replica, endpoint: c.Endpoint, sched: c.Sched, clock: c.Clock, engine: c.Engine,
		shortOfSpace: c.ShortOfSpace, certificates: c.Certificates, started: c.Sched.Now(),
	}
}

// Open gives the monitor what is built from the first catalog. It must be called before the cluster has a catalog.
func (m *Monitor) Open(host *raftgroup.Host, expirer *sweep.Expirer) {
	m.host, m.expirer = host, expirer
	reportCall.Serve(m.endpoint, m.serveReport)
	backlogCall.Serve(m.endpoint, m.serveBacklog)
	inspectCall.Serve(m.endpoint, m.serveInspect)
	hotCall.Serve(m.endpoint, m.serveHot)
	waitsCall.Serve(m.endpoint, m.serveWaits)
	databasesCall.Serve(m.endpoint, m.serveDatabases)
	digestCall.Serve(m.endpoint, m.serveDigests)
	auditCall.Serve(m.endpoint, m.serveAudit)
}

func (m *Monitor) catalog() (*placement.Catalog, error) {
	if c := m.cluster.Catalog(); c != nil {
		return c, nil
	}
	return nil, service.ErrNoCluster
}

// ask puts a question to some nodes at once. The answers lack the nodes that gave none in time.
func ask[Request, Reply any](ctx context.Context, m *Monitor, method peer.Method[Request, Reply], nodes []peer.NodeID, req Request) map[peer.NodeID]Reply {
	ctx, cancel := m.sched.WithTimeout(ctx, askTime)
	defer cancel()
	answers, _ := askAll(ctx, m, method, nodes, req)
	return answers
}

// askAll is ask with no time limit. It also returns why some node gave no answer.
func askAll[Request, Reply any](ctx context.Context, m *Monitor, method peer.Method[Request, Reply], nodes []peer.NodeID, req Request) (map[peer.NodeID]Reply, error) {
	replies := make([]*Reply, len(nodes))
	err := sched.Parallel(m.sched, len(nodes), func(i int) error {
		reply, err := method.Call(ctx, m.endpoint, nodes[i], req)
		if err != nil {
			return fmt.Errorf("node %s: %w", nodes[i], err)
		}
		replies[i] = &reply
		return nil
	})
	answers := map[peer.NodeID]Reply{}
	for i, reply := range replies {
		if reply != nil {
			answers[nodes[i]] = *reply
		}
	}
	return answers, err
}

func nameOf(c *placement.Catalog, id peer.NodeID) opsapi.NodeName {
	name := opsapi.NodeName{ID: id.String()}
	if n := c.Node(id); n != nil {
		name.Addr = n.ClientAddr
	}
	return name
}

// literal writes a key in GQL with all of its partition, as commands take it.
func literal(key entity.Key) string { return gql.FormatKey(key.Proto(), nil) }
